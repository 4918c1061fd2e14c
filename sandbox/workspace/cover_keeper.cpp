// While a sandbox runs: covers again what the host saves anew, and covers new files with secrets.
// A mount belongs to a file, not to its name, so the kernel drops it when the file is replaced.
#include <fcntl.h>
#include <poll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>

#include "base/folders.h"
#include "base/stamp.h"
#include "sandbox/os/tree.h"
#include "sandbox/workspace/authorship.h"
#include "sandbox/workspace/env_file.h"
#include "sandbox/workspace/folder_events.h"
#include "sandbox/workspace/folder_scan.h"
#include "sandbox/workspace/key_search.h"
#include "sandbox/workspace/workspace.h"

namespace keymoat::inline sandbox {
namespace {

constexpr Duration sweep_interval(500);

bool has_ended(const Fd& init) {
  pollfd ended{init.get(), POLLIN, 0};
  return ::poll(&ended, 1, 0) == 1;
}

class CoverKeeper {
 public:
  // `scratch` is the sandbox's scratch space.
  CoverKeeper(const SurveyRequest& request, const Survey& survey, const HiddenFiles& hidden,
              const WatchRequest& watch, const Fd& scratch, CoverClient& launcher)
      : request_(request),
        survey_(survey),
        hidden_(hidden),
        watch_(watch),
        scratch_(scratch),
        launcher_(launcher) {
    for (const std::string& path : watch.read_only_shares)
      covers_[path] = {LateCover::read_only, {path, ""}};
    for (const std::string& path : watch.covered) {
      covers_[path] = {watch.hidden.contains(path) ? hiding_cover_for(path) : LateCover::read_only,
                       {path, ""}};
      covers_[path].stays_empty =
          (watch.secrets.contains(path) && !may_hold_secrets(file_name(path))) ||
          (!survey.whole_copies.contains(path) && !hidden.would_hide(path));
    }
    for (const FileCopy& file : survey.stand_ins) {
      const bool is_withheld =
          watch.secrets.contains(file.path) && survey.whole_copies.contains(file.path);
      if (watch.hidden.contains(file.path) && !is_withheld) covers_[file.path].content = file;
      const std::string parent = parent_path(file.path);
      if (const auto folder = innermost_around(parent, watch.hidden))
        covers_[std::string(*folder)].files.push_back(file);
    }
    for (const PrivateCopy& copy : survey.reflogs) covers_.erase(copy.file.path);
    for (const auto& [file, name] : survey.configs) {
      if (covers_.contains(file.path) && !watch.hidden.contains(file.path))
        covers_[file.path] = {LateCover::link,
                              {file.path, std::string(git_files_folder) + "/" + name}};
    }
    // The guard checks these at the end, if the host has replaced them.
    for (const PrivateCopy& copy : survey.set_aside) covers_.erase(copy.file.path);
    for (const PrivateFolder& copy : survey.hooks) covers_.erase(copy.path);
  }

  // Returns once `init` has ended, with the paths that it has covered anew. `scans` are those of
  // the survey, by their roots. Throws if a cover cannot be laid.
  Strings run(const std::map<std::string, const FolderScan*>& scans, const Fd& init) {
    for (auto& [path, cover] : covers_) {
      watch_way_to(path);
      const struct stat status = entry_status(path);
      // keymoat's own files, such as the log, may be newer than the survey.
      const bool is_as_covered = change_time(status) < survey_.began ||
                                 !hidden_.may_match_name(std::string(file_name(path)).c_str());
      cover.inode = is_as_covered ? status.st_ino : 0;
      cover.laid = birth_time(path);
      cover.stamp = is_as_covered ? stamp_of(status) : "";
    }
    size_t count = 0;
    for (const auto& [root, scan] : scans) {
      for (const auto& [folder, listing] : scan->listings) {
        if (++count % 64 == 0 && has_ended(init)) return {};
        if (!is_bulk_folder(folder) && !contains(folder + "/", "/.git/")) events_.watch(folder);
      }
    }
    std::array<pollfd, 2> sources{{{init.get(), POLLIN, 0}, {events_.fd(), POLLIN, 0}}};
    // The first sweep finds what changed before the folders were watched.
    for (Clock::time_point next_sweep = Clock::now(); !has_ended(init);) {
      for (const FolderEvents::Event& event : events_.take()) handle(event);
      if (Clock::now() >= next_sweep &&
          (events_.has_gaps() || latest_scans_.size() < scans.size())) {
        const Clock::time_point start = Clock::now();
        sweep(scans);
        next_sweep =
            Clock::now() + std::max<Clock::duration>(sweep_interval, 20 * (Clock::now() - start));
      }
      ::poll(sources.data(), sources.size(), Authorship::sample_interval.count());
      if (request_.writes_workspace && !sources[0].revents) authorship_.sample_if_due();
    }
    return added_;
  }

