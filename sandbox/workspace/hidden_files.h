// Finds the files that a sandbox is not to see as they are, and what to show in their place.
#pragma once

#include "sandbox/git/ignore_pattern.h"
#include "sandbox/workspace/key_search.h"
#include "sandbox/workspace/visibility.h"

namespace keymoat::inline sandbox {

// git's versions of what it tracks at or below `path`, but for the files that the host has deleted.
std::vector<FileCopy> staged_versions(const Repository& repository, const std::string& path);

class HiddenFiles {
 public:
  explicit HiddenFiles(const SurveyRequest& request);

  // The filter that the scans need.
  bool may_match_name(const char* name) const;
  NameFilter name_filter() const {
    return [this](const char* name) { return may_match_name(name); };
  }

  // The workspace, or the rest of a repository that it is a part of.
  void find_in(const std::string& root, const FolderScan& scan);
  void find_by_paths();
  const Strings& roots() const { return roots_; }

  void use_keys(KeyReplacer keys) { keys_ = std::move(keys); }
  const KeyReplacer& keys() const { return keys_; }

  // `copies` are the files that hold a key, each with its fakes. Throws if git has one too, unless
  // the request allows that.
  void add_to(Survey& survey, const std::vector<FileCopy>& copies,
              RepositoryFinder& repositories) const;

  // By its name, and for some names by what it holds. The file need not exist.
  bool would_hide(const std::string& path) const;

  // Whether `read` or `write` names it.
  bool is_shown(const std::string& path) const;

  // The one around `path`, if the sandbox is shown it. Only then are git's versions no secret.
  const Repository* readable_repository(const std::string& path, const Survey& survey,
                                        RepositoryFinder& repositories) const;

  // These are for a file that is written during the run. Its `name` is its path, or a link to it.
  bool holds_something_to_hide(const std::string& name, const std::string& path) const;
  FileCopy stand_in_for_target(const std::string& link, const std::string& target) const;
  std::optional<FileCopy> with_fakes(const std::string& path) const;
  // Nothing if it is to look empty, or stay as it looks.
  std::optional<FileCopy> stand_in_for(const std::string& path) const;

 private:
  enum class Reason : uint8_t { none, env_file, pattern };

  Reason reason_to_hide(const std::string& path) const;
  void find_by_path(const std::string& pattern);
  void find_at_any_depth(const std::string& pattern);
  bool is_key_file(const std::string& place) const;
  std::optional<FileCopy> env_view(const std::string& place, bool* withholds = nullptr) const;
  uid_t workspace_owner() const { return entry_status(request_.workspace).st_uid; }
  struct Place;
  // Adds to `committed` the files in which git has a real key.
  void add_place(const std::string& path, const Place& place, const Repository* repository,
                 Survey& survey, Strings& committed) const;
  void report_committed_keys(const Strings& files, Survey& survey) const;

  const SurveyRequest& request_;
  std::vector<IgnorePattern> patterns_;
  KeyReplacer keys_;
  Strings roots_;
  Strings found_;
  Strings env_files_;
};

}  // namespace keymoat::inline sandbox
