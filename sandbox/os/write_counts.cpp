#include "sandbox/os/write_counts.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <thread>

#include "base/text.h"
#include "base/units.h"
#include "sandbox/os/tree.h"

namespace keymoat::inline sandbox {
namespace {

// The guard covers nothing while it waits for the counts.
constexpr Duration max_wait_for_counts(100);

}  // namespace

WriteCounter::WriteCounter()
    : ended_(static_cast<Ended*>(::mmap(nullptr, sizeof *ended_, PROT_READ | PROT_WRITE,
                                        MAP_SHARED | MAP_ANONYMOUS, -1, 0))) {
  if (ended_ == MAP_FAILED) check(-1, "share memory with the sandbox's init");
}

pid_t WriteCounter::wait_for_any(int& status, int options) const {
  ended_->is_being_updated = true;
  const pid_t pid = ::waitpid(-1, &status, options);
  if (pid > 0) {
    rusage children{};
    ::getrusage(RUSAGE_CHILDREN, &children);
    ended_->to_disk = static_cast<uint64_t>(children.ru_oublock) * 512;
    ++ended_->count;
  }
  ended_->is_being_updated = false;
  return pid;
}

// A process's counts include those of the children that it has waited for.
WriteCounter::Reading WriteCounter::read_once(const Fd& proc) const {
  Reading reading;
  for (const std::string& pid : processes_in(proc)) {
    if (pid == "1") continue;
    const auto text = read_all(open_beneath(proc, pid + "/io", O_RDONLY).get(), kib);
    if (!text) reading.missed.insert(pid);
    for (const std::string_view line :
         text ? split(*text, '\n') : std::vector<std::string_view>()) {
      const uint64_t number = parse_number(split(line, ' ').back()).value_or(0);
      if (line.starts_with("write_bytes:")) reading.counts.to_disk += number;
      if (line.starts_with("wchar:")) reading.counts.any += number;
    }
  }
  if (ended_->is_being_updated) reading.missed.insert("1");
  reading.counts.to_disk += ended_->to_disk;
  reading.counts.any += ended_->count;
  return reading;
}

// A process that is ending cannot be read until its parent has taken over its counts, and it may be
// just the one that wrote the file in question. One that was missed last time is not waited for.
WriteCounts WriteCounter::read(const Fd& proc) const {
  const Clock::time_point deadline = Clock::now() + max_wait_for_counts;
  Reading reading = read_once(proc);
  while (reading.counts.to_disk == last_.counts.to_disk &&
         !std::ranges::includes(last_.missed, reading.missed) && Clock::now() < deadline) {
    std::this_thread::sleep_for(Duration(1));
    reading = read_once(proc);
  }
  last_ = std::move(reading);
  return last_.counts;
}

}  // namespace keymoat::inline sandbox
