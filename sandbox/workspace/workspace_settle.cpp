// The part of a `Workspace` that comes after the sandbox.
#include <fcntl.h>
#include <unistd.h>

#include <set>

#include "base/folders.h"
#include "base/stamp.h"
#include "sandbox/os/tree.h"
#include "sandbox/workspace/hook_copies.h"
#include "sandbox/workspace/workspace.h"

namespace keymoat::inline sandbox {
namespace {

// What the sandbox left at `name` in its scratch space, if that is still a regular file.
std::optional<FileCopy> read_scratch(const Fd& scratch, const std::string& name,
                                     const std::string& path) {
  const Fd file = open_beneath(scratch, name, O_RDONLY | O_NONBLOCK);
  const struct stat status = status_of(file.get());
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  return FileCopy{path, must(read_all(file.get(), 64 * mib), "cannot keep the sandbox's " + path),
                  S_IFREG | (status.st_mode & 0777)};
}

bool is_cache(const TreeEntry& entry) {
  if (entry.path.starts_with('.') || entry.path == "go/pkg" || entry.path == "node_modules")
    return true;
  return entry.is_folder &&
         ::faccessat(entry.parent, (entry.name + std::string("/CACHEDIR.TAG")).c_str(), F_OK,
                     AT_SYMLINK_NOFOLLOW) == 0;
}

std::string top_name(const std::string& path) { return path.substr(0, path.find('/')); }

class HomeCopier {
 public:
  HomeCopier(const Fd& home, const std::string& destination)
      : home_(duplicate(home.get())), destination_(open_folder(destination)) {}

  bool copy(const std::string& path, const struct stat& status) {
    const char* name = path.c_str();
    if (S_ISDIR(status.st_mode))
      return ::mkdirat(destination_.get(), name, (status.st_mode & 0777) | 0700) == 0;
    if (S_ISLNK(status.st_mode))
      return ::symlinkat(home_.link_target(path).c_str(), destination_.get(), name) == 0;
    // Hard links stay links, so that the copy takes no more room than the home did.
    const auto [first, is_first] = copied_.try_emplace(status.st_ino, path);
    if (!is_first)
      return ::linkat(destination_.get(), first->second.c_str(), destination_.get(), name, 0) == 0;
    const Fd to = open_beneath(destination_, path, O_WRONLY | O_CREAT | O_EXCL,
                               (status.st_mode & 0777) | S_IRUSR);
    const timespec times[] = {status.st_atim, status.st_mtim};
    return to && copy_content(home_.open(path), to) && ::futimens(to.get(), times) == 0;
  }

