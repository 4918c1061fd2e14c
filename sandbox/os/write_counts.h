// How much a sandbox has written, by which the guard tells its files from the host's.
#pragma once

#include <atomic>
#include <boost/describe/class.hpp>
#include <set>

#include "base/fd.h"

namespace keymoat::inline sandbox {

struct WriteCounts {
  // Grows when a page of a file becomes dirty, so not again for that page for half a minute.
  uint64_t to_disk = 0;
  uint64_t any = 0;  // grows with every write, to a pipe too
};
BOOST_DESCRIBE_STRUCT(WriteCounts, (), (to_disk, any))

// Made by the launcher before init, which shares its memory.
class WriteCounter {
 public:
  WriteCounter();

  // In init, whose own counts the launcher may not read: `waitpid`, which also notes the counts.
  pid_t wait_for_any(int& status, int options) const;

  // In the launcher. `proc` is the sandbox's own /proc.
  WriteCounts read(const Fd& proc) const;

 private:
  // Of the processes that init has waited for.
  struct Ended {
    std::atomic<uint64_t> to_disk;
    std::atomic<uint64_t> count;
    std::atomic<bool> is_being_updated;
  };

  struct Reading {
    WriteCounts counts;
    std::set<std::string> missed;  // the processes whose counts it lacks
  };

  Reading read_once(const Fd& proc) const;

  Ended* ended_;  // mapped for as long as the process lives
  mutable Reading last_;
};

}  // namespace keymoat::inline sandbox
