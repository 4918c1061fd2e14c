#include "sandbox/launcher/launcher.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>

#include "base/folders.h"
#include "sandbox/cgroup/cgroup.h"
#include "sandbox/cgroup/cgroup_parent.h"
#include "sandbox/inside/init.h"
#include "sandbox/inside/root.h"
#include "sandbox/monitor/process_reader.h"
#include "sandbox/os/users.h"
#include "sandbox/spec/messages.h"
#include "sandbox/workspace/guard.h"

namespace keymoat::inline sandbox {
namespace {

constexpr long namespaces =
    CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS;

constexpr int channel_fd = 3;
constexpr int reader_fd = 4;
constexpr int guard_fd = 5;

// The process that guards the workspace. With none to guard, it ends long before the sandbox.
class GuardProcess {
 public:
  // Gives the launcher's end of a channel to it.
  Fd start() {
    Fd channel(guard_fd);
    auto [ours, theirs] = socket_pair();
    pid_ = static_cast<pid_t>(check(::fork(), "start the workspace's guard"));
    if (pid_ > 0) return std::move(ours);
    ::close(channel_fd);
    ::close(reader_fd);
    ours.reset();
    run_guard(Channel(std::move(channel)), CoverClient(std::move(theirs)));
  }

  void wait_for_end() {
    if (pid_) wait_for(std::exchange(pid_, 0));
  }

 private:
  pid_t pid_ = 0;
};

// Until the host lets go of the channel, even by dying, or init ends. False if time ran out first.
// The launcher keeps the time, so that the limit and the lease hold while keymoat is suspended.
bool wait_for_either_end(const Channel& channel, const Fd& init, ProcessReaderServer& reader_server,
                         CoverServer& covers, GuardProcess& guard, uint64_t limit_ms, int lease) {
  std::array<pollfd, 5> sources{{{channel.fd(), POLLRDHUP, 0},
                                 {init.get(), POLLIN, 0},
                                 {reader_server.fd(), POLLIN, 0},
                                 {covers.fd(), POLLIN, 0},
                                 {lease, POLLIN, 0}}};
  const Clock::time_point deadline = Clock::now() + Duration(limit_ms);
  for (;;) {
    const int64_t left = std::chrono::ceil<Duration>(deadline - Clock::now()).count();
    if (limit_ms && left <= 0) return false;
    const int wait = limit_ms ? static_cast<int>(std::min<int64_t>(left, INT32_MAX)) : -1;
    if (::poll(sources.data(), sources.size(), wait) <= 0) continue;
    if (sources[0].revents || sources[1].revents) return true;
    if (sources[4].revents)
      throw Failure("its host has lost touch with the others, which may take it over");
    if (sources[2].revents && !reader_server.answer_next()) sources[2].fd = -1;
    if (sources[3].revents && !covers.answer_next(reader_server.proc())) {
      sources[3].fd = -1;
      if (sources[3].revents & POLLHUP) guard.wait_for_end();
    }
  }
}

constexpr size_t fds_per_message = 200;

// Made before the host's order has come, since namespaces take a while. When PID 1 dies, the kernel
// kills every other process in its namespace.
class InitProcess {
 public:
  InitProcess(Channel& host, Fd& guard) {
    auto [ours, theirs] = socket_pair();
    pid_ = static_cast<pid_t>(
        ::syscall(SYS_clone, namespaces | SIGCHLD, nullptr, nullptr, nullptr, nullptr));
    if (pid_ < 0) throw Failure(namespace_fault("cannot create namespaces"));
    if (pid_ == 0) {
      ::close(reader_fd);
      guard.reset();
      ours.reset();
      run_init(host, Channel(std::move(theirs)), users_, writes_);
    }
    channel_ = Channel(std::move(ours));
  }
  InitProcess(const InitProcess&) = delete;
  ~InitProcess() {
    ::kill(pid_, SIGKILL);
    for (const std::string& folder : cgroups_) set_frozen(folder, false);
    wait_for(pid_);
  }

  pid_t pid() const { return pid_; }
  const WriteCounter& writes() const { return writes_; }

