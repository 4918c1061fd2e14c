// The one way in which the host side starts a program: never by a bare fork, never through a
// shell, and with nothing inherited that is not listed.
#pragma once

#include <sys/types.h>

#include <initializer_list>

#include "base/fd.h"
#include "base/text.h"

namespace keymoat::inline base {

inline constexpr const char* own_program = "/proc/self/exe";

struct Program {
  std::string program;  // a path, or a name to find in PATH
  Strings arguments;    // from the program's own name on
  Strings environment = {};
  std::vector<int> fds = {};  // become its descriptors 0, 1, 2 and so on
  bool new_session = false;
  std::string folder = {};  // to start in; empty: ours
};

Result<pid_t> spawn(const Program& program);

// The exit status as a shell reports it: 128+N after signal N.
int wait_for(pid_t child);
int shell_status(int wait_status);

// How many descriptors this process may hold.
size_t open_file_limit();
// Sets that to `wanted`, or to as many as the system lets it have.
void set_open_file_limit(size_t wanted = SIZE_MAX);

// A null-terminated array for exec, which points into `strings`.
std::vector<char*> exec_array(const Strings& strings);

struct Pipe {
  Pipe();
  Fd read;
  Fd write;
};

std::pair<Fd, Fd> socket_pair();

// The signals that this process was started with ignored, as by nohup. The first call finds them,
// so it must come before any is ignored here.
const std::vector<int>& signals_ignored_at_start();

// Blocks `signals`, and returns a descriptor that delivers them instead, even if they are ignored.
Fd catch_signals(std::initializer_list<int> signals);
// The next signal from such a descriptor, or 0.
int take_signal(const Fd& signals);

}  // namespace keymoat::inline base
