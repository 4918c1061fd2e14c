// Looks for copies of real keys among the files that a sandbox will be shown, likeliest first.
#pragma once

#include "sandbox/workspace/folder_scan.h"
#include "sandbox/workspace/key_replacer.h"
#include "sandbox/workspace/messages.h"

namespace keymoat::inline sandbox {

// A dot-file, or one with the name of a configuration file. The scans need this filter.
bool is_settings_name(const char* name);

bool is_reflog(const std::string& path);

// Whether `folder` holds installed packages, or git's objects, which are not searched.
bool is_bulk_folder(std::string_view folder);

// A copy must not show the sandbox a file that it could not have read. `owner` is the workspace's.
bool can_sandbox_read(const struct stat& file, uid_t owner);

// The file with fakes for keys, if it holds any.
std::optional<FileCopy> read_with_fakes(const std::string& path, const KeyReplacer& keys,
                                        uid_t owner);

class CopySearch {
 public:
  void add_folder(const std::string& root, const FolderScan& scan);
  void add_file(const std::string& path, uid_t owner) { first_.push_back({path, owner}); }
  // Where /etc keeps variables, and the settings of package managers.
  void add_system_files();

  // Tells `findings` if a bound was hit.
  std::vector<FileCopy> run(const KeyReplacer& keys, Findings& findings);

 private:
  struct Candidate {
    std::string path;
    uid_t owner;
  };

  void add_reflogs(const std::string& folder, uid_t owner);
  void add_other_files(size_t room);

  std::vector<Candidate> first_;
  std::vector<Candidate> folders_;
  size_t file_count_ = 0;
};

}  // namespace keymoat::inline sandbox
