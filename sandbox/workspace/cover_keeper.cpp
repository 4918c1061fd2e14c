// While a sandbox runs: covers again what the host saves anew, and covers new files with secrets.
// A mount belongs to a file, not to its name, so the kernel drops it when the file is replaced.
#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <map>

#include "base/folders.h"
#include "base/stamp.h"
#include "sandbox/os/tree.h"
#include "sandbox/workspace/env_file.h"
#include "sandbox/workspace/folder_events.h"
#include "sandbox/workspace/folder_scan.h"
#include "sandbox/workspace/key_search.h"
#include "sandbox/workspace/workspace.h"

namespace keymoat::inline sandbox {
namespace {

constexpr int64_t clock_slack = 20'000'000;
constexpr Duration sweep_interval(500);

bool has_ended(const Fd& init) {
  pollfd ended{init.get(), POLLIN, 0};
  return ::poll(&ended, 1, 0) == 1;
}

// Guesses whether a file that has just been written is the sandbox's work or the host's. The kernel
// does not say who wrote it, but it does say whether the sandbox was writing at the time.
class Authorship {
 public:
  static constexpr Duration sample_interval{200};

  // `began` is when the run did, on the files' clock.
  Authorship(CoverClient& launcher, const std::string& workspace, int64_t began)
      : launcher_(launcher), began_(began), sampled_(Clock::now()), sampled_on_files_clock_(began) {
    struct statfs system {};
    is_in_memory_ = ::statfs(workspace.c_str(), &system) == 0 && system.f_type == TMPFS_MAGIC;
  }

  // To be called at least once in each interval.
  void sample_if_due() {
    if (Clock::now() - sampled_ >= sample_interval) sample();
  }

  bool is_sandboxes(const std::string& path) {
    constexpr int64_t dirty_page_life = 35'000'000'000;
    sample();
    const int64_t born = birth_time(path);
    const int64_t last_dirtied = std::max(own_writes_[path], born < began_ ? born : 0);
    const bool may_be_uncounted = file_time_now() - last_dirtied < dirty_page_life;
    // A file keeps these times when it, or its folder, is moved.
    const struct stat status = entry_status(path);
    const int64_t written = status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
    const bool is_own = was_writing_at(std::max(written, born)) ||
                        (may_be_uncounted && sampled_ - last_any_ < sample_interval);
    if (is_own) own_writes_[path] = file_time_now();
    if (is_own && !was_writing_at(written)) writing_spans_[written] = written;
    return is_own;
  }

 private:
  void sample() {
    const WriteCounts before = std::exchange(counts_, launcher_.write_counts());
    sampled_ = Clock::now();
    // A file's times may be finer than that clock, and a write is counted just after it is stamped.
    int64_t start = std::exchange(sampled_on_files_clock_, file_time_now()) - clock_slack;
    if (is_in_memory_ ? before.any != counts_.any : before.to_disk != counts_.to_disk) {
      if (const auto last = writing_spans_.lower_bound(start); last != writing_spans_.end()) {
        start = last->second;
        writing_spans_.erase(last);
      }
      writing_spans_[sampled_on_files_clock_ + clock_slack] = start;
    }
    if (before.any != counts_.any) last_any_ = sampled_;
  }

  bool was_writing_at(int64_t time) const {
    const auto span = writing_spans_.lower_bound(time);
    return span != writing_spans_.end() && span->second <= time;
  }

