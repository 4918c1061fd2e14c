#include "sandbox/inside/root.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <map>

#include "base/folders.h"
#include "sandbox/inside/cache_overlay.h"
#include "sandbox/inside/carried.h"
#include "sandbox/os/mount_calls.h"
#include "sandbox/os/tree.h"
#include "sandbox/spec/backend.h"

namespace keymoat::inline sandbox {
namespace {

using Kind = Mount::Kind;

constexpr unsigned plain = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
constexpr unsigned read_only = plain | MOUNT_ATTR_RDONLY;

unsigned attributes_for(Kind kind) {
  if (kind == Kind::device) return MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC | MOUNT_ATTR_RDONLY;
  return kind == Kind::write || kind == Kind::layers ? plain : read_only;
}

class RootBuilder {
 public:
  RootBuilder(uint64_t scratch_size, unsigned root_attributes)
      : root_(new_file_system("tmpfs", {{"mode", "755"}}, root_attributes)),
        scratch_(new_file_system("tmpfs",
                                 {{"mode", "700"},
                                  {"size", std::to_string(scratch_size)},
                                  {"nr_inodes", std::to_string(scratch_size / 2048 + 1024)}},
                                 plain)) {
    // Parts of a mount can be cloned only while it is attached. This place is left behind with
    // the old root.
    attach(scratch_, Fd(check(::open("/dev", O_PATH | O_CLOEXEC), "open /dev")), "scratch space");
    check(::mkdirat(scratch_.get(), "root", 0700), "make the new root");
    attach(root_, open_below(scratch_, "root", O_PATH), "the new root");
  }

  void add(const Mount& mount, const Fd& tree) {
    switch (mount.kind) {
      case Kind::system:
      case Kind::read:
      case Kind::write:
      case Kind::device: return place(tree, mount.target);
      case Kind::layers: return set_aside(tree, layers_ = scratch_name(""));
      case Kind::overlay: return place(overlay_on(tree), mount.target);
      case Kind::volume: return place(volume(mount), mount.target);
      case Kind::cache: return add_cache(mount, tree);
      case Kind::scratch: return place(scratch_folder(mount.name), mount.target);
      case Kind::holder: return place(folder_to_seal(), mount.target);
      case Kind::copy:
        return place(scratch_file(mount.source, mount.is_executable ? 0755 : 0644, mount.name),
                     mount.target);
      case Kind::redirect: return place(scratch_link(mount.source, mount.name), mount.target);
      case Kind::hide: return hide(mount);
      case Kind::file: return write_file(mount);
      case Kind::link: return link(mount);
      case Kind::guest_init: return write_program(mount.target, guest_init_program());
      case Kind::proc:
        return place(new_file_system("proc", {}, plain | MOUNT_ATTR_NOEXEC), mount.target);
      case Kind::terminals:
        return place(
            new_file_system("devpts", {{"ptmxmode", "666"}, {"mode", "620"}, {"max", "256"}},
                            MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC),
            mount.target);
    }
  }

  Fd enter() {
    mount_attr frozen{.attr_set = MOUNT_ATTR_RDONLY};
    to_seal_.push_back(duplicate(root_.get()));
    for (const Fd& tree : to_seal_) {
      check(::mount_setattr(tree.get(), "", AT_EMPTY_PATH, &frozen, sizeof frozen),
            "make a folder read-only");
    }
    check(::fchdir(root_.get()), "enter the new root");
    check(::syscall(SYS_pivot_root, ".", "."), "switch to the new root");
    check(::umount2(".", MNT_DETACH), "detach the host's root");
    check(::chdir("/"), "enter the new root");
    return std::move(scratch_);
  }

 private:
  // What is at `target` now, without following a last link.
  Fd existing(const std::string& target) const {
    Fd found = open_below(root_, target, O_PATH | O_NOFOLLOW);
    if (!found && errno != ENOENT) check(-1, "reach " + target + " in the sandbox");
    return found;
  }

  Fd folder(const std::string& path) const {
    if (Fd found = open_below(root_, path, O_PATH | O_DIRECTORY)) return found;
    if (errno == ELOOP)
      throw Failure(path + " is a link in the kept home, where a folder must be; remove it");
    if (errno == ENOTDIR)
      throw Failure(path + " is not a folder in the sandbox, where one must be; remove it");
    // Another run with the same kept home may be making it too.
    const Fd parent = folder(parent_path(path));
    if (::mkdirat(parent.get(), std::string(file_name(path)).c_str(), 0755) != 0 && errno != EEXIST)
      check(-1, "make the folder " + path + " in the sandbox");
    return existing(path);
  }

