// The host's handle on a sandbox, whatever its isolation.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "base/ipc/channel.h"
#include "sandbox/spec/spec.h"
#include "sandbox/workspace/key_replacer.h"
#include "sandbox/workspace/messages.h"

namespace keymoat::inline sandbox {

struct SandboxEvent {
  enum class Kind { exited, stopped, connected, timed_out, gone };

  Kind kind;
  int status = 0;  // as a shell reports it: 128+N after signal N
  Fd socket = {};
  bool out_of_memory = false;  // a microVM's kernel has killed a process
};

// A command in a sandbox. Destroying this while it runs kills its process group.
class Process {
 public:
  explicit Process(Fd channel) : channel_(std::move(channel)) {}

  // From any thread.
  void signal(int signal);

  // Readable when `next_event` will not block. That throws if the command could not be started.
  int event_fd() const { return channel_.fd(); }
  SandboxEvent next_event();

 private:
  friend class Sandbox;

  std::mutex sending_;
  Channel channel_;
};

// Once it is built, any thread may give it orders, and one may take its events.
class Sandbox {
 public:
  // Starts the launcher: this program, executed afresh, with an empty environment and no
  // descriptor but its channels. Nothing of this process's memory reaches it.
  Sandbox();
  // Ends every process inside, and returns once they are gone.
  ~Sandbox();
  // For a fork of this process, which would otherwise keep the sandbox alive.
  void close_channels();

  // First, once each: the guard surveys the workspace, and the caller may do other work meanwhile.
  void request_survey(const SurveyRequest& request);
  void send_key_prints(const std::vector<KeyPrint>& prints);
  Survey take_survey();
  WaysOut find_ways_out(const SharedPlaces& places);

  // Ends every process inside, and returns once the guard has settled the workspace.
  Report end();

  struct Built {
    std::vector<Fd> sockets;  // in the order of the spec
    Probes probes;
  };

  // The processes that it has before it is built. Throws if there can be no namespaces.
  std::vector<pid_t> helpers();
  // In this order. The caller may do other work between them, while the launcher does its own.
  // If there is a `lease`, the sandbox ends once that timer is readable.
  void start_building(const SandboxSpec& spec, Fd lease = {});
  void use_cgroups(const Strings& folders);  // for commands to join
  Built finish_building(const WatchRequest& watch);
  // Waits for a guest to boot. The monitor must be answering by now. False if time ran out.
  bool wait_until_ready();

  // If the command has a terminal, `connect` gets its master side before the command starts.
  std::unique_ptr<Process> start(const Command& command, StandardFds fds,
                                 const std::function<void(Fd)>& connect);

  // Asks for a connection to a port of the sandbox's loopback. A `connected` event answers.
  void connect_inside(uint16_t port);

  void signal_everything(int signal);

  // Readable when `next_event` will not block.
  int event_fd() const { return channel_.fd(); }
  SandboxEvent next_event();

 private:
  std::mutex sending_;
  Channel channel_{Fd()};
  Fd reader_;
  Channel guard_{Fd()};
  // The monitor's listener. Closed any sooner, it would fail the calls that wait for the monitor,
  // and programs would print that error in the moment before they are killed.
  Fd system_calls_;
  pid_t launcher_ = -1;
  pid_t guard_pid_ = -1;
  pid_t init_pid_ = -1;
  bool expects_prints_ = false;
  bool expects_report_ = false;
  size_t socket_count_ = 0;
  bool has_guest_ = false;
};

}  // namespace keymoat::inline sandbox
