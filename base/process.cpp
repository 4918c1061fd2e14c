#include "base/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include <sys/socket.h>
#include <array>
#include <csignal>

#include "base/ipc/broker.h"
#include "base/owned.h"

namespace keymoat::inline base {

std::vector<char*> exec_array(const Strings& strings) {
  std::vector<char*> pointers;
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

Result<pid_t> spawn(const Program& program) {
  if (Broker::current) return Broker::current->spawn(program);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  const Owned<posix_spawn_file_actions_t, ::posix_spawn_file_actions_destroy> owner(&actions);
  const int count = static_cast<int>(program.fds.size());
  // By way of copies above the targets, so that placing one cannot overwrite another.
  std::vector<Fd> copies;
  for (int number = 0; number < count; ++number) {
    copies.emplace_back(::fcntl(program.fds[number], F_DUPFD_CLOEXEC, count));
    errno = copies.back()
                ? ::posix_spawn_file_actions_adddup2(&actions, copies.back().get(), number)
                : errno;
    if (errno) return Error{with_errno("cannot pass a descriptor on")};
  }
  errno = ::posix_spawn_file_actions_addclosefrom_np(&actions, count);

  if (!errno && !program.folder.empty())
    errno = ::posix_spawn_file_actions_addchdir_np(&actions, program.folder.c_str());

  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  sigset_t signals;
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigfillset(&signals);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);
  ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              (program.new_session ? POSIX_SPAWN_SETSID : 0));
  pid_t child = -1;
  if (!errno) {
    errno = ::posix_spawnp(&child, program.program.c_str(), &actions, &attributes,
                           exec_array(program.arguments).data(),
                           exec_array(program.environment).data());
  }
  if (errno) return Error{"cannot start " + with_errno(program.program)};
  return child;
}

int shell_status(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

int wait_for(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return shell_status(status);
}

size_t open_file_limit() { return ::sysconf(_SC_OPEN_MAX); }

void set_open_file_limit(size_t wanted) {
  rlimit files{};
  check(::getrlimit(RLIMIT_NOFILE, &files), "read the limit on open files");
  files.rlim_cur = std::min<rlim_t>(wanted, files.rlim_max);
  ::setrlimit(RLIMIT_NOFILE, &files);
}

Pipe::Pipe() {
  std::array<int, 2> ends{};
  check(::pipe2(ends.data(), O_CLOEXEC), "make a pipe");
  read = Fd(ends[0]);
  write = Fd(ends[1]);
}

std::pair<Fd, Fd> socket_pair() {
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), "make a channel");
  return {Fd(ends[0]), Fd(ends[1])};
}

const std::vector<int>& signals_ignored_at_start() {
  static const std::vector<int> ignored = [] {
    std::vector<int> found;
    for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGALRM, SIGTERM,
                             SIGTSTP, SIGTTIN, SIGTTOU, SIGXCPU, SIGXFSZ}) {
      struct sigaction action {};
      if (::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
        found.push_back(signal);
    }
    return found;
  }();
  return ignored;
}

Fd catch_signals(std::initializer_list<int> signals) {
  sigset_t set;
  ::sigemptyset(&set);
  for (const int signal : signals) ::sigaddset(&set, signal);
  ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
  return Fd(check(::signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK), "watch for signals"));
}

int take_signal(const Fd& signals) {
  signalfd_siginfo info{};
  const bool got = ::read(signals.get(), &info, sizeof info) == sizeof info;
  return got ? static_cast<int>(info.ssi_signo) : 0;
}

}  // namespace keymoat::inline base
