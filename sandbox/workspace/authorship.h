// Guesses whether a file that has just been written is the sandbox's work or the host's. The kernel
// does not say who wrote it, but it does say whether the sandbox was writing at the time.
#pragma once

#include <map>

#include "base/units.h"
#include "sandbox/workspace/late_covers.h"

namespace keymoat::inline sandbox {

class Authorship {
 public:
  static constexpr Duration sample_interval{200};

  // `began` is when the run did, on the files' clock.
  Authorship(CoverClient& launcher, const std::string& workspace, int64_t began);

  // To be called at least once in each interval.
  void sample_if_due();

  bool is_sandboxes(const std::string& path);

 private:
  void sample();
  bool was_writing_at(int64_t time) const;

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

}  // namespace keymoat::inline sandbox