 private:
  FolderCache home_;
  Fd destination_;
  std::map<ino_t, std::string> copied_;
};

// Copies what a sandbox has left in its `home`, other than dot-files and caches, to a new folder,
// `destination`. `placed` are the paths of what keymoat itself put there. Returns the names at the
// top of the copy; throws if it is not whole.
Strings keep_home_files(const Fd& home, const Strings& placed, const std::string& destination) {
  std::vector<std::pair<std::string, struct stat>> entries;
  std::set<std::string> kept;  // a folder that only held a mount has no file
  const bool is_whole = walk_tree(home, [&](const TreeEntry& entry) {
    const struct stat status = entry.status();
    if (is_cache(entry) || listed(placed, entry.path) ||
        !(entry.is_folder || S_ISREG(status.st_mode) || S_ISLNK(status.st_mode)))
      return false;
    if (!entry.is_folder) kept.insert(top_name(entry.path));
    entries.emplace_back(entry.path, status);
    return true;
  });
  std::string fault = is_whole ? "" : "a path is longer than 4 KiB";
  if (!kept.empty()) {
    make_folders(destination);
    HomeCopier copier(home, destination);
    for (const auto& [path, status] : entries) {
      if (kept.contains(top_name(path)) && !copier.copy(path, status) && fault.empty())
        fault = with_errno("~/" + path);
    }
  }
  if (!fault.empty()) throw Failure("cannot keep all of the home in " + destination + ": " + fault);
  return {kept.begin(), kept.end()};
}

}  // namespace

Report Workspace::settle(const WatchRequest& watch, const Fd& scratch) {
  Report report{.failure = failure_};
  repositories_ = {};  // their indexes may have changed
  // Whatever fails, the other steps must still be taken.
  const auto attempt = [&](const std::function<void()>& step) {
    try {
      step();
    } catch (const std::exception& failure) {
      report.failure = failure.what();
    }
  };
  for (GuardedFolder& folder : folders_) attempt([&] { folder.settle_git_files(); });
  for (const PrivateCopy& copy : survey_.configs)
    attempt([&] { carry_back_config(copy, scratch); });
  for (const PrivateCopy& copy : survey_.reflogs)
    attempt([&] { carry_back_reflog(copy, scratch); });
  for (const PrivateFolder& copy : survey_.hooks)
    attempt([&] { settle_hooks(copy, scratch, findings_); });
  for (const PrivateCopy& copy : survey_.set_aside) attempt([&] { save_set_aside(copy, scratch); });
  for (GuardedFolder& folder : folders_) attempt([&] { folder.settle_other_files(); });
  attempt([&] { report_stale_files(scratch); });
  if (!request_.overlay_store.empty()) attempt([&] { clear_own_changes_from_overlay(); });
  if (watch.keeps_home_files) attempt([&] { keep_home(watch, scratch, report); });
  report.findings = std::move(findings_);
  return report;
}

void Workspace::carry_back_config(const PrivateCopy& copy, const Fd& scratch) {
  const std::string& config = copy.file.path;
  const std::string name = scratch_path_of(std::string(git_files_folder) + "/" + copy.name);
  const std::optional<FileCopy> left = read_scratch(scratch, name, config);
  if (!left || left->text == copy.file.text) return;
  const Result<GitSettings> settings =
      left->text.size() <= mib ? parse_git_config(left->text) : Error{"it is larger than 1 MiB"};
  const auto with_real_keys = [&](GitSettings shown) {
    for (GitSetting& setting : shown) {
      if (real_settings_.contains(setting.value)) setting.value = real_settings_.at(setting.value);
    }
    return values_of(shown);
  };
  if (settings) {
    return folder_holding(config)->carry_back(
        config, with_real_keys(must(parse_git_config(copy.file.text))), with_real_keys(*settings));
  }
  must(SetAside().update({}, *left));
  findings_.push_back({"the sandbox's copy of " + config + " was set aside as " +
                       SetAside().stored_file(config) + ", since " + settings.error().message});
}

// Only the new entries, so that the host's keep their real text.
void Workspace::carry_back_reflog(const PrivateCopy& copy, const Fd& scratch) {
  const std::string& path = copy.file.path;
  const auto left =
      read_scratch(scratch, scratch_path_of(std::string(git_files_folder) + "/" + copy.name), path);
  if (!left || !folder_holding(path) || !S_ISREG(entry_status(path).st_mode)) return;
  const std::vector<std::string_view> lines = split(copy.file.text, '\n');
  const std::set<std::string_view> given(lines.begin(), lines.end());
  std::string added;
  for (const std::string_view line : split(left->text, '\n')) {
    if (!given.contains(line)) added.append(line).append("\n");
  }
  if (!write_all(open_entry(path, O_WRONLY | O_APPEND | O_NONBLOCK).get(), added))
    check(-1, "write " + path);
}

void Workspace::save_set_aside(const PrivateCopy& copy, const Fd& scratch) {
  const std::string& path = copy.file.path;
  const SetAside store;
  const FileCopy left = read_scratch(scratch, copy.name, path).value_or(copy.file);
  if (left != copy.file) {
    must(store.update(copy.file, left));
    findings_.push_back(
        {"the sandbox changed " + path + ", which stays set aside as " + store.stored_file(path),
         {path}});
  }
  // Once git has it, it is no longer unseen, and would look deleted if it stayed away.
  const Repository* repository = repositories_.around(path);
  if (!folder_holding(path) || !repository || !repository->is_staged(left)) return;
  if (const auto own = read_entry(path); own && repository->is_staged(*own)) return;
  must(store.restore_file(path));
}

// In the read-only rest of a repository. git reports a file that it cannot replace, but still moves
// to the other commit.
void Workspace::report_stale_files(const Fd& scratch) {
  if (index_stamp_.empty() || stamp_of(own_->git_folder() + "/index") == index_stamp_) return;
  const auto now = Repository::at(own_->top());
  if (!now) return;
  const Fd copy =
      open_beneath(scratch, scratch_path_of(accepted_index_file), O_RDONLY | O_NONBLOCK);
  const Result<std::string> bytes = read_all(copy.get(), max_index_size);
  const auto accepted =
      bytes ? parse_index(*bytes, own_->git_folder(), own_->git_folder()) : std::nullopt;
  Strings stale;
  const auto add_differences = [&](const GitIndex& one, const GitIndex& other) {
    for (const IndexEntry& entry : one.below("")) {
      const auto object_in = [&](const GitIndex& index) {
        const IndexEntry* found = index.find(entry.path);
        return found ? found->object : "";
      };
      if (object_in(other) == entry.object ||
          (accepted && object_in(*accepted) == object_in(now->index())))
        continue;
      const std::string path = own_->path_of(entry);
      if (is_within_any(path, scope_.roots)) continue;
      const std::optional<FileCopy> file = read_entry(path);
      const bool is_stale =
          file ? own_->is_staged(*file) : !own_->entry_for(path) && !path_exists(path);
      if (is_stale && !listed(stale, entry.path)) stale.emplace_back(entry.path);
    }
  };
  add_differences(own_->index(), now->index());
  add_differences(now->index(), own_->index());
  if (stale.empty()) return;
  findings_.push_back({"warning: these files of " + own_->top() +
                       " were read-only inside, and no " +
                       "longer match git's index; unless the difference is your own work, " +
                       "`git restore` brings them up to date: " + list_some(stale)});
}

void Workspace::keep_home(const WatchRequest& watch, const Fd& scratch, Report& report) {
  const std::string kept =
      real_path(state_folder()).value_or(state_folder()) + "/kept/" + request_.run;
  const Fd home = open_beneath(scratch, home_scratch_name, O_RDONLY | O_DIRECTORY);
  const Strings names = home ? keep_home_files(home, watch.placed_in_home, kept) : Strings();
  if (names.empty()) return;
  report.kept_home = kept;
  findings_.push_back(
      {"the files left in the sandbox's home are kept in " + kept + ": " + list_some(names)});
  // The user will go there with a shell and an editor too.
  const GuardScope scope{{kept}, {scope_.context.hooks_paths}};
  GuardedFolder folder(kept, scope, findings_);
  folder.take_all_for_new();
  folder.settle_git_files();
  folder.settle_other_files();
}

}  // namespace keymoat::inline sandbox
