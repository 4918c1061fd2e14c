#include "sandbox/workspace/late_covers.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "base/process.h"
#include "sandbox/os/mount_calls.h"
#include "sandbox/os/tree.h"
#include "sandbox/os/users.h"

namespace keymoat::inline sandbox {
namespace {

constexpr unsigned late_cover_flags = MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_RDONLY;

Fd open_of_process(const Fd& proc, const std::string& name, int flags) {
  return Fd(::openat(proc.get(), name.c_str(), flags | O_CLOEXEC));
}

// Makes the folders above it too. No link is followed, since a sandbox may have chosen the paths.
bool make_entry(const Fd& top, const std::string& path, const FileCopy& content) {
  const std::vector<std::string_view> names = split(path, '/');
  Fd folder = duplicate(top.get());
  for (size_t i = 0; folder && i + 1 < names.size(); ++i) {
    ::mkdirat(folder.get(), std::string(names[i]).c_str(), 0555);
    folder = open_beneath(folder, std::string(names[i]), O_PATH | O_DIRECTORY);
  }
  const std::string name(names.back());
  if (S_ISDIR(content.mode)) return ::mkdirat(folder.get(), name.c_str(), content.mode & 0555) == 0;
  if (S_ISLNK(content.mode))
    return ::symlinkat(content.text.c_str(), folder.get(), name.c_str()) == 0;
  const Fd file =
      open_beneath(folder, name, O_WRONLY | O_CREAT, content.mode & S_IXUSR ? 0555 : 0444);
  return file && write_all(file.get(), content.text);
}

mode_t mode_of(const msg::Cover& cover) {
  return cover.kind == LateCover::link            ? S_IFLNK
         : cover.kind == LateCover::folder        ? S_IFDIR | 0555
         : cover.kind == LateCover::locked_folder ? S_IFDIR
                                                  : S_IFREG | (cover.content.mode & S_IXUSR);
}

// In a mount namespace of its own, since a part of a mount can be cloned only while it is attached.
Fd make_cover(const msg::Cover& cover) {
  check(::unshare(CLONE_NEWNS), "make room for a cover");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make room for a cover");
  const Fd space = new_file_system("tmpfs", {{"mode", "755"}}, 0);
  attach(space, open_without_links("/dev"), "a cover");
  ::umask(0);
  if (!make_entry(space, "cover", {"", cover.content.text, mode_of(cover)}))
    check(-1, "make a cover");
  // One that cannot be made, as in a cover that is no folder, only leaves more hidden.
  for (const FileCopy& file : cover.files)
    make_entry(space, "cover/" + path_below(file.path, cover.content.path), file);
  return clone_tree(open_beneath(space, "cover", O_PATH | O_NOFOLLOW), late_cover_flags, "a cover");
}

// A view of the sandbox's files: its own, or one that gVisor or a nested sandbox has made of it.
struct MountView {
  Fd mount_namespace;
  Fd root = {};  // if it is not the namespace's
};

void cover_in(const MountView& view, const msg::Cover& request) {
  const std::string& path = request.content.path;
  Fd cover = request.kind == LateCover::read_only ? Fd() : make_cover(request);
  check(::setns(view.mount_namespace.get(), CLONE_NEWNS), "enter the sandbox");
  const Fd root = view.root ? duplicate(view.root.get()) : open_without_links("/");
  Fd place = open_below(root, guest_root + path, O_PATH | O_NOFOLLOW);
  if (!place) place = open_below(root, path, O_PATH | O_NOFOLLOW);
  if (!place || (cover && is_folder(cover) != is_folder(place))) return;
  try {
    if (!cover) cover = clone_tree(place, late_cover_flags, path);
    attach(cover, place, path);
  } catch (const Failure&) {
    // If the host has replaced the file once more, the guard will hear of that and ask again.
    if (errno != ENOENT) throw;
  }
}

}  // namespace

bool CoverClient::cover(const msg::Cover& request) {
  tell(launcher_, request);
  // Without its launcher, the sandbox has ended.
  return unpack<bool>(launcher_.receive()).value_or(true);
}

WriteCounts CoverClient::write_counts() {
  tell(launcher_, msg::ReadWriteCounts{});
  return unpack<WriteCounts>(launcher_.receive()).value_or(WriteCounts());
}

CoverServer::CoverServer(Fd guard, pid_t init, const WriteCounter& writes)
    : guard_(std::move(guard)), writes_(writes) {
  const Fd process = open_folder("/proc/" + std::to_string(init));
  user_namespace_ = open_of_process(process, "ns/user", O_RDONLY);
  mount_namespace_ = open_of_process(process, "ns/mnt", O_RDONLY);
}

bool CoverServer::answer_next(const Fd& proc) {
  const std::optional<Envelope> request = guard_.receive();
  if (const auto cover = unpack<msg::Cover>(request))
    return tell(guard_, cover_everywhere(*cover, proc));
  return holds<msg::ReadWriteCounts>(request) && tell(guard_, writes_.read(proc));
}

bool CoverServer::cover_everywhere(const msg::Cover& request, const Fd& proc) const {
  std::vector<MountView> views;
  views.push_back({duplicate(mount_namespace_.get())});
  for (const std::string& pid : processes_in(proc)) {
    MountView view{open_of_process(proc, pid + "/ns/mnt", O_RDONLY)};
    const auto is_same = [&](const MountView& known) {
      return is_same_file(known.mount_namespace.get(), view.mount_namespace.get());
    };
    if (!view.mount_namespace || std::ranges::any_of(views, is_same)) continue;
    view.root = open_of_process(proc, pid + "/root", O_PATH);
    if (view.root) views.push_back(std::move(view));
  }
  return std::ranges::all_of(views, [&](const MountView& view) {
    // There is no way back out of a namespace.
    const pid_t child = ::fork();
    if (child != 0) return child > 0 && wait_for(child) == 0;
    try {
      if (!Users::for_this_process().shifted)
        check(::setns(user_namespace_.get(), CLONE_NEWUSER), "enter the sandbox");
      cover_in(view, request);
    } catch (const std::exception&) {
      ::_exit(1);
    }
    ::_exit(0);
  });
}

}  // namespace keymoat::inline sandbox