  CoverClient& launcher_;
  int64_t began_;
  bool is_in_memory_ = false;
  WriteCounts counts_;
  Clock::time_point sampled_;
  int64_t sampled_on_files_clock_;
  Clock::time_point last_any_;
  // When the sandbox was dirtying pages: the start of each span, by its end.
  std::map<int64_t, int64_t> writing_spans_;
  std::map<std::string, int64_t> own_writes_;  // the time of the last, by path
};

// A folder is locked, since git would take the files of an empty one for deleted.
LateCover hiding_cover_for(const struct stat& status) {
  return S_ISDIR(status.st_mode) ? LateCover::locked_folder : LateCover::file;
}

class CoverKeeper {
 public:
  // `scratch` is the sandbox's scratch space.
  CoverKeeper(const SurveyRequest& request, const Survey& survey, const HiddenFiles& hidden,
              const WatchRequest& watch, const Fd& scratch, CoverClient& launcher)
      : request_(request),
        survey_(survey),
        hidden_(hidden),
        scratch_(scratch),
        launcher_(launcher) {
    for (const std::string& path : watch.read_only_shares)
      covers_[path] = {LateCover::read_only, {path, ""}};
    for (const std::string& path : watch.covered) {
      const LateCover kind =
          watch.hidden.contains(path) ? hiding_cover_for(entry_status(path)) : LateCover::read_only;
      covers_[path] = {kind, {path, ""}};
      covers_[path].stays_empty =
          (watch.secrets.contains(path) && !may_hold_secrets(file_name(path))) ||
          (!survey.whole_copies.contains(path) && !hidden.would_hide(path));
    }
    for (const FileCopy& file : survey.stand_ins) {
      const bool is_withheld =
          watch.secrets.contains(file.path) && survey.whole_copies.contains(file.path);
      if (watch.hidden.contains(file.path) && !is_withheld) covers_[file.path].content = file;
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
      events_.watch(parent_path(path));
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
    std::string stamp = {};  // of the host's file, when the content was last made from it
    ino_t inode = 0;
    int64_t laid = INT64_MAX;  // on a file that was born no later than this
    bool stays_empty = false;

    bool hides() const { return kind == LateCover::file || kind == LateCover::locked_folder; }
  };

  // By its own cover, or by that of a folder above it which does not hold the workspace.
  bool is_hidden(const std::string& path) const {
    for (std::string place = path; !is_within(request_.workspace, place) && place != "/";
         place = parent_path(place)) {
      const auto cover = covers_.find(place);
      if (cover == covers_.end()) continue;
      const LateCover kind = cover->second.kind;
      if (kind == LateCover::link || kind == hiding_cover_for(entry_status(place))) return true;
    }
    return false;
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
  }

  void handle(const FolderEvents::Event& event) {
    if (const auto cover = covers_.find(event.path); cover != covers_.end())
      renew(event.path, cover->second, event.is_whole);
    for (auto& [path, cover] : entries_below(event.path, covers_)) {
      events_.watch(parent_path(path));
      renew(path, cover, true);
    }
    if (!is_within_any(event.path, hidden_.roots()) || is_bulk_folder(event.path)) return;
    const bool is_candidate = hidden_.may_match_name(std::string(file_name(event.path)).c_str());
    if (is_candidate && (event.is_whole || event.is_folder)) examine_new(event.path);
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
      // A folder may have taken a file's place, or a file a folder's. Some rules hide only one.
      if (cover.hides() && (cover.stays_empty || hidden_.would_hide(path)))
        cover.kind = hiding_cover_for(status);
      lay(cover);
    }
    if (!is_whole || cover.stays_empty || cover.kind != LateCover::file ||
        std::exchange(cover.stamp, stamp_of(status)) == stamp_of(status))
      return;
    const std::optional<FileCopy> content = hidden_.stand_in_for(path);
    if (!content || content->text == cover.content.text) return;
    cover.content = *content;
    lay(cover);
  }

  void examine_new(const std::string& path) {
    if (contains(path, "/.git/") || is_hidden(path)) return;
    std::optional<FileCopy> content = hidden_.with_fakes(path);
    if (content) content = hidden_.stand_in_for(path);
    if (!content) {
      // What the sandbox has written it knows already, and it must be able to go on with it.
      if (!hidden_.would_hide(path)) return;
      // It is read first, so that whatever wrote this text has been counted by then.
      const bool has_secret = hidden_.holds_something_to_hide(path);
      const bool is_sandboxes = request_.writes_workspace && authorship_.is_sandboxes(path);
      if (!has_secret) return;
      if (is_sandboxes) return leave_shown(path);
      content = hidden_.stand_in_for(path).value_or(FileCopy{path, ""});
    }
    const struct stat status = entry_status(path);
    if (!content || !(S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) return;
    keep_from_git(path);
    lay(covers_[path] = {hiding_cover_for(status), *content, stamp_of(status), status.st_ino,
                         birth_time(path)});
    added_.push_back(path);
  }

  // The host may have saved it while the sandbox was writing something else, so the user is told.
  void leave_shown(const std::string& path) {
    constexpr size_t max_named = 16;
    if (left_shown_.size() < max_named && !listed(left_shown_, path)) left_shown_.push_back(path);
  }

  void lay(const Cover& cover) {
    if (!launcher_.cover(cover.kind, cover.content))
      throw Failure("the sandbox was ended, since " + cover.content.path + " could not be covered");
  }

  void keep_from_git(const std::string& path) const {
    const RepositoryView* view = innermost_view(survey_, path);
    if (!view) return;
    const std::string line = IgnorePattern::line_for(path_below(path, view->top));
    const std::string prefix = scratch_path_of(rules_prefix(survey_, *view));
    for (const auto& [suffix, text] :
         {std::pair("-excludes", line), {"-attributes", line + " filter=keymoat-hidden"}}) {
      const Fd file = open_beneath(scratch_, prefix + suffix, O_WRONLY | O_APPEND | O_NONBLOCK);
      (void)write_all(file.get(), "\n" + text + "\n");
    }
  }

  const SurveyRequest& request_;
  const Survey& survey_;
  const HiddenFiles& hidden_;
  const Fd& scratch_;
  CoverClient& launcher_;
  FolderEvents events_;
  std::map<std::string, Cover> covers_;
  std::map<std::string, FolderScan> latest_scans_;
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
