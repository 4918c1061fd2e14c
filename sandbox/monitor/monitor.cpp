#include "sandbox/monitor/monitor.h"

#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/diagnostics.h"

namespace keymoat::inline sandbox {
namespace {

constexpr Duration sample_interval(200);

ino_t inode_of(const std::string& path) {
  struct stat status {};
  ::lstat(path.c_str(), &status);
  return status.st_ino;
}

}  // namespace

Monitor::Monitor(Probes probes, const Cgroups& cgroups, const WatchedPaths& paths, const Task& task,
                 GrantRecorder& recorder)
    : init_(std::move(probes.init)),
      reader_(std::move(probes.launcher), std::move(probes.proc)),
      traffic_(task.monitor, recorder, [this](std::string_view kind) { kill(kind); }),
      calls_(std::move(probes.system_calls), reader_, task.monitor, recorder),
      resources_({&reader_, std::move(probes.scratch), &cgroups, paths.stored}, task, recorder),
      recorder_(recorder) {
  for (const std::string& path : paths.covered) covered_inodes_[path] = inode_of(path);
  call_worker_.emplace(calls_.fd(), Duration(-1), guarded([this] { calls_.answer_next(); }));
  resource_worker_.emplace(-1, std::min(sample_interval, task.monitor.interval), guarded([this] {
    check_covers();
    if (!resources_.sample()) kill("limits.disk");
  }));
}

Monitor::~Monitor() {
  call_worker_.reset();
  resource_worker_.reset();
  guarded([this] { resources_.sample(true); })();
}

// Notices when the host replaces a file that is hidden or read-only inside. The mount that covered
// it belonged to the old file, so the new one is exposed until the guard covers it.
void Monitor::check_covers() {
  std::erase_if(covered_inodes_, [this](const auto& entry) {
    const std::string& path = entry.first;
    if (const ino_t now = inode_of(path); now == entry.second || now == 0) return false;
    recorder_.alert(
        "cover-lifted",
        path + " was replaced on the host, and was unprotected inside until it was covered again",
        Fields().text("path", path));
    return true;
  });
}

// A sandbox must not run on unwatched.
std::function<bool()> Monitor::guarded(std::function<void()> step) {
  return [this, step = std::move(step)] {
    try {
      step();
      return true;
    } catch (const std::exception& failure) {
      warn(failure.what());
      kill("a failure of the monitor");
      return false;
    }
  };
}

// When PID 1 dies, the kernel kills everything else inside.
void Monitor::kill(std::string_view why) {
  const std::lock_guard lock(mutex_);
  if (!killed_for_) killed_for_ = why;
  ::syscall(SYS_pidfd_send_signal, init_.get(), SIGKILL, nullptr, 0);
}

std::optional<std::string> Monitor::killed_for() const {
  const std::lock_guard lock(mutex_);
  return killed_for_;
}

}  // namespace keymoat::inline sandbox
