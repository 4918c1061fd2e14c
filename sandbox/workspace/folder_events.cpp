#include "sandbox/workspace/folder_events.h"

#include <sys/inotify.h>
#include <unistd.h>

#include <array>

#include "base/ipc/channel.h"
#include "base/process.h"
#include "base/units.h"

namespace keymoat::inline sandbox {
namespace {

// The user's editor draws on the same allowance.
constexpr size_t max_watched_folders = 8192;

}  // namespace

FolderEvents::FolderEvents() : queue_(::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {}

// Whoever closes the queue last waits some milliseconds for the kernel. Sent round a loop of
// sockets that nobody holds, it is closed by the kernel's own collector.
FolderEvents::~FolderEvents() try {
  if (!queue_) return;
  auto [sender, receiver] = socket_pair();
  std::vector<Fd> loop;
  loop.push_back(std::move(queue_));
  loop.push_back(std::move(receiver));
  Channel channel(std::move(sender));
  channel.send("", nullptr, loop);
  loop.clear();
} catch (const std::exception&) {
  return;
}

void FolderEvents::watch(const std::string& folder) {
  constexpr uint32_t wanted =
      IN_CREATE | IN_CLOSE_WRITE | IN_MOVED_TO | IN_ONLYDIR | IN_DONT_FOLLOW;
  const bool has_room = folders_.size() < max_watched_folders;
  const int number = has_room ? ::inotify_add_watch(fd(), folder.c_str(), wanted) : -1;
  if (number >= 0) folders_[number] = folder;
  if (number < 0 && (!has_room || !queue_ || errno == ENOSPC)) has_gaps_ = true;
}

std::vector<FolderEvents::Event> FolderEvents::take() {
  alignas(inotify_event) std::array<char, 32 * kib> block;
  std::vector<Event> events;
  const ssize_t size = ::read(fd(), block.data(), block.size());
  for (ssize_t at = 0; at < size;) {
    const auto& event = *reinterpret_cast<const inotify_event*>(&block[at]);
    at += static_cast<ssize_t>(sizeof event + event.len);
    if (event.mask & IN_Q_OVERFLOW) has_gaps_ = true;
    if (event.mask & IN_IGNORED) folders_.erase(event.wd);
    const auto folder = folders_.find(event.wd);
    if (folder == folders_.end() || event.len == 0) continue;
    events.push_back({folder->second + "/" + event.name, (event.mask & IN_ISDIR) != 0,
                      (event.mask & IN_CREATE) == 0});
  }
  return events;
}

}  // namespace keymoat::inline sandbox
