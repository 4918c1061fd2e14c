#include "sandbox/os/mount_calls.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sandbox/os/tree.h"
#include "sandbox/os/users.h"

namespace keymoat::inline sandbox {
namespace {

long check_mount(long result, const std::string& name) {
  if (result >= 0) return result;
  const int code = errno;
  const std::string message = with_errno("cannot mount " + name);
  if (code == ENOSYS) throw Failure(message + "; keymoat needs Linux 5.12 or later");
  throw Failure(message + (code == EPERM || code == EACCES ? user_namespace_advice() : ""));
}

}  // namespace

Fd open_resolving(int folder, const std::string& path, uint64_t flags, mode_t mode,
                  uint64_t resolve) {
  const open_how how{flags | O_CLOEXEC, mode, resolve};
  for (int tries = 0;; ++tries) {
    Fd opened(::syscall(SYS_openat2, folder, path.c_str(), &how, sizeof how));
    if (opened || errno != EAGAIN || tries == 100) return opened;
    // A rename anywhere on the machine can make the kernel ask for another try.
    if (!(flags & O_NONBLOCK)) continue;
    // O_NONBLOCK is there against named pipes, but it also fails on a file that another program has
    // a lease on, as a file server may. An open without it waits until the lease is given up.
    const Fd leased = open_resolving(folder, path, O_PATH | (flags & O_NOFOLLOW), 0, resolve);
    if (!S_ISREG(status_of(leased.get()).st_mode) || (flags & O_EXCL)) continue;
    const auto waiting = static_cast<int>(flags & ~(O_NONBLOCK | O_NOFOLLOW | O_CREAT));
    return Fd(::open(path_to(leased).c_str(), waiting | O_CLOEXEC));
  }
}

Fd new_file_system(const std::string& type, const std::map<std::string, std::string>& options,
                   unsigned attributes) {
  const Fd context(check_mount(::fsopen(type.c_str(), FSOPEN_CLOEXEC), type));
  for (const auto& [name, value] : options) {
    check_mount(
        value.empty()
            ? ::fsconfig(context.get(), FSCONFIG_SET_FLAG, name.c_str(), nullptr, 0)
            : ::fsconfig(context.get(), FSCONFIG_SET_STRING, name.c_str(), value.c_str(), 0),
        type + " with " + name);
  }
  check_mount(::fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), type);
  return Fd(check_mount(::fsmount(context.get(), FSMOUNT_CLOEXEC, attributes), type));
}

Fd clone_tree(const Fd& place, unsigned attributes, const std::string& name) {
  constexpr unsigned whole = AT_EMPTY_PATH | AT_RECURSIVE;
  Fd tree(
      check_mount(::open_tree(place.get(), "", whole | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), name));
  // Private, or what is mounted on top would spread to the host's copy.
  mount_attr settings{.attr_set = attributes, .propagation = MS_PRIVATE};
  check_mount(::mount_setattr(tree.get(), "", whole, &settings, sizeof settings), name);
  return tree;
}

void attach(const Fd& tree, const Fd& place, const std::string& name) {
  check_mount(::move_mount(tree.get(), "", place.get(), "",
                           MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH),
              name);
}

Fd open_below(const Fd& root, const std::string& path, uint64_t flags, mode_t mode) {
  return open_resolving(root.get(), path, flags, mode, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
}

Fd open_without_links(const std::string& path) {
  Fd place = open_resolving(AT_FDCWD, path, O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS);
  check_mount(place.get(), path);
  return place;
}

}  // namespace keymoat::inline sandbox
