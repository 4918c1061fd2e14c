#include "sandbox/workspace/git_survey.h"

#include <filesystem>

#include "base/folders.h"
#include "sandbox/git/settings.h"
#include "sandbox/workspace/credential_folders.h"
#include "sandbox/workspace/hook_copies.h"
#include "sandbox/workspace/references.h"

namespace keymoat::inline sandbox {
namespace {

// A repository of one of these keeps the machine's or the user's settings, and is no project.
bool is_too_wide_to_show(const std::string& top) {
  static const Strings shared = {"/etc", "/home", "/mnt", "/opt",       "/run",    "/srv",
                                 "/tmp", "/usr",  "/var", "/usr/local", "/var/tmp"};
  return listed(shared, top) || is_within(top, "/etc") || is_within(user_homes().front(), top) ||
         holds_credentials(top);
}

std::optional<Repository> find_enclosing(const SurveyRequest& request) {
  const std::string& workspace = request.workspace;
  std::string top = parent_path(workspace);
  while (top != "/" && !path_exists(top + "/.git")) top = parent_path(top);
  if (top == "/" || is_too_wide_to_show(top) || contains(workspace + "/", "/.git/") ||
      entry_status(top).st_uid != entry_status(workspace).st_uid)
    return std::nullopt;
  std::optional<Repository> repository = Repository::at(top);
  // A server's folder for one customer may lie in a checkout without being a part of it.
  const bool is_part = repository && (repository->tracks_anything_in(workspace) ||
                                      (!request.is_served && !repository->may_ignore(workspace)));
  return is_part ? std::move(repository) : std::nullopt;
}

// Looks at a sample of its entries.
bool has_fresh_index(const Repository& repository) {
  constexpr size_t samples = 32;
  const std::span<const IndexEntry> entries = repository.index().below("");
  size_t stale = 0;
  for (size_t i = 0; i < samples && !entries.empty(); ++i) {
    const IndexEntry& entry = entries[i * entries.size() / samples];
    const ino_t inode = entry_status(repository.path_of(entry)).st_ino;
    stale += inode && static_cast<uint32_t>(inode) != entry.inode;
  }
  constexpr size_t few = 1000;
  return stale * entries.size() / samples < few;
}

Strings folders_in(const std::string& folder) {
  Strings found;
  for (const std::string& name : list_entries(folder)) {
    if (S_ISDIR(entry_status(folder + "/" + name).st_mode)) found.push_back(folder + "/" + name);
  }
  return found;
}

}  // namespace

std::optional<Repository> find_own_repository(const SurveyRequest& request, Survey& survey) {
  std::optional<Repository> own = path_exists(request.workspace + "/.git")
                                      ? Repository::at(request.workspace)
                                      : find_enclosing(request);
  if (!own) return std::nullopt;
  // A sandbox could have written the pointer.
  if (!own->points_back()) {
    survey.findings.push_back({"warning: " + own->top() + "/.git points to a git folder that " +
                               "does not point back, which is therefore not shared"});
    return std::nullopt;
  }
  if (own->top() != request.workspace) survey.enclosing_top = own->top();
  if (!is_within(own->common_folder(), request.workspace)) survey.git_folder = own->common_folder();
  return own;
}

bool GitSurvey::is_shown(const std::string& path) const {
  return is_within_any(path, writable_) || is_within(path, request_.workspace) ||
         (!survey_.enclosing_top.empty() && is_within(path, survey_.enclosing_top)) ||
         (!survey_.git_folder.empty() && is_within(path, survey_.git_folder));
}

Strings GitSurvey::add_own(const Repository& repository) {
  Strings configs;
  // It says which git folder's configuration is used.
  if (!is_folder(repository.top() + "/.git"))
    survey_.read_only.push_back(repository.top() + "/.git");
  add_git_folder(repository.common_folder(), repository, configs);
  return configs;
}

void GitSurvey::add_git_folder(const std::string& folder, const Repository& own, Strings& configs) {
  const std::vector<ConfigFile> chain = read_config_chain(folder + "/config");
  if (std::ranges::any_of(chain.front().settings, holds_login))
    survey_.configs_with_logins.push_back(folder + "/config");
  configs.push_back(folder + "/config");
  for (const ConfigFile& included : std::span(chain).subspan(1))
    survey_.read_only.push_back(included.path);
  add_hooks(folder + "/hooks", own);
  add_worktrees(folder, own, configs);
  add_modules(folder + "/modules", own, configs);
}

// A submodule's name may have slashes, so its git folder is at any depth below `modules`.
void GitSurvey::add_modules(const std::string& folder, const Repository& own, Strings& configs) {
  for (const std::string& below : folders_in(folder)) {
    is_git_folder(below) ? add_git_folder(below, own, configs) : add_modules(below, own, configs);
  }
}

// What cannot be copied is read-only, as are the files that hooks are links to. What is tracked
// stays writable, since git must be able to update it.
void GitSurvey::add_hooks(const std::string& folder, const Repository& own) {
  const bool is_plain = S_ISDIR(entry_status(folder).st_mode);
  const auto files =
      is_plain && is_within_any(folder, writable_) ? read_hooks(folder) : std::nullopt;
  if (files)
    survey_.hooks.push_back({folder, "hooks-" + std::to_string(survey_.hooks.size()), *files});
  // An overlay is itself a copy.
  Strings paths =
      files || (is_plain && !request_.overlay_store.empty()) ? Strings() : Strings{folder};
  for (const std::string& name : list_entries(real_path(folder).value_or(folder))) {
    const std::string hook = folder + "/" + name;
    if (link_target(hook) && is_regular_file(hook)) paths.push_back(hook);
  }
  for (const std::string& path : paths) {
    const auto real = real_path(path);
    if (!real) continue;
    const bool is_in_tree = is_within(*real, own.top()) && !contains(*real, "/.git/");
    if (!is_in_tree || !own.tracks_anything_in(*real)) survey_.read_only.push_back(path);
    // A new link in a git folder is set aside, so only those elsewhere can be a sandbox's.
    const bool is_trusted =
        std::ranges::all_of(links_on_the_way(path), [&](const std::string& link) {
          return parent_path(link) == folder || link == folder || !is_within_any(link, writable_);
        });
    if (is_trusted && !is_shown(*real) &&
        (is_folder(*real) || (entry_status(*real).st_mode & S_IXUSR)))
      survey_.referenced.push_back(*real);
  }
}

// `git worktree prune` and `git gc` delete the record of a worktree whose .git file is absent.
void GitSurvey::add_worktrees(const std::string& common, const Repository& own, Strings& configs) {
  for (const std::string& record : folders_in(common + "/worktrees")) {
    const auto named = read_entry(record + "/gitdir").value_or(FileCopy());
    const std::string pointer =
        std::filesystem::path(absolute_path(trim(named.text), record)).lexically_normal();
    const bool exists = file_name(pointer) == ".git" && path_exists(pointer);
    const bool is_own = record == own.git_folder();
    if (!is_own && (!exists || is_within_any(pointer, writable_))) continue;
    if (!is_shown(pointer)) survey_.unseen_worktrees.push_back(pointer);
    for (const char* name : {"/commondir", "/gitdir"}) survey_.read_only.push_back(record + name);
    if (!is_own) survey_.read_only.push_back(record + "/config.worktree");
    add_modules(record + "/modules", own, configs);
  }
}

void GitSurvey::add_references(const Repository& repository) {
  if (!is_shown(repository.common_folder())) return;
  add_alternates(repository.common_folder() + "/objects");
  for (const std::string& config :
       {repository.common_folder() + "/config", repository.git_folder() + "/config.worktree"}) {
    for (const ConfigFile& file : read_config_chain(config)) {
      note_filters(file.settings, survey_);
      const std::string path = std::filesystem::path(file.path).lexically_normal();
      if (!is_shown(path) && !file.settings.empty())
        survey_.git_files.push_back({path, format_git_config(settings_for_sandbox(file))});
      for (const GitSetting& setting : file.settings) add_named(setting, repository.top());
    }
  }
}

void GitSurvey::add_named(const GitSetting& setting, const std::string& top) {
  if (!names_file(setting) && !names_folder(setting)) return;
  const std::string path =
      std::filesystem::path(absolute_path(setting.value, top)).lexically_normal();
  if (is_shown(path)) return;
  if (names_folder(setting)) return survey_.referenced.push_back(path);
  if (const auto text = read_reference(path, writable_)) survey_.git_files.push_back({path, *text});
}

// The object stores of other repositories, which `git clone --reference` borrows from.
void GitSurvey::add_alternates(const std::string& objects, int depth) {
  constexpr int max_depth = 5;  // as in git
  const auto file = read_entry(objects + "/info/alternates");
  if (!file || depth > max_depth) return;
  for (const std::string_view line : split(file->text, '\n')) {
    if (line.empty() || line.starts_with('#')) continue;
    const std::string path = std::filesystem::path(absolute_path(line, objects)).lexically_normal();
    const auto real = follow_reference(path, writable_);
    if (!real || is_shown(*real) || file_name(*real) != "objects") continue;
    survey_.referenced.push_back(path);
    add_alternates(*real, depth + 1);
  }
}

std::string GitSurvey::text_of_setting(const Repository* repository, const std::string& key) const {
  std::vector<ConfigFile> files = user_.files();
  for (const std::string& config : repository
                                       ? Strings{repository->common_folder() + "/config",
                                                 repository->git_folder() + "/config.worktree"}
                                       : Strings()) {
    for (ConfigFile& file : read_config_chain(config)) files.push_back(std::move(file));
  }
  Strings values;
  bool is_conditional = false;
  for (const ConfigFile& file : files) {
    for (const GitSetting& setting : file.settings) {
      if (setting.key != key || (file.is_conditional && !repository)) continue;
      values.push_back(setting.value);
      is_conditional = is_conditional || file.is_conditional;
    }
  }
  // Where there is a choice, git knows which one holds.
  if (repository && (is_conditional || values.size() > 1)) values = {repository->path_setting(key)};
  const std::string path =
      values.empty() || values.back().empty() ? default_git_file(key) : values.back();
  const std::string top = repository ? repository->top() : request_.workspace;
  return read_reference(absolute_path(path, top), writable_).value_or("");
}

void GitSurvey::add_view(const Repository* repository) {
  const std::string top = repository ? repository->top() : request_.workspace;
  if (std::ranges::count(survey_.repositories, top, &RepositoryView::top)) return;
  survey_.repositories.push_back(
      {top, repository ? repository->git_folder() : top + "/.git",
       repository ? repository->head() : "", text_of_setting(repository, "core.excludesfile"),
       text_of_setting(repository, "core.attributesfile"),
       top == survey_.enclosing_top && !request_.has_guest && has_fresh_index(*repository)});
}

}  // namespace keymoat::inline sandbox
