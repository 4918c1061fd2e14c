// The namespace back end: init itself starts commands, passes signals on and reaps orphans. Each
// command has a channel of its own, and is killed if the host lets go of that.
#include "sandbox/backends/namespaces/supervisor.h"

#include <poll.h>
#include <sys/wait.h>

#include <csignal>
#include <map>

#include "base/process.h"
#include "sandbox/inside/network.h"
#include "sandbox/spec/messages.h"

namespace keymoat::inline sandbox {
namespace {

class Supervisor {
 public:
  Supervisor(const InitContext& init, const AdaptCommand& adapt) : init_(init), adapt_(adapt) {}

  void run() {
    const Fd signals = catch_signals({SIGCHLD});
    for (;;) {
      std::vector<pollfd> sources{{init_.host.fd(), POLLIN, 0}, {signals.get(), POLLIN, 0}};
      for (const auto& entry : commands_) sources.push_back({entry.second.fd(), POLLIN, 0});
      // A timer can wake a stopped process, so a suspension is enforced again and again.
      const bool enforcing = suspended_ && ::kill(-1, SIGSTOP) == 0;
      const int pause = !enforcing ? -1 : commands_.empty() ? 1000 : 10;
      if (::poll(sources.data(), sources.size(), pause) < 0 && errno != EINTR)
        check(-1, "wait for orders");
      auto source = sources.begin() + 2;
      for (auto entry = commands_.begin(); entry != commands_.end(); ++source) {
        const bool stays = !source->revents || pass_signal(entry->first, entry->second);
        entry = stays ? std::next(entry) : commands_.erase(entry);
      }
      if (sources[1].revents && take_signal(signals)) reap();
      if (!sources[0].revents) continue;
      std::optional<Envelope> order = init_.host.receive();
      if (!order) return;
      obey(order);
    }
  }

 private:
  void obey(std::optional<Envelope>& order) {
    if (const auto connect = unpack<msg::Connect>(order)) {
      tell(init_.host, msg::Connected{}, attached(connect_to_loopback(connect->port)));
    } else if (const auto signal = unpack<msg::Signal>(order)) {
      suspended_ = signal->number == SIGSTOP;
      ::kill(-1, signal->number);
    } else if (auto command = accept_command(order)) {
      start(*command);
    }
  }

  // False if the host has let go of the command.
  static bool pass_signal(pid_t command, Channel& own) {
    const auto signal = unpack<msg::Signal>(own.receive());
    signal_command(command, signal ? signal->number : SIGKILL);
    return signal.has_value();
  }

  void start(CommandOrder& order) try {
    const pid_t pid =
        start_command(order.command, order.fds, order.terminal, init_.cgroups, {}, adapt_);
    commands_.emplace(pid, std::move(order.channel));
    if (order.terminal && !order.command.own_session) terminal_ = std::move(order.terminal);
  } catch (const Failure& failure) {
    tell(order.channel, msg::Failed{failure.what()});
  }

  void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = init_.writes.wait_for_any(status, WNOHANG | WUNTRACED)) > 0;) {
      const auto command = commands_.find(pid);
      if (command == commands_.end()) continue;
      if (!WIFSTOPPED(status)) {
        tell(command->second, msg::Exited{static_cast<uint8_t>(shell_status(status))});
        commands_.erase(command);
      } else if (terminal_ && !suspended_) {
        tell(command->second, msg::Stopped{});
      }
    }
  }

  const InitContext& init_;
  const AdaptCommand& adapt_;
  bool suspended_ = false;
  std::map<pid_t, Channel> commands_;
  Fd terminal_;  // init's own, under `run`
};

}  // namespace

void supervise(const InitContext& init, const AdaptCommand& adapt) {
  Supervisor(init, adapt).run();
}

extern const Backend namespaces_backend{.name = "namespace",
                                        .run = [](const InitContext& init) { supervise(init); }};

}  // namespace keymoat::inline sandbox
