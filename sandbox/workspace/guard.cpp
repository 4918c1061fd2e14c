#include "sandbox/workspace/guard.h"

#include <malloc.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>

#include "base/process.h"
#include "sandbox/os/users.h"
#include "sandbox/workspace/workspace.h"

namespace keymoat::inline sandbox {
namespace {

// In a user namespace of its own, no mode that the sandbox sets on the user's files can lock it
// out. Where there are none to be had, no sandbox starts either.
void gain_access_to_own_files() {
  const std::pair ids(::geteuid(), ::getegid());
  if (ids.first != 0 && ::unshare(CLONE_NEWUSER) == 0) (void)map_own_ids(ids, ids);
}

// Init ends only after every other process of the sandbox has.
void wait_for_exit(const Fd& init) {
  for (pollfd ended{init.get(), POLLIN, 0}; ::poll(&ended, 1, -1) != 1;) {
  }
}

KeyReplacer receive_keys(Channel& channel) {
  auto prints = unpack<std::vector<KeyPrint>>(channel.receive());
  if (!prints) throw Failure("the host has gone");
  return KeyReplacer(std::move(*prints));
}

void guard_workspace(Channel& channel, CoverClient& launcher) {
  gain_access_to_own_files();
  auto order = unpack<SurveyRequest>(channel.receive());
  if (!order) return;
  Workspace workspace(std::move(*order));
  try {
    tell(channel, workspace.survey([&] { return receive_keys(channel); }));
    if (const auto places = unpack<SharedPlaces>(channel.receive()))
      tell(channel, workspace.find_ways_out(*places));
  } catch (const Failure& failure) {
    tell(channel, msg::Failed{failure.what()});
  }
  if (workspace.is_fresh()) return;
  WatchRequest watch;
  Fd scratch;
  if (std::optional<Envelope> built = channel.receive(); holds<WatchRequest>(built)) {
    watch = *unpack<WatchRequest>(built);
    scratch = std::move(built->fds.at(0));
    workspace.keep_covers(watch, scratch, built->fds.at(1), launcher);
    wait_for_exit(built->fds.at(1));
  }
  tell(channel, workspace.settle(watch, scratch));
}

}  // namespace

void run_guard(Channel channel, CoverClient launcher) {
  ::prctl(PR_SET_NAME, "keymoat-guard");
  set_open_file_limit();  // it keeps each covered file open
  // Memory that held one large index is used again for the next, rather than asked for anew.
  ::mallopt(M_MMAP_THRESHOLD, 32 * mib);
  ::mallopt(M_TRIM_THRESHOLD, 64 * mib);
  // A logout or a stopped service ends the sandbox, and that is when the work here begins.
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ})
    (void)std::signal(signal, SIG_IGN);
  try {
    guard_workspace(channel, launcher);
  } catch (const std::exception& failure) {
    tell(channel, msg::Failed{failure.what()});
  }
  ::_exit(0);
}

}  // namespace keymoat::inline sandbox