  void set_up() const {
    users_.map(pid_);
    // When the host runs out of memory, the kernel is to kill the sandbox's processes first.
    must(write_existing("/proc/" + std::to_string(pid_) + "/oom_score_adj", "1000"));
  }

  void start(const SandboxSpec& spec, const Envelope& order) {
    if (users_.shifted && spec.user_namespaces) {
      throw Failure(
          "sandbox.user_namespaces would let a sandbox of root's leave privileged files; run "
          "keymoat as an ordinary user");
    }
    channel_.send(order.type, order.body);
    if (!users_.shifted) return;
    // Only the host's root can change a mount's apparent owner, and only from out here. Init sets
    // up the network meanwhile.
    std::vector<Fd> trees;
    for (Fd& tree : open_host_trees(spec.mounts, users_)) {
      if (!tree) continue;
      if (trees.size() == fds_per_message) tell(channel_, msg::Trees{}, std::exchange(trees, {}));
      trees.push_back(std::move(tree));
    }
    if (!trees.empty()) tell(channel_, msg::Trees{}, trees);
  }

  // The kernel judges a move between groups by who opened the file.
  void pass_cgroups(const Strings& folders) {
    cgroups_ = folders;
    std::vector<Fd> groups;
    for (const std::string& folder : folders) {
      // On v1, moving a thread avoids a lock that costs a whole process milliseconds.
      const std::string file =
          folder + (path_exists(folder + "/tasks") ? "/tasks" : "/cgroup.procs");
      groups.emplace_back(check(::open(file.c_str(), O_WRONLY | O_CLOEXEC), "open " + folder));
    }
    tell(channel_, msg::JoinCgroups{}, groups);
  }

 private:
  Users users_ = Users::for_this_process();
  WriteCounter writes_;
  pid_t pid_;
  Strings cgroups_;
  Channel channel_{Fd()};
};

// Keeps the folders of the sandbox's groups in `cgroups`. Returns false if the time limit ended the
// sandbox.
bool launch(Channel& channel, GuardProcess& guard, Strings& cgroups) {
  Fd to_guard = guard.start();
  check(::fcntl(channel.fd(), F_SETFD, FD_CLOEXEC), "find the channel");
  InitProcess init(channel, to_guard);
  init.set_up();
  set_open_file_limit();  // for the mounts that it opens
  ProcessReaderServer reader_server(Fd(reader_fd), init.pid());
  CoverServer covers(std::move(to_guard), init.pid(), init.writes());
  const Fd exited(check(::syscall(SYS_pidfd_open, init.pid(), 0), "watch the sandbox"));
  tell(channel, msg::Forked{init.pid()});
  const std::optional<Envelope> order = channel.receive();
  const auto spec = unpack<SandboxSpec>(order);
  if (!spec) return true;
  init.start(*spec, *order);
  const auto groups = unpack<msg::JoinCgroups>(channel.receive());
  if (!groups) return true;
  cgroups = groups->folders;
  init.pass_cgroups(cgroups);
  return wait_for_either_end(channel, exited, reader_server, covers, guard, spec->time_limit_ms,
                             order->fds.empty() ? -1 : order->fds[0].get());
}

// The host reads the groups' counters last, so they stay until it lets go.
void clear_up(const Channel& channel, const Strings& cgroups) {
  ::shutdown(channel.fd(), SHUT_WR);
  pollfd host{channel.fd(), POLLRDHUP, 0};
  while (!cgroups.empty() && ::poll(&host, 1, -1) < 0 && errno == EINTR) {
  }
  Cgroups::remove(cgroups);
}

}  // namespace

Program launcher_program() {
  return {.program = own_program, .arguments = {launcher_name}, .new_session = true};
}

void run_launcher() {
  ::prctl(PR_SET_NAME, launcher_name);
  (void)std::signal(SIGPIPE, SIG_IGN);
  Channel channel((Fd(channel_fd)));
  Strings cgroups;
  GuardProcess guard;
  try {
    if (!launch(channel, guard, cgroups)) tell(channel, msg::TimedOut{});
  } catch (const std::exception& failure) {
    tell(channel, msg::Failed{failure.what()});
  }
  clear_up(channel, cgroups);
  guard.wait_for_end();
  ::_exit(0);
}

}  // namespace keymoat::inline sandbox