  // The new files with secrets that were taken for the sandbox's own.
  const Strings& left_shown() const { return left_shown_; }

 private:
  struct Cover {
    LateCover kind;
    FileCopy content;
    std::string stamp = {};  // of the file or git's entries that the content was made from
    ino_t inode = 0;
    int64_t laid = INT64_MAX;  // on a file that was born no later than this
    bool stays_empty = false;
    std::vector<FileCopy> files = {};  // in a folder: git's versions
  };

  LateCover hiding_cover_for(const std::string& path) const {
    if (!S_ISDIR(entry_status(path).st_mode)) return LateCover::file;
    return watch_.locked.contains(path) ? LateCover::locked_folder : LateCover::folder;
  }

  // By its own cover, or by that of a folder above it which does not hold the workspace.
  bool is_hidden(const std::string& path) const {
    for (std::string place = path; !is_within(request_.workspace, place) && place != "/";
         place = parent_path(place)) {
      const auto cover = covers_.find(place);
      if (cover == covers_.end()) continue;
      const LateCover kind = cover->second.kind;
      if (kind == LateCover::link || kind == hiding_cover_for(place)) return true;
    }
    return false;
  }

  // From the top down, so that no folder can be made unnoticed. The sandbox keeps the top of a
  // share even if the host replaces it.
  void watch_way_to(const std::string& path) {
    const std::string folder = parent_path(path);
    if (folder != "/" && innermost_around(parent_path(folder), watch_.shares)) watch_way_to(folder);
    events_.watch(folder);
  }

  void take_in(const FolderScan& scan, int64_t since) {
    for (const auto& [folder, listing] : scan.listings) {
      if (listing.changed < since || is_bulk_folder(folder) || contains(folder + "/", "/.git/"))
        continue;
      events_.watch(folder);
      // It is read again, now that nothing more can come unnoticed.
      for (const std::string& name : list_entries(folder)) {
        const std::string path = folder + "/" + name;
        if (const auto cover = covers_.find(path); cover != covers_.end())
          renew(path, cover->second, true);
        if (hidden_.may_match_name(name.c_str()) && change_time(entry_status(path)) >= since)
          examine_new(path);
      }
    }
  }

  void sweep(const std::map<std::string, const FolderScan*>& scans) {
    for (auto& [path, cover] : covers_) renew(path, cover, true);
    for (const auto& [root, first] : scans) {
      const FolderScan& earlier = latest_scans_.contains(root) ? latest_scans_.at(root) : *first;
      FolderScan scan = scan_folder(root, hidden_.name_filter(), earlier);
      take_in(scan, earlier.began);
      latest_scans_[root] = std::move(scan);
    }
    follow_indexes();
  }