  Fd create(const std::string& path, mode_t mode = 0600) const {
    return open_below(folder(parent_path(path)), std::string(file_name(path)),
                      O_WRONLY | O_CREAT | O_EXCL, mode);
  }

  void place(const Fd& tree, const std::string& target) const {
    if (is_folder(tree)) return attach(tree, folder(target), target);
    Fd file = existing(target);
    if (!file) file = create(target);
    check(file.get(), "make the file " + target + " in the sandbox");
    attach(tree, file, target);
  }

  void link(const Mount& mount) const {
    // It is there already in a kept home, or behind another link.
    if (open_below(root_, mount.target, O_PATH | O_NOFOLLOW) || errno == ELOOP) return;
    check(::symlinkat(mount.source.c_str(), folder(parent_path(mount.target)).get(),
                      std::string(file_name(mount.target)).c_str()),
          "make the link " + mount.target);
  }

  void set_aside(const Fd& tree, const std::string& name) const {
    check(::mkdirat(scratch_.get(), name.c_str(), 0700), "make room for the overlay");
    attach(tree, open_below(scratch_, name, O_PATH), "the overlay's " + name);
  }

  Fd overlay_on(const Fd& lower) const {
    set_aside(lower, "lower");
    check(::fchdir(scratch_.get()), "enter scratch space");
    return new_file_system("overlay",
                           {{"lowerdir", "lower"},
                            {"upperdir", layers_ + "/upper"},
                            {"workdir", layers_ + "/work"},
                            {"userxattr", ""}},
                           plain);
  }

  // An option may have only 255 bytes, so each lower folder gets a link with a short name.
  Fd volume(const Mount& mount) {
    const std::string upper = layers_ + "/" + mount.source;
    if (mount.lower.empty()) return clone_tree(open_below(scratch_, upper, O_PATH), plain, upper);
    Strings names;
    for (const std::string& folder : mount.lower) {
      check(::symlinkat((layers_ + "/" + folder).c_str(), scratch_.get(),
                        names.emplace_back(scratch_name("")).c_str()),
            "write to scratch space");
    }
    check(::fchdir(scratch_.get()), "enter scratch space");
    return new_file_system("overlay",
                           {{"lowerdir", join(names, ":")},
                            {"upperdir", upper},
                            {"workdir", layers_ + "/" + mount.work},
                            {"userxattr", ""}},
                           plain);
  }

  void add_cache(const Mount& mount, const Fd& tree) {
    const std::string name = scratch_name("");
    check(::mkdirat(scratch_.get(), name.c_str(), 0700), "make scratch space");
    // A link in a kept home leads to a place that the sandbox chose for its cache.
    if (!open_below(root_, mount.target, O_PATH | O_DIRECTORY) && errno != ENOENT) return;
    const Fd place = folder(mount.target);
    const Fd overlay = cache_overlay(mount, tree, place, folder(parent_path(mount.target)),
                                     open_below(scratch_, name, O_PATH));
    if (overlay) attach(overlay, place, mount.target);
  }

  std::string scratch_name(const std::string& wanted) {
    return wanted.empty() ? std::to_string(++scratch_entries_) : wanted;
  }

  Fd scratch_folder(const std::string& wanted, mode_t mode = 0755) {
    const std::string name = scratch_name(wanted);
    check(::mkdirat(scratch_.get(), name.c_str(), mode), "make scratch space");
    return clone_tree(open_below(scratch_, name, O_PATH), plain, "scratch space");
  }

  // It can be written until all that goes below it is there.
  Fd folder_to_seal(mode_t mode = 0755) {
    return duplicate(to_seal_.emplace_back(scratch_folder("", mode)).get());
  }

  Fd scratch_file(std::string_view text, mode_t mode, const std::string& wanted = "") {
    const Fd file = open_below(scratch_, scratch_name(wanted), O_WRONLY | O_CREAT | O_EXCL, mode);
    if (!file || !write_all(file.get(), text)) check(-1, "write to scratch space");
    return clone_tree(file, mode & S_IWUSR ? plain : read_only, "scratch space");
  }

  Fd scratch_link(const std::string& target, const std::string& wanted) {
    const std::string name = scratch_name(wanted);
    check(::symlinkat(target.c_str(), scratch_.get(), name.c_str()), "write to scratch space");
    return clone_tree(open_below(scratch_, name, O_PATH | O_NOFOLLOW), read_only, "scratch space");
  }

  Fd scratch_pipe() {
    const std::string name = scratch_name("");
    check(::mkfifoat(scratch_.get(), name.c_str(), 0600), "write to scratch space");
    return clone_tree(open_below(scratch_, name, O_PATH), plain, "scratch space");
  }

