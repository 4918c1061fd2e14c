// The part of a `Workspace` that comes before the sandbox.
#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/folders.h"
#include "base/stamp.h"
#include "sandbox/git/index_update.h"
#include "sandbox/git/settings.h"
#include "sandbox/os/users.h"
#include "sandbox/workspace/git_survey.h"
#include "sandbox/workspace/references.h"
#include "sandbox/workspace/workspace.h"

namespace keymoat::inline sandbox {
namespace {

constexpr size_t max_shown_again = 256;

// An empty file of one of these names would break the host's git while the sandbox runs.
bool can_be_shown_again(const std::string& path) {
  return !listed(Strings{".git", "commondir", "alternates"}, file_name(path)) &&
         !(file_name(path).starts_with("config") && path_exists(parent_path(path) + "/HEAD"));
}

// A folder such as .vscode or hooks is made again, but not a project that the user has removed.
bool has_place_for(const std::string& path, const FileCopy& file) {
  std::string missing = path;
  while (!path_exists(parent_path(missing))) missing = parent_path(missing);
  const std::string_view name = file_name(missing);
  return S_ISDIR(entry_status(parent_path(missing)).st_mode) && name != ".git" &&
         (missing == path || name.starts_with('.') ||
          (missing == parent_path(path) && (file.mode & S_IXUSR)));
}

bool must_be_overridden(const ConfigFile& file) {
  return std::ranges::any_of(file.settings, [](const GitSetting& setting) {
    return matches_any({"core.excludesfile", "core.attributesfile"}, setting.key) ||
           (matches_wildcard("filter.*.required", setting.key) && setting.value != "true");
  });
}

}  // namespace

Workspace::Workspace(SurveyRequest request) : request_(std::move(request)) {
  for (const auto& [name, value] : request_.variables) ::setenv(name.c_str(), value.c_str(), 1);
}

const Survey& Workspace::survey(const std::function<KeyReplacer()>& receive_keys) {
  survey_.guard = is_fresh() ? 0 : ::getpid();
  survey_.began = file_time_now();
  const UserGitConfig user;
  if (!request_.workspace.empty()) own_ = find_own_repository(request_, survey_);
  scope_.context = {user.hooks_paths(), survey_.enclosing_top};
  choose_roots();
  const Triggers triggers = survey_files();
  std::future<void> owner_change = start_owner_change();
  user.add_to(survey_, scope_.roots);
  if (request_.toolchains) survey_.programs = find_linked_programs(scope_.roots);
  GitSurvey git(request_, user, scope_.roots, survey_);
  if (!request_.workspace.empty()) survey_git(git, triggers);
  find_ways_out_of_repositories();
  if (request_.has_keys) hidden_.use_keys(receive_keys());
  hidden_.add_to(survey_, find_key_copies(), repositories_);
  if (!request_.workspace.empty()) add_views(git);
  if (!request_.overlay_store.empty()) {
    note_indexes_for_overlay(triggers);
    plan_pins(triggers);
    show_set_aside(request_.workspace, nullptr);
  }
  for (GuardedFolder& folder : folders_) {
    show_set_aside(folder.root(), &folder);
    folder.start();
  }
  put_fakes_in_copies();
  if (!request_.has_guest) plan_index_updates(triggers, owner_change.valid());
  if (owner_change.valid()) owner_change.get();
  if (own_ && request_.writes_workspace && !survey_.enclosing_top.empty()) {
    index_stamp_ = stamp_of(own_->git_folder() + "/index");
    own_->index();  // read now, to be compared at the end
  }
  for (Finding& finding : std::exchange(findings_, {}))
    survey_.findings.push_back(std::move(finding));
  return survey_;
}

// In order, so that two guards take their turns at the same folders without a deadlock.
void Workspace::choose_roots() {
  Strings writable = request_.write;
  if (request_.writes_workspace) writable.push_back(request_.workspace);
  if (request_.writes_workspace && !survey_.git_folder.empty())
    writable.push_back(survey_.git_folder);
  std::ranges::sort(writable);
  for (const std::string& path : writable) {
    if (!is_within_any(path, scope_.roots)) scope_.roots.push_back(path);
  }
}

// Returns the workspace's triggers.
Triggers Workspace::survey_files() {
  for (const std::string& root : scope_.roots) {
    if (is_folder(root)) folders_.emplace_back(root, scope_, findings_, hidden_.name_filter());
  }
  const std::string& workspace = request_.workspace;
  for (const std::string& root : {workspace, survey_.enclosing_top}) {
    if (root.empty()) continue;
    hiding_scans_[root] = &scan_of(root, workspace);
    hidden_.find_in(root, *hiding_scans_[root]);
  }
  hidden_.find_by_paths();
  if (workspace.empty()) return {};
  const GuardedFolder* folder = folder_holding(workspace);
  return folder && folder->root() == workspace
             ? folder->triggers()
             : find_triggers(workspace, scan_of(workspace), scope_.context);
}

const FolderScan& Workspace::scan_of(const std::string& root, const std::string& skipped) {
  if (const GuardedFolder* folder = folder_holding(root); folder && folder->root() == root)
    return folder->scan();
  const auto filter = [&](const char* name) {
    return may_name_trigger(name) || hidden_.may_match_name(name);
  };
  if (!other_scans_.contains(root)) other_scans_[root] = scan_folder(root, filter, {}, skipped);
  return other_scans_[root];
}

void Workspace::survey_git(GitSurvey& git, const Triggers& triggers) {
  git.add_view(own_ ? &*own_ : nullptr);
  for (const std::string& config : own_ ? git.add_own(*own_) : Strings()) add_config_copy(config);
  for (const std::string& top : triggers.tops) {
    if (const auto repository = Repository::at(top)) git.add_references(*repository);
  }
}

// For the other repositories that have hidden files.
void Workspace::add_views(GitSurvey& git) {
  PathSet paths = survey_.hidden;
  paths.insert(survey_.ways_out.begin(), survey_.ways_out.end());
  paths.insert(request_.key_files.begin(), request_.key_files.end());
  for (const std::string& path : paths) {
    const Repository* repository = repositories_.around(real_path(path).value_or(path));
    if (repository && is_within(repository->top(), request_.workspace)) git.add_view(repository);
  }
}

GuardedFolder* Workspace::folder_holding(const std::string& path) {
  const auto found = std::ranges::find_if(
      folders_, [&](const GuardedFolder& folder) { return is_within(path, folder.root()); });
  return found == folders_.end() ? nullptr : &*found;
}

void Workspace::add_config_copy(const std::string& config) {
  GuardedFolder* folder = folder_holding(config);
  const auto is_it = [&](const PrivateCopy& copy) { return copy.file.path == config; };
  if (!folder || std::ranges::any_of(survey_.configs, is_it)) return;
  const std::optional<FileCopy> file = read_entry(config);
  Result<std::string> text = file && S_ISREG(file->mode)
                                 ? edit_git_config(file->text, SetAside().settings_for(config))
                                 : Error{};
  if (!text) return survey_.read_only.push_back(config);
  if (std::ranges::any_of(read_config_chain(config), must_be_overridden))
    *text += format_git_config({{"include.path", git_overrides_file}});
  survey_.configs.push_back({{config, *text}, "config-" + std::to_string(survey_.configs.size())});
  folder->note_cover(config);
}

// Each is mounted over the host's file or an empty one, so that the host never has the content.
// An overlay has no `folder`, and gets its empty files in its own layer.
void Workspace::show_set_aside(const std::string& root, GuardedFolder* folder) {
  const SetAside store;
  const int64_t born = birth_time(root);
  for (const std::string& config : store.configs_within(root)) {
    const bool is_current = change_time(entry_status(store.stored_settings(config))) >= born;
    if (!is_current) (void)store.store_settings(config, {});
    if (is_current && folder && folder->triggers().files.contains(config)) add_config_copy(config);
  }
  for (const std::string& path : store.files_within(root)) {
    const auto holds_it = [&](const PrivateFolder& hooks) { return is_within(path, hooks.path); };
    if (std::ranges::any_of(survey_.hooks, holds_it)) continue;
    const int64_t stored = change_time(entry_status(store.stored_file(path)));
    std::optional<FileCopy> file = read_entry(store.stored_file(path));
    if (!file || stored < born || !can_be_shown_again(path) || hidden_.would_hide(path) ||
        survey_.set_aside.size() == max_shown_again)
      continue;
    const struct stat own = entry_status(path);
    if (own.st_mode ? !S_ISREG(own.st_mode) || (own.st_size > 0 && change_time(own) > stored)
                    : !has_place_for(path, *file) || (folder && !folder->add_placeholder(path)))
      continue;
    file->path = path;
    survey_.set_aside.push_back({*file, "set-aside-" + std::to_string(survey_.set_aside.size())});
    if (folder) folder->note_cover(path);
  }
}

// What `plan_index_updates` leaves to init is done here, beside the rest of the survey, for the
// workspace's own index, which may be large.
std::future<void> Workspace::start_owner_change() const {
  if (::geteuid() != 0 || !own_ || !request_.writes_workspace || request_.has_guest) return {};
  const Users users = Users::for_this_process();
  const struct stat owner = entry_status(request_.workspace);
  return std::async(change_index_owner, own_->git_folder(), FileOwner{owner.st_uid, owner.st_gid},
                    FileOwner{users.inside_uid, users.inside_gid});
}

// Under root, the workspace's files have one owner on the host and another inside, and git reads
// again every file whose owner is not the one in the index.
void Workspace::plan_index_updates(const Triggers& triggers, bool is_own_changed) {
  const struct stat owner = entry_status(request_.workspace);
  const bool is_root = ::geteuid() == 0;
  for (const std::string& top : triggers.tops) {
    const std::optional<Repository> repository = Repository::at(top);
    if (!repository) continue;
    IndexUpdate update{top, repository->git_folder(), is_root ? owner.st_uid : ::geteuid(),
                       is_root ? owner.st_gid : ::getegid()};
    for (const std::string& path : entries_below(top, survey_.tracked))
      update.covered.push_back(path_below(path, top));
    const bool is_done = is_own_changed && own_ && top == own_->top();
    if ((is_root && !is_done) || !update.covered.empty())
      survey_.indexes.push_back(std::move(update));
  }
}

std::vector<FileCopy> Workspace::find_key_copies() {
  if (hidden_.keys().empty()) return {};
  CopySearch search;
  search.add_system_files();
  Strings files = survey_.programs;
  if (request_.toolchains) std::ranges::copy(programs_in_own_folders(), std::back_inserter(files));
  Strings places = hidden_.roots();
  for (const Strings& more :
       {request_.shown, survey_.referenced, {survey_.git_folder, request_.kept_home}}) {
    for (const std::string& path : more) {
      const auto real = real_path(path);
      if (real && !is_within_any(*real, places) && !matches_wildcard("*/objects", *real))
        places.push_back(*real);
    }
  }
  for (const std::string& place : places)
    is_folder(place) ? search.add_folder(place, scan_of(place)) : files.push_back(place);
  for (const std::string& path : files) {
    if (const auto real = real_path(path))
      search.add_file(*real, is_within(*real, "/usr") ? -1 : entry_status(*real).st_uid);
  }
  std::vector<FileCopy> copies = search.run(hidden_.keys(), survey_.findings);
  // The sandbox has copies of its own of these, since git must be able to write them.
  std::erase_if(copies, [&](const FileCopy& file) {
    // An overlay drops the entries that are added, which must not be stashes.
    const bool is_overlaid = !request_.overlay_store.empty() &&
                             is_within(file.path, request_.workspace) &&
                             !file.path.ends_with("/refs/stash");
    if (is_reflog(file.path) && (folder_holding(file.path) || is_overlaid)) {
      survey_.reflogs.push_back({file, "reflog-" + std::to_string(survey_.reflogs.size())});
      return true;
    }
    return std::ranges::any_of(survey_.configs,
                               [&](const auto& copy) { return copy.file.path == file.path; }) ||
           std::ranges::any_of(survey_.hooks,
                               [&](const auto& copy) { return is_within(file.path, copy.path); });
  });
  return copies;
}

// Those that are no configured key, and so have no fake. Each gets a stand-in of its own, by which
// it is put back if the sandbox moves the setting.
void Workspace::hide_git_logins(const std::string& config) {
  const auto is_unknown = [&](GitSetting one) {
    return holds_login(one) && !hidden_.keys().replace(one.key) &&
           !hidden_.keys().replace(one.value);
  };
  const auto copy = std::ranges::find(survey_.configs, config,
                                      [](const PrivateCopy& one) { return one.file.path; });
  GitSettings shown = read_config(config).settings;
  if (copy != survey_.configs.end()) {
    const GitSettings real = shown = must(parse_git_config(copy->file.text));
    for (GitSetting& setting : shown) {
      if (!is_unknown({"", setting.value})) continue;
      const std::string stand_in =
          without_login(setting.value, "hidden-" + std::to_string(real_settings_.size()));
      real_settings_[stand_in] = std::exchange(setting.value, stand_in);
    }
    if (shown != real) {
      copy->file.text =
          must(edit_git_config(copy->file.text, differences(values_of(real), values_of(shown))));
      survey_.findings.push_back(
          {"a token in " + config +
           " is hidden from the sandbox; to let git log in there, bind it with --key"});
    }
  }
  if (std::ranges::any_of(shown, is_unknown))
    survey_.findings.push_back({"warning: " + config + " holds a token, which the sandbox can " +
                                "read; remove it, or bind it as a key"});
}

// Into all that the sandbox is given as text, not as the host's file.
void Workspace::put_fakes_in_copies() {
  const KeyReplacer& keys = hidden_.keys();
  for (const std::string& config : survey_.configs_with_logins) hide_git_logins(config);
  if (keys.empty()) return;
  for (PrivateCopy& copy : survey_.configs) {
    for (const GitSetting& setting : must(parse_git_config(copy.file.text))) {
      if (std::string shown = setting.value; keys.replace(shown))
        real_settings_[shown] = setting.value;
    }
    keys.replace(copy.file.text);
  }
  keys.replace(survey_.git_config);
  for (FileCopy& file : survey_.git_files) keys.replace(file.text);
  for (PrivateCopy& copy : survey_.set_aside) keys.replace(copy.file.text);
  for (PrivateFolder& folder : survey_.hooks) {
    for (FileCopy& file : folder.files) keys.replace(file.text);
  }
}

}  // namespace keymoat::inline sandbox