  void handle(const FolderEvents::Event& event) {
    if (const auto cover = covers_.find(event.path); cover != covers_.end())
      renew(event.path, cover->second, event.is_whole);
    for (auto& [path, cover] : entries_below(event.path, covers_)) {
      watch_way_to(path);
      renew(path, cover, true);
    }
    if (event.is_whole && indexes_.contains(event.path)) follow_indexes();
    if (!is_within_any(event.path, hidden_.roots()) || is_bulk_folder(event.path)) return;
    const bool is_candidate = hidden_.may_match_name(std::string(file_name(event.path)).c_str());
    // A file that has just been made is still being written.
    if (is_candidate && (event.is_whole || !S_ISREG(entry_status(event.path).st_mode)))
      examine_new(event.path);
    if (event.is_folder && file_name(event.path) != ".git" && !is_hidden(event.path))
      take_in(scan_folder(event.path, no_names), 0);
  }

  // The old content goes on at once, and one made from the new file follows.
  void renew(const std::string& path, Cover& cover, bool is_whole) {
    const struct stat status = entry_status(path);
    if (!status.st_mode) return;
    // A new file may have been given the number of the one that it replaces.
    const bool is_new = status.st_ino != cover.inode || birth_time(path) > cover.laid;
    if (is_new) {
      cover.inode = status.st_ino;
      cover.laid = birth_time(path);
      cover_replacement(path, cover);
    }
    if (!is_whole || cover.stays_empty || cover.kind != LateCover::file ||
        std::exchange(cover.stamp, stamp_of(status)) == stamp_of(status))
      return;
    const std::optional<FileCopy> content = hidden_.stand_in_for(path);
    if (!content || content->text == cover.content.text) return;
    cover.content = *content;
    lay(cover);
  }

  void cover_replacement(const std::string& path, Cover& cover) {
    if (cover.kind == LateCover::read_only || cover.kind == LateCover::link) return lay(cover);
    // A folder may have taken a file's place, or a file a folder's. Some rules hide only one.
    const bool is_to_hide = cover.stays_empty || hidden_.would_hide(path);
    if (is_to_hide) cover.kind = hiding_cover_for(path);
    lay(cover);
    if (listed(watch_.read_only_shares, path) && !is_hidden(path))
      lay({LateCover::read_only, {path, ""}});
    if (cover.kind == LateCover::folder) follow_indexes();
    cover_target_of(path);
  }

  // A hidden folder shows git's versions of the files that git tracks there. If one were missing,
  // git would record its deletion.
  void follow_indexes() {
    RepositoryFinder repositories;
    for (auto& [path, cover] : covers_) {
      if (cover.kind != LateCover::folder) continue;
      const Repository* repository = hidden_.readable_repository(path, survey_, repositories);
      if (!repository || is_hidden(repository->git_folder())) continue;
      if (indexes_.insert(repository->git_folder() + "/index").second)
        events_.watch(repository->git_folder());
      std::string entries;
      for (const IndexEntry& one : repository->index().below(path_below(path, repository->top())))
        entries.append(one.path).append(one.object).append(std::to_string(one.mode + one.modified));
      if (repository->has_faulty_index() || std::exchange(cover.stamp, entries) == entries)
        continue;
      std::vector<FileCopy> files = staged_versions(*repository, path);
      for (FileCopy& file : files) {
        if (hidden_.keys().replace(file.text)) file.text.clear();
      }
      if (std::exchange(cover.files, files) != files) lay(cover);
    }
  }

  bool is_sandboxes(const std::string& path) {
    return request_.writes_workspace && authorship_.is_sandboxes(path);
  }

  void examine_new(const std::string& path) {
    if (contains(path, "/.git/") || is_hidden(path)) return;
    if (S_ISLNK(entry_status(path).st_mode)) return cover_target_of(path);
    std::optional<FileCopy> content = hidden_.with_fakes(path);
    if (content) content = hidden_.stand_in_for(path);
    if (!content) {
      // What the sandbox has written it knows already, and it must be able to go on with it.
      if (!hidden_.would_hide(path)) return;
      // It is read first, so that whatever wrote this text has been counted by then.
      const bool has_secret = hidden_.holds_something_to_hide(path, path);
      const bool is_own = is_sandboxes(path);
      if (!has_secret) return;
      if (is_own) return leave_shown(path);
      content = hidden_.stand_in_for(path).value_or(FileCopy{path, ""});
    }
    add_cover(*content, false);
  }

