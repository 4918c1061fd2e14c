#include "sandbox/workspace/hidden_files.h"

#include <glob.h>

#include "base/folders.h"
#include "base/owned.h"
#include "sandbox/workspace/env_file.h"
#include "sandbox/workspace/reftable.h"

namespace keymoat::inline sandbox {
namespace {

constexpr size_t max_compared_size = 16 * mib;
constexpr uint32_t submodule_mode = 0160000;

// What exists of `pattern`, which is relative to `folder` and may have wildcards.
Strings matches_of(const std::string& pattern, const std::string& folder) {
  std::string escaped;
  for (const char c : folder) escaped += c == '/' ? std::string(1, c) : std::string{'\\', c};
  glob_t found{};
  const int outcome = ::glob(absolute_path(pattern, escaped).c_str(), 0, nullptr, &found);
  const Owned<glob_t, ::globfree> owner(&found);
  if (outcome != 0 && outcome != GLOB_NOMATCH) throw Failure("cannot search for " + quote(pattern));
  Strings paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  // A name may hold a wildcard's characters.
  if (path_exists(absolute_path(pattern, folder))) paths.push_back(absolute_path(pattern, folder));
  return paths;
}

}  // namespace

std::vector<FileCopy> staged_versions(const Repository& repository, const std::string& path) {
  const IndexEntry* own = repository.entry_for(path);
  std::vector<FileCopy> files;
  Strings ids;
  for (const IndexEntry& entry :
       own && !is_folder(path) ? std::span(own, 1)
                               : repository.index().below(path_below(path, repository.top()))) {
    const std::string file = repository.path_of(entry);
    const bool is_plain = !contains(file + "/", "/../") && absolute_path(file, "/") == file;
    // One in a locked folder may be there, and git would take its absence for a deletion.
    const bool may_exist = is_plain && (entry_status(file).st_mode || errno == EACCES);
    if (!may_exist || (entry.stage != 0 && entry.stage != 2)) continue;
    files.push_back({file, "", entry.mode == submodule_mode ? S_IFDIR | 0755 : entry.mode});
    ids.emplace_back(entry.object);
  }
  Strings contents = repository.blobs(ids);
  for (size_t i = 0; i < ids.size(); ++i) files[i].text = std::move(contents[i]);
  return files;
}

HiddenFiles::HiddenFiles(const SurveyRequest& request) : request_(request) {
  for (const std::string& line : request.hide) {
    if (auto pattern = IgnorePattern::parse(line)) patterns_.push_back(std::move(*pattern));
  }
}

bool HiddenFiles::may_match_name(const char* name) const {
  return may_hold_secrets(name) || (request_.has_keys && is_settings_name(name)) ||
         std::ranges::any_of(patterns_, [&](const auto& one) { return one.may_match_name(name); });
}

void HiddenFiles::find_in(const std::string& root, const FolderScan& scan) {
  roots_.push_back(root);
  for (const auto& [folder, listing] : scan.listings) {
    for (const std::string& name : listing.names) {
      if (patterns_.empty() && !may_hold_secrets(name)) continue;
      const std::string path = folder + "/" + name;
      const Reason reason = reason_to_hide(path);
      if (reason != Reason::none) (reason == Reason::pattern ? found_ : env_files_).push_back(path);
    }
  }
}

void HiddenFiles::find_by_paths() {
  for (const std::string& pattern : request_.hide) find_by_path(pattern);
}

// Patterns count from the workspace for what is in it, and from the repository's top for the rest.
HiddenFiles::Reason HiddenFiles::reason_to_hide(const std::string& path) const {
  const auto root =
      std::ranges::find_if(roots_, [&](const auto& one) { return is_within(path, one); });
  if (root == roots_.end() || is_within(request_.workspace, path)) return Reason::none;
  const std::string relative = path_below(path, *root);
  const std::string name(file_name(path));
  if (contains("/" + relative, "/.git/")) return Reason::none;
  for (auto pattern = patterns_.rbegin(); pattern != patterns_.rend(); ++pattern) {
    if (pattern->may_match_name(name.c_str()) && pattern->matches(relative, is_folder(path)))
      return pattern->is_negated() ? Reason::none : Reason::pattern;
  }
  if (!may_hold_secrets(name) || is_bulk_folder(relative) || is_folder(path) || is_shown(path))
    return Reason::none;
  if (is_env_file(name)) return Reason::env_file;
  const std::optional<FileCopy> file = read_entry(real_path(path).value_or(path));
  return file && sets_a_secret(name, file->text) ? Reason::env_file : Reason::none;
}

bool HiddenFiles::would_hide(const std::string& path) const {
  return reason_to_hide(path) != Reason::none;
}

// The scan follows no link and stays inside, but a pattern with a folder in it may do either.
void HiddenFiles::find_by_path(const std::string& pattern) {
  const size_t slash = pattern.find('/', 1);
  const bool leaves = pattern.starts_with("~/") || pattern.starts_with("../");
  if (pattern.starts_with('!') || (!leaves && slash >= pattern.size() - 1)) return;
  const std::string& workspace = request_.workspace;
  const bool is_absolute = pattern.starts_with('/');
  // "/lib/*" is the workspace's lib, if it has one.
  if (is_absolute && (workspace.empty() || !is_within(pattern, workspace)) &&
      (contains(pattern.substr(0, slash), "*") ||
       (!workspace.empty() && path_exists(workspace + pattern.substr(0, slash)))))
    return;
  if (workspace.empty() && !is_absolute && !pattern.starts_with('~')) return;
  if (contains(pattern, "**")) return leaves || is_absolute ? find_at_any_depth(pattern) : void();
  for (const std::string& path : matches_of(pattern, workspace)) {
    const bool was_scanned = !leaves && !is_absolute && !contains(path, "/.git/") &&
                             real_path(parent_path(path)) == parent_path(path);
    if (!was_scanned) found_.push_back(path);
  }
}

void HiddenFiles::find_at_any_depth(const std::string& pattern) {
  const size_t slash = pattern.rfind('/', pattern.find("**"));
  const auto rest = IgnorePattern::parse(pattern.substr(slash));
  const auto filter = [&](const char* name) { return rest && rest->may_match_name(name); };
  for (const std::string& start : matches_of(pattern.substr(0, slash), request_.workspace)) {
    const std::string root = real_path(start).value_or(start);
    const FolderScan scan = scan_folder(root, filter);
    for (const auto& [folder, listing] : scan.listings) {
      for (const std::string& name : listing.names) {
        const std::string path = folder + "/" + name;
        if (rest && rest->matches(path_below(path, root), is_folder(path))) found_.push_back(path);
      }
    }
  }
}

bool HiddenFiles::is_shown(const std::string& path) const {
  return std::ranges::any_of(request_.shown, [real = real_path(path)](const std::string& shown) {
    return real && real_path(shown) == real;
  });
}

bool HiddenFiles::is_key_file(const std::string& place) const {
  return std::ranges::any_of(request_.key_files,
                             [&](const auto& path) { return real_path(path) == place; });
}

std::optional<FileCopy> HiddenFiles::env_view(const std::string& place, bool* withholds) const {
  std::optional<FileCopy> file = read_entry(place);
  if (!file || !S_ISREG(file->mode) || !can_sandbox_read(entry_status(place), workspace_owner()))
    return std::nullopt;
  keys_.replace(file->text);
  Strings fakes;
  for (const KeyPrint& print : keys_.prints()) fakes.push_back(print.fake);
  EnvView view = view_of_secrets_file(file_name(place), file->text, fakes);
  if (withholds) *withholds = view.withholds;
  return FileCopy{place, std::move(view.text), file->mode};
}

std::optional<FileCopy> HiddenFiles::with_fakes(const std::string& path) const {
  return keys_.empty() ? std::nullopt : read_with_fakes(path, keys_, workspace_owner());
}

bool HiddenFiles::holds_something_to_hide(const std::string& name, const std::string& path) const {
  const Reason reason = reason_to_hide(name);
  bool withholds = true;
  if (reason == Reason::env_file) env_view(path, &withholds);
  if (reason == Reason::none || !withholds) return false;
  RepositoryFinder repositories;
  const Repository* repository = repositories.around(path);
  const std::optional<FileCopy> file = repository ? read_entry(path) : std::nullopt;
  return !file || !repository->is_staged(*file);
}

std::optional<FileCopy> HiddenFiles::stand_in_for(const std::string& path) const {
  const Reason reason = reason_to_hide(path);
  if (reason == Reason::env_file) return env_view(path);
  if (reason == Reason::pattern || is_key_file(path) ||
      !can_sandbox_read(entry_status(path), workspace_owner()))
    return std::nullopt;
  std::optional<FileCopy> file = read_entry(path);
  if (!file || !S_ISREG(file->mode)) return std::nullopt;
  keys_.replace(file->text);
  return file;
}

// What is known of one file or folder, by its real path.
const Repository* HiddenFiles::readable_repository(const std::string& path, const Survey& survey,
                                                   RepositoryFinder& repositories) const {
  Strings shown = request_.write;
  shown.insert(shown.end(), {request_.workspace, survey.enclosing_top, survey.git_folder});
  std::erase(shown, "");
  const Repository* repository = repositories.around(path);
  return repository && is_within_any(repository->common_folder(), shown) ? repository : nullptr;
}

FileCopy HiddenFiles::stand_in_for_target(const std::string& link,
                                          const std::string& target) const {
  const bool is_env_file = reason_to_hide(link) == Reason::env_file;
  return (is_env_file ? env_view(target) : std::nullopt).value_or(FileCopy{target, ""});
}

struct HiddenFiles::Place {
  Strings names;  // through which it was found, and by which it is hidden
  Reason reason = Reason::none;
  const FileCopy* with_fakes = nullptr;
};

void HiddenFiles::add_to(Survey& survey, const std::vector<FileCopy>& copies,
                         RepositoryFinder& repositories) const {
  std::map<std::string, Place> places;
  for (const Strings* list : {&env_files_, &found_}) {
    for (const std::string& path : *list) {
      Place& place = places[real_path(path).value_or(path)];
      place.names.push_back(path);
      place.reason = list == &found_ ? Reason::pattern : Reason::env_file;
    }
  }
  for (const FileCopy& copy : copies) places[copy.path].with_fakes = &copy;
  for (const std::string& path : request_.key_files) {
    if (const auto real = real_path(path)) places.try_emplace(*real);
  }
  std::erase_if(survey.ways_out,
                [&](const std::string& path) { return places.contains(path) && is_folder(path); });
  // These are hidden, since `git commit .` would take the files of a locked one for deleted.
  for (const std::string& path : survey.ways_out) {
    const Repository* repository = readable_repository(path, survey, repositories);
    if (is_folder(path) && repository && repository->tracks_anything_in(path))
      places[path] = {{path}, Reason::pattern};
  }
  Strings unexpected;
  Strings committed;
  PathSet folders;
  for (const auto& [path, place] : places) {
    if (is_folder(path)) folders.insert(path);
  }
  for (const auto& [path, place] : places) {
    if (innermost_around(parent_path(path), folders)) continue;
    if (place.with_fakes && place.reason == Reason::none && is_reftable(path)) {
      committed.push_back(path);
      continue;
    }
    const Repository* repository = readable_repository(path, survey, repositories);
    const bool is_readable = repository && !innermost_around(repository->git_folder(), folders);
    add_place(path, place, is_readable ? repository : nullptr, survey, committed);
    if (place.with_fakes && place.reason == Reason::none && !is_key_file(path))
      unexpected.push_back(path);
  }
  if (!committed.empty()) report_committed_keys(committed, survey);
  if (!unexpected.empty())
    survey.findings.push_back(
        {"these files hold a real key, so inside they are read-only and have a fake: " +
         list_some(unexpected, 10)});
}

void HiddenFiles::report_committed_keys(const Strings& files, Survey& survey) const {
  const std::string fact = "git has a real key in " + list_some(files, 10) +
                           ", where it cannot be hidden from the sandbox; replace that key";
  if (!request_.allows_committed_keys)
    throw Failure(
        fact + ", or accept the risk with " +
        (request_.is_served ? "sandbox.allow_committed_keys: true" : "--allow-committed-keys"));
  survey.findings.push_back({"warning: " + fact});
}

void HiddenFiles::add_place(const std::string& path, const Place& place,
                            const Repository* repository, Survey& survey,
                            Strings& committed) const {
  const bool is_tracked = repository && repository->tracks_anything_in(path);
  const bool holds_key = place.with_fakes || is_key_file(path);
  // A file that is just as git has it holds nothing that the sandbox could not read there.
  const auto file = is_tracked ? read_entry(path, max_compared_size) : std::nullopt;
  const bool is_staged = file && repository->is_staged(*file);
  // The guard covers it if that changes, but looks only in the roots.
  if (is_staged && !holds_key && is_within_any(path, roots_)) return;
  survey.hidden.insert(place.names.begin(), place.names.end());
  const size_t first = survey.stand_ins.size();
  if (is_tracked)
    std::ranges::move(staged_versions(*repository, path), std::back_inserter(survey.stand_ins));
  for (FileCopy& staged : std::span(survey.stand_ins).subspan(first)) {
    survey.tracked.insert(staged.path);
    if (!keys_.replace(staged.text) && !(is_staged && holds_key)) continue;
    committed.push_back(staged.path);
    if (!place.with_fakes) staged.text.clear();
  }
  // `git rm --cached` leaves it in the last commit.
  if (repository && !is_tracked && holds_key) {
    if (std::string text = repository->committed_text(path); keys_.replace(text))
      committed.push_back(path);
  }
  // Otherwise git's version is shown, or nothing. In a guest, git would see any other as a change.
  if (place.reason == Reason::pattern || (place.reason == Reason::none && is_key_file(path)) ||
      (is_tracked && (is_staged || !place.with_fakes ||
                      (request_.has_guest && place.reason == Reason::env_file)))) {
    if (place.reason == Reason::none && !is_key_file(path)) survey.hidden.insert(path);
    return;
  }
  survey.stand_ins.resize(first);
  if (place.reason == Reason::none) survey.hidden.insert(path);
  const auto shown = place.reason == Reason::env_file ? env_view(path) : *place.with_fakes;
  if (place.reason == Reason::none) survey.whole_copies.insert(path);
  if (shown) survey.stand_ins.push_back(*shown);
}

}  // namespace keymoat::inline sandbox
