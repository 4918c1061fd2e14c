// Everything that a sandbox is told. It is built from these lists alone and inherits nothing.
#pragma once

#include <array>
#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>
#include <cstdint>

#include "base/fd.h"
#include "base/text.h"

namespace keymoat::inline sandbox {

struct Mount {
  enum class Kind {
    system,    // `source` on the host, read-only, with the host's ownership
    read,      // `source` on the host, read-only, as the sandbox's user's own
    write,     // the same, writable
    overlay,   // the same, with writes going to the `layers` just before it in the list
    layers,    // `source` holds overlayfs's upper and work folders; it is not itself shown
    cache,     // `source`, less what is `withheld`, with writes going to the sandbox's home
    device,    // the device node `source`
    hide,      // whatever is at `target` looks empty
    scratch,   // a fresh folder in memory
    volume,    // the folder `source` of the `layers` just before it, on top of any `lower` ones
    file,      // a file that holds the text `source`
    link,      // a symbolic link to `source`
    holder,    // a read-only folder that is there only for the mounts below it
    copy,      // a writable file that holds the text `source`, over the one at `target`
    redirect,  // a symbolic link to `source`, over the file at `target`
    proc,
    terminals,
    guest_init,  // the program that keymoat carries
  };
  BOOST_DESCRIBE_NESTED_ENUM(Kind, system, read, write, overlay, layers, cache, device, hide,
                             scratch, volume, file, link, holder, copy, redirect, proc, terminals,
                             guest_init)

  bool is_from_host() const { return kind <= Kind::device; }
  bool is_writable_folder() const {
    return kind == Kind::write || kind == Kind::overlay || kind == Kind::scratch ||
           kind == Kind::volume;
  }

  Kind kind;
  std::string target;
  std::string source = {};
  std::string name = {};  // in scratch space, for what the guard reads at the end
  bool is_executable = false;
  bool is_optional = false;  // whether there may be nothing to `hide` that the sandbox can reach
  Strings withheld = {};     // relative to a cache
  bool is_kept = false;      // whether a cache, or what to `hide`, is in a kept home
  bool is_locked = false;    // whether a folder to `hide` refuses entry, rather than look empty
  Strings lower = {};        // of a volume, the uppermost first
  std::string work = {};     // overlayfs's, for those
};
BOOST_DESCRIBE_STRUCT(Mount, (),
                      (kind, target, source, name, is_executable, is_optional, withheld, is_kept,
                       is_locked, lower, work))

// A socket to bind inside and hand out to the host.
struct SocketSpec {
  std::string address;
  uint16_t port;
  bool datagram = false;
  bool catches_all = false;  // see sandbox/inside/catch_all.h
};
BOOST_DESCRIBE_STRUCT(SocketSpec, (), (address, port, datagram, catches_all))

struct NetworkSpec {
  std::vector<SocketSpec> sockets;
  std::string own_address;  // the one that is not a loopback address
  bool can_catch_all = true;
};
BOOST_DESCRIBE_STRUCT(NetworkSpec, (), (sockets, own_address, can_catch_all))

// Where an enclosure has its guest's files; see sandbox/backends/guest/enclosure.h.
inline constexpr const char* guest_root = "/guest";

struct GuestSpec {
  std::string runtime;     // the path of runsc or QEMU
  uint64_t processes = 0;  // 0: no cap
  uint64_t memory = 0;     // the rest are a microVM's
  unsigned processors = 1;
  bool emulated = false;
};
BOOST_DESCRIBE_STRUCT(GuestSpec, (), (runtime, processes, memory, processors, emulated))

struct IsolateSpec {
  Strings places;       // the files and folders that its code may use
  uint64_t memory = 0;  // 0: limits.memory is not set
};
BOOST_DESCRIBE_STRUCT(IsolateSpec, (), (places, memory))

// A git index that init updates; see sandbox/git/index_update.h.
struct IndexUpdate {
  std::string top;
  std::string git_folder;
  uint32_t user;  // the files' owner on the host
  uint32_t group;
  Strings covered = {};  // relative to `top`
};
BOOST_DESCRIBE_STRUCT(IndexUpdate, (), (top, git_folder, user, group, covered))

struct SandboxSpec {
  std::string backend;
  std::vector<Mount> mounts;  // parents first
  NetworkSpec network;
  std::vector<IndexUpdate> indexes;
  Strings pins;  // see sandbox/git/pins.h
  uint64_t scratch_size = 0;
  uint64_t time_limit_ms = 0;  // 0: none
  uint64_t process_limit = 0;
  bool landlock = true;
  bool user_namespaces = false;
  GuestSpec guest;
  std::string workspace;
  IsolateSpec isolate;
};
BOOST_DESCRIBE_STRUCT(SandboxSpec, (),
                      (backend, mounts, network, indexes, pins, scratch_size, time_limit_ms,
                       process_limit, landlock, user_namespaces, guest, workspace, isolate))

// What the monitor watches a sandbox through.
struct Probes {
  Fd system_calls;
  Fd proc;
  Fd scratch;
  Fd init;      // a pidfd
  Fd launcher;  // for a `ProcessReader`
};

// The host's paths that the monitor watches.
struct WatchedPaths {
  Strings stored;   // folders on disk that `limits.disk` covers
  Strings covered;  // hidden or read-only inside
};

// A command's standard input, output and error. Those not given are on a private terminal.
using StandardFds = std::array<Fd, 3>;

struct Command {
  // The last is a living isolate for the language in its first argument. For those between, see
  // sandbox/inside/file_transfer.h.
  enum class Kind {
    program,
    read_file,
    write_file,
    list,
    remove,
    rename,
    read_folder,
    write_folder,
    scan,
    evaluate
  };
  BOOST_DESCRIBE_NESTED_ENUM(Kind, program, read_file, write_file, list, remove, rename,
                             read_folder, write_folder, scan, evaluate)

  Strings arguments;
  Strings environment;  // NAME=VALUE
  std::string folder;
  Kind kind = Kind::program;
  bool own_session = false;  // else it is a job in init's session, as in a shell
  std::vector<int> ignored_signals = {};
};
BOOST_DESCRIBE_STRUCT(Command, (),
                      (arguments, environment, folder, kind, own_session, ignored_signals))

}  // namespace keymoat::inline sandbox
