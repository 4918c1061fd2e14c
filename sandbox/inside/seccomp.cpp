#include "sandbox/inside/seccomp.h"

#include <fcntl.h>
#include <sched.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#ifdef __x86_64__
#include <asm/prctl.h>
#endif

#include <cstdlib>
#include <optional>

#include "base/owned.h"
#include "base/text.h"
#include "hardening/seccomp_filter.h"

namespace keymoat::inline sandbox {
namespace {

constexpr uint32_t tell_monitor = SCMP_ACT_NOTIFY;
// For calls that programs try first and can do without; ENOSYS makes them fall back quietly.
constexpr uint32_t absent = SCMP_ACT_ERRNO(ENOSYS);

constexpr const char* forbidden[] = {
    // mounts and namespaces
    "open_tree", "move_mount", "fsopen", "fsconfig", "fsmount", "fspick", "mount_setattr",
    "open_by_handle_at",
    // code and probes in the kernel
    "bpf", "perf_event_open", "userfaultfd", "init_module", "finit_module", "delete_module",
    "kexec_load", "kexec_file_load", "fanotify_init", "lookup_dcookie", "uselib", "modify_ldt",
    // what the whole machine shares
    "keyctl", "add_key", "request_key", "syslog", "acct", "quotactl", "quotactl_fd", "reboot",
    "swapon", "swapoff", "settimeofday", "clock_settime", "iopl", "ioperm", "vhangup"};

// A filter cannot see clone3's flags, nor what is done through a ring.
constexpr const char* unfilterable[] = {"clone3", "io_uring_setup", "io_uring_enter",
                                        "io_uring_register"};

// Calls from this number on are newer than these lists. It is the same on every architecture.
constexpr int first_unreviewed = 451;
constexpr int last_unreviewed = 511;
// map_shadow_stack, the futex family and mseal.
constexpr int harmless_newer[] = {453, 454, 455, 456, 462};

// A signal that is handled while a call waits for the monitor fails that call with EINTR, so the
// monitor never hears of exec itself. It hears of the call by which a C or Go runtime sets up its
// first thread, which comes once, before the program's own code and before any signal handler.
#ifdef __x86_64__
constexpr int program_start_call = SCMP_SYS(arch_prctl);
void report_program_starts(SeccompFilter& filter) {
  filter.add(tell_monitor, program_start_call, {{0, SCMP_CMP_EQ, ARCH_SET_FS}});
}
#else
constexpr int program_start_call = SCMP_SYS(set_tid_address);
void report_program_starts(SeccompFilter& filter) { filter.add(tell_monitor, program_start_call); }
#endif

// Other families are old or exotic code, or like vsock not confined by the network namespace.
void forbid_socket_families(SeccompFilter& filter) {
  for (const char* call : {"socket", "socketpair"}) {
    filter.add(tell_monitor, call, {{0, SCMP_CMP_GT, AF_NETLINK}});
    for (uint64_t family = AF_INET + 1; family < AF_NETLINK; ++family) {
      if (family != AF_INET6) filter.add(tell_monitor, call, {{0, SCMP_CMP_EQ, family}});
    }
  }
}

void forbid_setuid_modes(SeccompFilter& filter) {
  static constexpr std::pair<const char*, unsigned> mode_arguments[] = {
      {"chmod", 1}, {"fchmod", 1}, {"fchmodat", 2}, {"creat", 1}, {"mknod", 1}, {"mknodat", 2}};
  for (const uint64_t bit : {S_ISUID, S_ISGID}) {
    for (const auto& [call, mode] : mode_arguments)
      filter.add(tell_monitor, call, {has_bits(mode, bit)});
    // The mode counts only when a file is made; otherwise it may be left-over bits.
    for (const uint64_t creates : {O_CREAT, O_TMPFILE & ~O_DIRECTORY}) {
      filter.add(tell_monitor, "open", {has_bits(1, creates), has_bits(2, bit)});
      filter.add(tell_monitor, "openat", {has_bits(2, creates), has_bits(3, bit)});
    }
  }
  filter.add(absent, "openat2");  // its mode is behind a pointer
}

std::string compile(FilterOptions options) {
  SeccompFilter filter(SCMP_ACT_ALLOW, tell_monitor);
  if (options.report_execs) report_program_starts(filter);
  for (const char* call : {"mount", "umount2", "pivot_root", "setns"}) {
    if (!options.mounts) filter.add(tell_monitor, call);
  }
  // In a nested user namespace these could give a file of root's a capability.
  for (const char* call : {"setxattr", "lsetxattr", "fsetxattr"}) {
    if (options.user_namespaces && options.forbid_setuid_files)
      filter.add(SCMP_ACT_ERRNO(ENOTSUP), call);
  }
  for (const char* call : forbidden) filter.add(tell_monitor, call);
  for (const char* call : unfilterable) filter.add(absent, call);
  for (int number = first_unreviewed; number <= last_unreviewed; ++number) {
    if (!listed(harmless_newer, number)) filter.add(absent, number);
  }
  for (const uint64_t types_keys : {TIOCSTI, TIOCLINUX}) {
    filter.add(tell_monitor, "ioctl", {{1, SCMP_CMP_MASKED_EQ, UINT32_MAX, types_keys}});
  }
  // A lease on a file would hold up each program of the host's that opens it, the guard included.
  // This is the error of a file system that has no leases.
  constexpr int set_delegation = 1040;
  for (const uint64_t command : {F_SETLEASE, set_delegation})
    filter.add(SCMP_ACT_ERRNO(EINVAL), "fcntl", {{1, SCMP_CMP_MASKED_EQ, UINT32_MAX, command}});
  // Init is the same user, and lowering its limits would cripple it.
  filter.add(tell_monitor, "prlimit64",
             {{0, SCMP_CMP_MASKED_EQ, UINT32_MAX, 1}, {2, SCMP_CMP_NE, 0}});
  forbid_socket_families(filter);
  if (!options.user_namespaces) {
    for (const char* call : {"clone", "unshare"})
      filter.add(tell_monitor, call, {has_bits(0, CLONE_NEWUSER)});
  }
  if (options.forbid_setuid_files) forbid_setuid_modes(filter);
  return filter.compile();
}

const std::string& code_for(FilterOptions options) {
  static std::optional<FilterOptions> last;
  static std::string code;
  if (last != options) {
    code = compile(options);
    last = options;
  }
  return code;
}

}  // namespace

void prepare_seccomp_filter(FilterOptions options) { code_for(options); }

Fd install_seccomp_filter(FilterOptions options) {
  return SeccompFilter::load_with_listener(code_for(options));
}

bool is_program_start(uint32_t architecture, int number) {
  return architecture == seccomp_arch_native() && number == program_start_call;
}

std::string system_call_name(uint32_t architecture, int number) {
  const Owned<char, std::free> name(seccomp_syscall_resolve_num_arch(architecture, number));
  return (name ? name.get() : "call " + std::to_string(number)) +
         (architecture == seccomp_arch_native() ? "" : " of another architecture");
}

}  // namespace keymoat::inline sandbox
