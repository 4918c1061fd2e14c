// A git repository on the host. A sandbox may have written any of it, so git itself is run only for
// commands that start no other program, whatever the configuration says.
#pragma once

#include "sandbox/git/config_file.h"
#include "sandbox/git/index_file.h"
#include "sandbox/os/host_files.h"

namespace keymoat::inline sandbox {

struct ConfigFile {
  std::string path;  // as it was named
  GitSettings settings;
  std::string fault;            // why there are none, if the file is there
  bool is_conditional = false;  // reached through an includeIf
};

ConfigFile read_config(const std::string& path);

// The file and then those that it includes, whatever the conditions: 64 at most.
std::vector<ConfigFile> read_config_chain(const std::string& path);

// The path in a .git file, made absolute. For a folder or a link to one, `pointer` itself.
std::string named_git_folder(const std::string& pointer);

bool is_git_folder(const std::string& folder);

// The same folder, unless it is that of a linked worktree.
std::string common_folder_of(const std::string& git_folder);

inline constexpr size_t max_index_size = 1024 * mib;

ObjectFormat object_format_of(const std::string& git_folder);

class Repository {
 public:
  // The one whose working tree starts at the real path `top`.
  static std::optional<Repository> at(const std::string& top);

  const std::string& top() const { return top_; }
  const std::string& git_folder() const { return git_folder_; }
  // The same, unless this is a linked worktree.
  const std::string& common_folder() const { return common_folder_; }

  // Whether the git folder is within the working tree, or names the working tree as its own.
  bool points_back() const;

  // Empty if it is absent or faulty.
  const GitIndex& index() const;
  bool has_faulty_index() const;

  // These take absolute paths within the working tree.
  const IndexEntry* entry_for(const std::string& path) const;
  std::string path_of(const IndexEntry& entry) const { return (top_ + "/").append(entry.path); }
  bool tracks_anything_in(const std::string& path) const;
  bool is_staged(const FileCopy& file) const;  // with just this content
  bool may_ignore(const std::string& path) const;

  // Each is empty if git cannot tell.
  std::string head() const;
  std::string path_setting(const std::string& key) const;
  Strings blobs(const Strings& ids) const;
  std::string committed_text(const std::string& path) const;  // of that file in HEAD

 private:
  struct Output {
    int status;
    std::string text;
  };

  Output run_git(const Strings& arguments, std::string_view input = "") const;

  std::string top_;
  std::string git_folder_;
  std::string common_folder_;
  mutable std::optional<GitIndex> index_;
  mutable bool is_index_faulty_ = false;
};

// The other file of a split index is looked for in `own_folder`, and then in `git_folder`.
std::optional<GitIndex> parse_index(std::string bytes, const std::string& git_folder,
                                    const std::string& own_folder);

// `GitIndex::digest` of the index file at `path`, which belongs to `git_folder`. "" if it is none.
std::string index_digest(const std::string& path, const std::string& git_folder);

}  // namespace keymoat::inline sandbox
