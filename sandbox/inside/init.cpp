#include "sandbox/inside/init.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <deque>

#include "base/process.h"
#include "hardening/landlock.h"
#include "hardening/privileges.h"
#include "sandbox/git/index_update.h"
#include "sandbox/git/pins.h"
#include "sandbox/inside/network.h"
#include "sandbox/inside/seccomp.h"
#include "sandbox/spec/messages.h"

namespace keymoat::inline sandbox {
namespace {

// In the new root: even a descriptor or mount that should not be there opens nothing outside it,
// and nothing is written outside the writable mounts.
void restrict_with_landlock(const std::vector<Mount>& mounts) {
  if (!LandlockRules::are_available()) {
    throw Failure(
        "Landlock is not available; it needs Linux 5.19 or later with `landlock` in the "
        "lsm= boot option. To run without it, set sandbox.landlock: false");
  }
  LandlockRules rules(true);
  rules.allow("/", LandlockRules::reading | LandlockRules::running);
  for (const Mount& mount : mounts) {
    const Mount::Kind kind = mount.kind;
    if (mount.is_writable_folder()) rules.allow(mount.target, LandlockRules::changing_anything);
    if (kind == Mount::Kind::device || kind == Mount::Kind::terminals || kind == Mount::Kind::proc)
      rules.allow(mount.target, LandlockRules::writing_files);
  }
  rules.enforce();
}

// Counted within the sandbox's user namespace, so it needs no cgroup.
void limit_processes(uint64_t max) {
  rlimit limit{};
  check(::getrlimit(RLIMIT_NPROC, &limit), "read the process limit");
  limit.rlim_cur = limit.rlim_max = std::min<rlim_t>(limit.rlim_cur, max);
  check(::setrlimit(RLIMIT_NPROC, &limit), "limit the number of processes");
}

void hand_out(Channel& channel, std::vector<Fd> sockets) {
  msg::Listening message;
  for (size_t place = 0; place < sockets.size(); ++place) {
    if (sockets[place]) message.places.push_back(place);
  }
  std::erase_if(sockets, std::logical_not());
  tell(channel, message, sockets);
}

std::optional<Envelope> receive_from(Channel& launcher) {
  std::optional<Envelope> message = launcher.receive();
  if (!message) ::_exit(1);
  return message;
}

HostTrees receive_trees(Channel& launcher, const std::vector<Mount>& mounts) {
  std::deque<Fd> opened;
  HostTrees trees;
  for (const Mount& mount : mounts) {
    Fd& tree = trees.emplace_back();
    if (!mount.is_from_host()) continue;
    if (opened.empty()) std::ranges::move(receive_from(launcher)->fds, std::back_inserter(opened));
    tree = std::move(opened.at(0));
    opened.pop_front();
  }
  return trees;
}

// The recipe. Any step that fails throws, and then no command is ever started.
void build(Channel& channel, Channel& launcher, const SandboxSpec& spec, const Users& users) {
  // Many mounts are held open at once. Commands get the limit that keymoat was started with.
  const size_t usual_open_files = open_file_limit();
  set_open_file_limit();
  HostTrees trees = users.shifted ? HostTrees() : open_host_trees(spec.mounts, users);
  users.become();
  check(::prctl(PR_SET_PDEATHSIG, SIGKILL), "tie the sandbox to its launcher");
  check(::setsid(), "start a session");
  check(::sethostname("keymoat", 7), "set the host name");
  hand_out(channel, set_up_network(spec.network));
  if (users.shifted) trees = receive_trees(launcher, spec.mounts);
  Fd scratch = enter_new_root(spec, std::move(trees));
  set_open_file_limit(usual_open_files);
  limit_processes(spec.process_limit);
  drop_privileges();
  if (spec.landlock) restrict_with_landlock(spec.mounts);
  for (const std::string& path : spec.pins) pin(path);
  for (const IndexUpdate& update : spec.indexes) update_index_for_sandbox(update);
  FilterOptions filter = backend_for(spec).filter;
  filter.user_namespaces = filter.user_namespaces || spec.user_namespaces;
  filter.forbid_setuid_files = users.shifted;
  // Last, since it forbids what the steps above need.
  std::vector<Fd> probes;
  probes.push_back(install_seccomp_filter(filter));
  probes.emplace_back(check(::open("/proc", O_RDONLY | O_CLOEXEC), "open /proc"));
  probes.push_back(std::move(scratch));
  probes.emplace_back(check(::syscall(SYS_pidfd_open, 1, 0), "name the sandbox's init"));
  tell(channel, msg::Built{}, probes);
}

}  // namespace

void run_init(Channel& channel, Channel launcher, const Users& users, const WriteCounter& writes) {
  try {
    // The usual filter is compiled while the host is still planning the sandbox.
    prepare_seccomp_filter({.forbid_setuid_files = users.shifted});
    const SandboxSpec spec = unpack<SandboxSpec>(receive_from(launcher)).value();
    build(channel, launcher, spec, users);
    const std::vector<Fd> cgroups = std::move(receive_from(launcher)->fds);
    launcher = Channel(Fd());
    backend_for(spec).run({channel, spec, cgroups, writes});
  } catch (const std::exception& failure) {
    tell(channel, msg::Failed{failure.what()});
  }
  ::_exit(0);
}

}  // namespace keymoat::inline sandbox
