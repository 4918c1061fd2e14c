#include "engine/plan/scopes.h"

#include <unistd.h>

#include "base/diagnostics.h"
#include "base/folders.h"
#include "sandbox/plan/caches.h"
#include "sandbox/plan/toolchains.h"
#include "sandbox/spec/backend.h"
#include "sandbox/workspace/credential_folders.h"

namespace keymoat::inline engine {
namespace {

using Kind = Mount::Kind;

// Those that say where the user's folders, programs and git settings are.
std::map<std::string, std::string> variables_for_guard() {
  static const Strings names = {"PATH",     "XDG_*_HOME", "GIT_CONFIG_*", "SUDO_USER",
                                "SUDO_UID", "SUDO_HOME",  "DOAS_USER",    "PKEXEC_UID"};
  std::map<std::string, std::string> variables = {{"HOME", home_folder()}};
  for (char** entry = environ; *entry; ++entry) {
    const std::string name(split(*entry, '=').front());
    if (matches_any(names, name)) variables[name] = variable(name).value_or("");
  }
  return variables;
}

void share_repository(Layout& layout, const Survey& survey, bool writes) {
  const std::string& top = survey.enclosing_top;
  if (!top.empty() && !layout.shows(top)) layout.share(top, Kind::read);
  if (!survey.git_folder.empty() && (writes || !layout.shows(survey.git_folder)))
    layout.share(survey.git_folder, writes ? Kind::write : Kind::read);
}

void share_references(Layout& layout, const Survey& survey) {
  for (const std::string& path : survey.referenced) {
    const auto real = real_path(path);
    if (!real || (layout.shows(*real) && *real == path)) continue;
    if (layout.is_replaceable(path) || holds_credentials(*real)) {
      warn("git's settings name " + path +
           ", which is not shown, since it may lead to your logins");
      continue;
    }
    if (!layout.shows(*real)) layout.share_tool(*real);
    layout.share_links_to(path);
  }
  for (const std::string& pointer : survey.unseen_worktrees)
    layout.add_stand_in(pointer, "This worktree is not shown in the sandbox.\n");
}

}  // namespace

SurveyRequest survey_request(const SandboxRequest& request, const Policy& policy,
                             const std::string& run, bool is_served) {
  const SandboxSettings& settings = request.settings;
  SurveyRequest order{
      .run = run,
      .workspace = request.workspace,
      .writes_workspace = !request.workspace.empty() && settings.workspace == WorkspaceMode::write,
      .overlay_store = request.overlay_layers.empty() ? "" : parent_path(request.overlay_layers),
      .hide = settings.hide,
      .shown = settings.read,
      .variables = variables_for_guard(),
      .kept_home = settings.home,
      .has_keys = !policy.secret_sources().empty(),
      .allows_committed_keys = settings.allow_committed_keys,
      .toolchains = settings.toolchains && settings.rootfs.empty(),
      .has_guest = backend_for(settings).has_guest,
      .is_served = is_served,
      .has_landlock = settings.landlock};
  // Before the guard looks through them.
  for (const std::string& path : settings.read) Layout::check_shared_path(path);
  for (const std::string& path : settings.write) {
    order.write.push_back(Layout::check_shared_path(path));
    order.shown.push_back(path);
  }
  for (const SecretSource& source : policy.secret_sources()) {
    for (const std::string& file : source.access().files) order.key_files.push_back(file);
  }
  return order;
}

Layout lay_out_scopes(const SandboxRequest& request, const Survey& survey) {
  const SandboxSettings& settings = request.settings;
  const bool writes = settings.workspace == WorkspaceMode::write;
  const bool overlays = settings.workspace == WorkspaceMode::overlay;
  const bool fresh = request.workspace.empty();
  Layout layout(fresh ? "/workspace" : request.workspace,
                fresh      ? Kind::scratch
                : writes   ? Kind::write
                : overlays ? Kind::overlay
                           : Kind::read,
                request.overlay_layers, settings.rootfs);
  if (!settings.home.empty()) layout.keep_home_in(settings.home);
  // Writable paths come first: whether a link can be trusted depends on them.
  for (const std::string& path : settings.write) layout.share(path, Kind::write);
  for (const std::string& path : settings.read) layout.share(path, Kind::read);
  share_repository(layout, survey, writes);
  share_references(layout, survey);
  if (settings.toolchains && settings.rootfs.empty()) share_toolchains(layout, survey.programs);
  if (settings.caches && settings.rootfs.empty()) share_caches(layout);
  for (const std::string& path : survey.hidden)
    layout.protect_with_links(path, Layout::Protection::hidden, "the hidden path");
  for (const std::string& path : survey.ways_out) layout.close_off(path, true);
  for (const std::string& path : survey.read_only)
    layout.protect_with_links(path, Layout::Protection::read_only, "git's");
  return layout;
}

void add_replacements(Layout& layout, const Survey& survey) {
  for (const FileCopy& file : survey.stand_ins) {
    if (!innermost_around(file.path, layout.secrets()) || !survey.whole_copies.contains(file.path))
      layout.fill_cover(file);
  }
  // git locks and replaces such a file at the end of the link.
  for (const auto* copies : {&survey.configs, &survey.reflogs}) {
    for (const auto& [file, name] : *copies) {
      const std::string copy = std::string(git_files_folder) + "/" + name;
      if (layout.cover_with({Kind::redirect, file.path, copy})) layout.add_file(copy, file.text);
    }
  }
  for (const auto& [path, name, files] : survey.hooks) {
    if (!layout.cover_with({Kind::scratch, path, "", name})) continue;
    for (const FileCopy& file : files) layout.fill_cover(file);
  }
  for (const auto& [file, name] : survey.set_aside) {
    layout.cover_with({S_ISLNK(file.mode) ? Kind::redirect : Kind::copy, file.path, file.text, name,
                       (file.mode & S_IXUSR) != 0});
  }
}

WatchRequest watch_request(const Layout& layout, const SandboxRequest& request) {
  WatchRequest watch{!request.workspace.empty() && request.settings.home.empty() &&
                     !request.volume};
  watch.covered = layout.covered();
  watch.hidden = layout.hidden();
  watch.secrets = layout.secrets();
  watch.read_only_shares = layout.read_only_shares();
  watch.locked = layout.locked();
  for (const Mount& mount : layout.mounts()) {
    if (mount.is_from_host() && mount.source == mount.target) watch.shares.insert(mount.source);
    if (is_within(mount.target, layout.home()))
      watch.placed_in_home.push_back(path_below(mount.target, layout.home()));
  }
  return watch;
}

}  // namespace keymoat::inline engine
