// The guard's work for one sandbox: the survey before it, the covers during it, and the settling
// after it.
#pragma once

#include <future>
#include <list>

#include "sandbox/git/pins.h"
#include "sandbox/workspace/git_survey.h"
#include "sandbox/workspace/guarded_folder.h"
#include "sandbox/workspace/hidden_files.h"
#include "sandbox/workspace/late_covers.h"
#include "sandbox/workspace/special_files.h"

namespace keymoat::inline sandbox {

class Workspace {
 public:
  // Takes on the request's variables as this process's environment.
  explicit Workspace(SurveyRequest request);

  // Whether nothing of the host's is written, so that there will be nothing to settle.
  bool is_fresh() const { return request_.workspace.empty() && request_.write.empty(); }

  // `receive_keys` is called as late as can be, since the host may still be fetching them.
  const Survey& survey(const std::function<KeyReplacer()>& receive_keys);

  // In those places that the survey has not searched.
  WaysOut find_ways_out(const SharedPlaces& places);

  // Returns once `init` has ended, or has been killed because a cover could not be laid.
  void keep_covers(const WatchRequest& watch, const Fd& scratch, const Fd& init,
                   CoverClient& launcher);

  // `scratch` is empty if the sandbox was never built.
  Report settle(const WatchRequest& watch, const Fd& scratch);

 private:
  void choose_roots();
  Triggers survey_files();
  const FolderScan& scan_of(const std::string& root, const std::string& skipped = "");
  void survey_git(GitSurvey& git, const Triggers& triggers);
  void add_views(GitSurvey& git);
  void add_config_copy(const std::string& config);
  void show_set_aside(const std::string& root, GuardedFolder* folder);
  void note_indexes_for_overlay(const Triggers& triggers);
  bool is_in_overlay(const std::string& path) const;
  void plan_pins(const Triggers& triggers);
  std::future<void> start_owner_change() const;
  void plan_index_updates(const Triggers& triggers, bool is_own_changed);
  GuardedFolder* folder_holding(const std::string& path);

  bool are_sockets_closed() const;
  bool leads_out(const std::string& path) const;
  PathSet ways_out_among(Strings candidates, const std::string& root);
  void find_ways_out_of_repositories();
  PathSet search_place(const std::string& root, bool is_writable);
  PathSet search_system(const SharedPlaces& places);
  Findings describe_ways_out(PathSet paths) const;

  std::vector<FileCopy> find_key_copies();
  void put_fakes_in_copies();
  void hide_git_logins(const std::string& config);

  void carry_back_config(const PrivateCopy& copy, const Fd& scratch);
  void carry_back_reflog(const PrivateCopy& copy, const Fd& scratch);
  void save_set_aside(const PrivateCopy& copy, const Fd& scratch);
  void report_stale_files(const Fd& scratch);
  void clear_own_changes_from_overlay() const;
  void keep_home(const WatchRequest& watch, const Fd& scratch, Report& report);

  SurveyRequest request_;
  HiddenFiles hidden_{request_};
  Survey survey_;
  Findings findings_;
  std::string failure_;
  GuardScope scope_;
  std::optional<Repository> own_;
  RepositoryFinder repositories_;
  std::list<GuardedFolder> folders_;
  std::map<std::string, FolderScan> other_scans_;  // of folders that are not written
  std::map<std::string, const FolderScan*> hiding_scans_;
  Strings mount_points_ = mount_points();
  PathSet searched_;                                  // for ways out
  PathSet unlisted_;                                  // the folders in those that could not be read
  std::map<std::string, std::string> real_settings_;  // by the values that were shown with fakes
  std::string index_stamp_;
  Pins pins_;
  std::map<std::string, std::string> index_digests_;  // for an overlay
};

}  // namespace keymoat::inline sandbox
