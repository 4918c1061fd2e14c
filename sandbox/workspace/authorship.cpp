#include "sandbox/workspace/authorship.h"

#include <linux/magic.h>
#include <sys/statfs.h>

#include "base/stamp.h"
#include "sandbox/workspace/folder_scan.h"

namespace keymoat::inline sandbox {
namespace {

constexpr int64_t clock_slack = 20'000'000;

}  // namespace

Authorship::Authorship(CoverClient& launcher, const std::string& workspace, int64_t began)
    : launcher_(launcher), began_(began), sampled_(Clock::now()), sampled_on_files_clock_(began) {
  struct statfs system {};
  is_in_memory_ = ::statfs(workspace.c_str(), &system) == 0 && system.f_type == TMPFS_MAGIC;
}

void Authorship::sample_if_due() {
  if (Clock::now() - sampled_ >= sample_interval) sample();
}

bool Authorship::is_sandboxes(const std::string& path) {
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

void Authorship::sample() {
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

bool Authorship::was_writing_at(int64_t time) const {
  const auto span = writing_spans_.lower_bound(time);
  return span != writing_spans_.end() && span->second <= time;
}

}  // namespace keymoat::inline sandbox