  // Only a folder of the host's may get git's versions of its files.
  void hide(const Mount& mount) try {
    const Fd found = existing(mount.target);
    if (!found) throw Failure("cannot hide " + mount.target + ", which has just gone");
    if (is_folder(found) && !mount.source.empty())
      return attach(folder_to_seal(mount.is_locked ? 0 : 0755), found, mount.target);
    // An earlier run may have left it there, and the same program will want to use it again.
    if (mount.is_kept && S_ISFIFO(status_of(found.get()).st_mode))
      return attach(scratch_pipe(), found, mount.target);
    attach(empty_like(found), found, mount.target);
  } catch (const Failure&) {
    const bool is_out_of_reach = !open_below(root_, mount.target, O_PATH | O_NOFOLLOW) &&
                                 (errno == ENOENT || errno == EACCES);
    if (!mount.is_optional || !is_out_of_reach) throw;
  }

  Fd empty_like(const Fd& place) {
    if (!empty_file_) {
      empty_file_ = open_below(scratch_, "empty-file", O_RDONLY | O_CREAT, 0444);
      check(::mkdirat(scratch_.get(), "empty-folder", 0755), "make scratch space");
      empty_folder_ = open_below(scratch_, "empty-folder", O_PATH);
    }
    return clone_tree(is_folder(place) ? empty_folder_ : empty_file_, read_only, "scratch space");
  }

  void write_file(const Mount& mount) {
    if (const Fd found = existing(mount.target))
      return attach(scratch_file(mount.source, mount.is_executable ? 0555 : 0444), found,
                    mount.target);
    const Fd file = create(mount.target, mount.is_executable ? 0700 : 0600);
    if (!file || !write_all(file.get(), mount.source)) check(-1, "write " + mount.target);
  }

  void write_program(const std::string& target, std::string_view bytes) const {
    const Fd file = create(target);
    if (!file || !write_all(file.get(), bytes) || ::fchmod(file.get(), 0755) != 0)
      check(-1, "write " + target);
  }

  Fd root_;
  Fd scratch_;
  unsigned scratch_entries_ = 0;
  std::string layers_;  // the last ones, in scratch space
  std::vector<Fd> to_seal_;
  Fd empty_file_;
  Fd empty_folder_;
};

// The user namespaces that serve as id maps, by owner and group.
using OwnershipMaps = std::map<std::pair<uid_t, gid_t>, Fd>;

// Makes the files of the tree's owner the sandbox user's own.
void shift_owner(const Fd& tree, const Mount& mount, const Users& users, OwnershipMaps& maps) {
  struct stat status {};
  check(::fstat(tree.get(), &status), "examine " + mount.source);
  Fd& map = maps[{status.st_uid, status.st_gid}];
  if (!map) map = users.ownership_map(status.st_uid, status.st_gid);
  mount_attr shift{.attr_set = MOUNT_ATTR_IDMAP, .userns_fd = static_cast<uint64_t>(map.get())};
  if (::mount_setattr(tree.get(), "", AT_EMPTY_PATH | AT_RECURSIVE, &shift, sizeof shift) == 0) {
    return;
  }
  // Without the shift the sandbox merely sees less, which will do for reading.
  if (mount.kind == Kind::read || mount.kind == Kind::cache) return;
  throw Failure(with_errno("cannot make an id-mapped mount of " + mount.source) +
                "; root needs one there, so run keymoat as an ordinary user or use a folder on "
                "ext4, XFS or Btrfs");
}

}  // namespace

HostTrees open_host_trees(const std::vector<Mount>& mounts, const Users& users) {
  HostTrees trees;
  OwnershipMaps maps;
  for (const Mount& mount : mounts) {
    Fd& tree = trees.emplace_back();
    if (!mount.is_from_host()) continue;
    tree = clone_tree(open_without_links(mount.source), attributes_for(mount.kind), mount.source);
    if (users.shifted && mount.kind != Kind::system && mount.kind != Kind::device) {
      shift_owner(tree, mount, users, maps);
    }
  }
  return trees;
}

Fd enter_new_root(const SandboxSpec& spec, HostTrees trees) {
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make mounts private");
  const mode_t mask = ::umask(022);
  // A runtime that mounts will remount the root without these flags. The root is read-only, and
  // holds only what we made.
  RootBuilder builder(spec.scratch_size, backend_for(spec).filter.mounts ? 0 : plain);
  for (size_t i = 0; i < spec.mounts.size(); ++i) builder.add(spec.mounts[i], trees.at(i));
  ::umask(mask);
  return builder.enter();
}

}  // namespace keymoat::inline sandbox