  // Hides what a link with a hidden name leads to, if that has changed during the run. The sandbox
  // may have made the link, so nothing outside the repository is read for it.
  void cover_target_of(const std::string& link) {
    const std::string target = real_path(link).value_or(link);
    const bool is_new_secret = target != link && is_within_any(target, hidden_.roots()) &&
                               !is_within(request_.workspace, target) &&
                               !contains(target + "/", "/.git/") && !is_hidden(target) &&
                               change_time(entry_status(target)) >= survey_.began &&
                               hidden_.holds_something_to_hide(link, target);
    if (!is_new_secret) return;
    if (is_sandboxes(target)) return leave_shown(link);
    add_cover(hidden_.stand_in_for_target(link, target), true);
  }

  void add_cover(const FileCopy& content, bool stays_empty) {
    const std::string& path = content.path;
    const struct stat status = entry_status(path);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) return;
    keep_from_git(path);
    watch_way_to(path);
    lay(covers_[path] = {hiding_cover_for(path), content, stamp_of(status), status.st_ino,
                         birth_time(path), stays_empty});
    if (S_ISDIR(status.st_mode)) follow_indexes();
    added_.push_back(path);
  }

  // The host may have saved it while the sandbox was writing something else, so the user is told.
  void leave_shown(const std::string& path) {
    constexpr size_t max_named = 16;
    if (left_shown_.size() < max_named && !listed(left_shown_, path)) left_shown_.push_back(path);
  }

  void lay(const Cover& cover) {
    if (!launcher_.cover({cover.kind, cover.content, cover.files}))
      throw Failure("the sandbox was ended, since " + cover.content.path + " could not be covered");
  }

  void keep_from_git(const std::string& path) const {
    const RepositoryView* view = innermost_view(survey_, path);
    if (!view) return;
    const std::string line = IgnorePattern::line_for(path_below(path, view->top));
    const std::string filter = " filter=keymoat-hidden\n";
    const std::string prefix = scratch_path_of(rules_prefix(survey_, *view));
    for (const auto& [suffix, text] :
         {std::pair("-excludes", line), {"-attributes", line + filter + line + "/**" + filter}}) {
      const Fd file = open_beneath(scratch_, prefix + suffix, O_WRONLY | O_APPEND | O_NONBLOCK);
      (void)write_all(file.get(), "\n" + text + "\n");
    }
  }

  const SurveyRequest& request_;
  const Survey& survey_;
  const HiddenFiles& hidden_;
  const WatchRequest& watch_;
  const Fd& scratch_;
  CoverClient& launcher_;
  FolderEvents events_;
  std::map<std::string, Cover> covers_;
  std::map<std::string, FolderScan> latest_scans_;
  PathSet indexes_;  // of the repositories that have hidden folders
  Strings added_;
  Strings left_shown_;
  Authorship authorship_{launcher_, request_.workspace, survey_.began};
};

}  // namespace

void Workspace::keep_covers(const WatchRequest& watch, const Fd& scratch, const Fd& init,
                            CoverClient& launcher) {
  try {
    for (GuardedFolder& folder : folders_) folder.note_covers_after_start(watch.covered);
    CoverKeeper keeper(request_, survey_, hidden_, watch, scratch, launcher);
    const Strings added = keeper.run(hiding_scans_, init);
    if (!keeper.left_shown().empty())
      findings_.push_back(
          {"these files were not hidden, since they appeared while the sandbox was writing; if you "
           "saved one, the sandbox could read its secrets: " +
           list_some(keeper.left_shown())});
    if (!added.empty())
      findings_.push_back(
          {"these files got secrets during the run, and were hidden from then on: " +
           list_some(added)});
  } catch (const std::exception& failure) {
    failure_ = failure.what();
    ::syscall(SYS_pidfd_send_signal, init.get(), SIGKILL, nullptr, 0);
  }
}

}  // namespace keymoat::inline sandbox
