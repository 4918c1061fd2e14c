// What the host process and a sandbox's guard tell each other; see sandbox/workspace/guard.h.
#pragma once

#include <boost/describe/class.hpp>
#include <map>

#include "base/path_set.h"
#include "sandbox/os/host_files.h"
#include "sandbox/spec/spec.h"

namespace keymoat::inline sandbox {

// Inside: where the files for git are.
inline constexpr std::string_view git_files_folder = "/run/keymoat/git";
// Settings that must win over a repository's own.
inline constexpr const char* git_overrides_file = "/run/keymoat/git/overrides";
// A copy of the index after the last command that was meant to change it and no file, such as
// `git reset HEAD~1`. A read-only file that differs from it has not been left behind.
inline constexpr const char* accepted_index_file = "/run/keymoat/git/accepted-index";

// Entries of the sandbox's scratch space that the guard reads at the end.
inline constexpr const char* home_scratch_name = "home";
inline constexpr const char* run_scratch_name = "run";

struct SurveyRequest {
  std::string run;
  std::string workspace;  // empty: a fresh one
  bool writes_workspace = false;
  std::string overlay_store;
  Strings write;  // the other real paths that the sandbox writes
  Strings hide;
  Strings shown;      // named in `read` or `write`, and so not hidden by default
  Strings key_files;  // hidden whatever git has of them
  std::map<std::string, std::string> variables;
  std::string kept_home;
  bool has_keys = false;  // then their prints follow the request
  bool allows_committed_keys = false;
  bool toolchains = false;
  bool has_guest = false;
  bool is_served = false;
  bool has_landlock = true;
};
BOOST_DESCRIBE_STRUCT(SurveyRequest, (),
                      (run, workspace, writes_workspace, overlay_store, write, hide, shown,
                       key_files, variables, kept_home, has_keys, allows_committed_keys, toolchains,
                       has_guest, is_served, has_landlock))

// Something to tell the user.
struct Finding {
  std::string message;
  Strings files = {};  // if there are any, it is a `host-trigger` alert
};
BOOST_DESCRIBE_STRUCT(Finding, (), (message, files))
using Findings = std::vector<Finding>;

// What is needed to keep git from recording the covers in one repository.
struct RepositoryView {
  std::string top;
  std::string git_folder;
  std::string head;
  std::string excludes;    // the text of core.excludesFile
  std::string attributes;  // and of core.attributesFile
  // Whether git can tell which files are unchanged without reading them.
  bool has_fresh_index = false;
};
BOOST_DESCRIBE_STRUCT(RepositoryView, (),
                      (top, git_folder, head, excludes, attributes, has_fresh_index))

// A file of the host's that the sandbox has a writable copy of.
struct PrivateCopy {
  FileCopy file;
  std::string name;  // in scratch space or, for git's configuration, in `git_files_folder`
};
BOOST_DESCRIBE_STRUCT(PrivateCopy, (), (file, name))

struct PrivateFolder {
  std::string path;
  std::string name;  // in scratch space
  std::vector<FileCopy> files;
};
BOOST_DESCRIBE_STRUCT(PrivateFolder, (), (path, name, files))

struct Survey {
  int guard = 0;  // its process id, or 0 if it has nothing more to do
  int64_t began = 0;
  Findings findings;

  std::string enclosing_top;  // of a repository that the workspace is only a part of
  std::string git_folder;     // if it lies outside the workspace
  Strings referenced;         // folders outside that git reads
  Strings programs;           // that links and scripts on PATH lead to
  Strings unseen_worktrees;   // their .git files

  Strings read_only;
  PathSet hidden;
  PathSet ways_out;                 // wherever git may commit; see `WaysOut`
  std::vector<FileCopy> stand_ins;  // what is shown of hidden files; the others look empty
  PathSet whole_copies;  // the stand-ins that have all of the file's text, but for its keys
  PathSet tracked;       // the hidden files that git tracks

  std::string git_config;           // the user's settings
  Strings git_filters;              // the names of the user's and the repositories' filters
  std::vector<FileCopy> git_files;  // that settings name, by their paths inside
  std::vector<RepositoryView> repositories;
  std::vector<IndexUpdate> indexes;
  Strings pins;  // see sandbox/git/pins.h
  std::vector<PrivateCopy> configs;
  std::vector<PrivateCopy> reflogs;  // those that hold a key
  std::vector<PrivateFolder> hooks;
  std::vector<PrivateCopy> set_aside;

  Strings configs_with_logins;  // for the guard alone
};
BOOST_DESCRIBE_STRUCT(Survey, (),
                      (guard, began, findings, enclosing_top, git_folder, referenced, programs,
                       unseen_worktrees, read_only, hidden, ways_out, stand_ins, whole_copies,
                       tracked, git_config, git_filters, git_files, repositories, indexes, pins,
                       configs, reflogs, hooks, set_aside))

// Sent after the survey: all that the sandbox will see of the host's.
struct SharedPlaces {
  PathSet writable;
  PathSet read_only;
  PathSet system;    // the parts of the system's folders in which servers keep their files
  PathSet packaged;  // the other parts, which are too large to list
};
BOOST_DESCRIBE_STRUCT(SharedPlaces, (), (writable, read_only, system, packaged))

// The answer: the pipes, sockets and folders to cover in those.
struct WaysOut {
  PathSet paths;
  Findings findings;
};
BOOST_DESCRIBE_STRUCT(WaysOut, (), (paths, findings))

// Sent once the sandbox is built, with descriptors of its scratch space and of its init.
struct WatchRequest {
  bool keeps_home_files = false;
  Strings placed_in_home;    // by keymoat, relative to the home
  Strings covered;           // the host's paths that the sandbox cannot write
  PathSet hidden;            // those of them that it cannot read
  PathSet secrets;           // see `Layout::secrets`
  Strings read_only_shares;  // see `Layout::read_only_shares`
  PathSet locked;            // see `Layout::locked`
  PathSet shares;            // the host's paths that are shown with all that is in them
};
BOOST_DESCRIBE_STRUCT(WatchRequest, (),
                      (keeps_home_files, placed_in_home, covered, hidden, secrets, read_only_shares,
                       locked, shares))

struct Report {
  Findings findings;
  std::string kept_home;  // the folder, if anything was kept
  std::string failure;    // if something may have been lost, or left where the host would run it
};
BOOST_DESCRIBE_STRUCT(Report, (), (findings, kept_home, failure))

// "a, b and 3 more"
std::string list_some(const Strings& names, size_t max_shown = 50);

// Null if `path` is in none.
const RepositoryView* innermost_view(const Survey& survey, const std::string& path);
// Inside: how the names of the files with that repository's rules begin.
std::string rules_prefix(const Survey& survey, const RepositoryView& view);

// Where a path within the sandbox's /run is in its scratch space.
std::string scratch_path_of(const std::string& path);

}  // namespace keymoat::inline sandbox
