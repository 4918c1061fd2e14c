#include "sandbox/changes.h"

#include <fcntl.h>

#include <sys/sendfile.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <linux/openat2.h>
#include <array>
#include <climits>
#include <set>

#include "base/encoding.h"
#include "base/folders.h"
#include "base/stamp.h"
#include "base/units.h"
#include "sandbox/mount_calls.h"
#include "sandbox/tree.h"

namespace keymoat {
namespace {

struct stat status_beneath(const Fd& root, const std::string& path) {
  struct stat status {};
  ::fstat(open_beneath(root, path, O_PATH | O_NOFOLLOW).get(), &status);
  return status;
}

std::string link_beneath(const Fd& root, const std::string& path) {
  std::array<char, PATH_MAX> target;
  const Fd link = open_beneath(root, path, O_PATH | O_NOFOLLOW);
  const ssize_t size = ::readlinkat(link.get(), "", target.data(), target.size());
  return {target.data(), static_cast<size_t>(std::max<ssize_t>(size, 0))};
}

// overlayfs marks a folder that was deleted and made again.
bool is_opaque(const Fd& root, const std::string& path) {
  char mark = 0;
  const Fd folder = open_beneath(root, path, O_RDONLY | O_DIRECTORY);
  return ::fgetxattr(folder.get(), "user.overlay.opaque", &mark, 1) == 1 && mark == 'y';
}

Fd open_content(const Fd& root, const std::string& path) {
  const mode_t mode = status_beneath(root, path).st_mode;
  if (S_ISREG(mode))
    return Fd(check(open_beneath(root, path, O_RDONLY | O_NONBLOCK).release(), "read " + path));
  return file_in_memory(S_ISLNK(mode) ? "a link to " + link_beneath(root, path) + "\n" : "");
}

bool same_content(const Fd& one, const Fd& other) {
  std::array<char, 32 * kib> a;
  std::array<char, 32 * kib> b;
  for (;;) {
    const ssize_t size = ::read(one.get(), a.data(), a.size());
    if (size != ::read(other.get(), b.data(), b.size()) || size < 0) return false;
    if (size == 0 || !std::equal(a.begin(), a.begin() + size, b.begin())) return size == 0;
  }
}

// Holes stay holes, so a file takes no more room than it did inside.
bool copy_content(const Fd& from, const Fd& to) {
  for (off_t at = 0; (at = ::lseek(from.get(), at, SEEK_DATA)) >= 0;) {
    const off_t hole = ::lseek(from.get(), at, SEEK_HOLE);
    if (::lseek(to.get(), at, SEEK_SET) < 0 ||
        ::sendfile(to.get(), from.get(), &at, hole - at) <= 0)
      return false;
  }
  return errno == ENXIO && ::ftruncate(to.get(), ::lseek(from.get(), 0, SEEK_END)) == 0 &&
         ::fsync(to.get()) == 0;
}

// Its path had no link in it when the run began.
Fd open_workspace(const std::string& path) {
  Fd folder = open_resolving(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
  check(folder.get(), "open the workspace " + path);
  return folder;
}

}  // namespace

Changes::Changes(const ChangeStore& store, Strings overwrite)
    : overwrite_(std::move(overwrite)),
      host_(open_workspace(store.workspace())),
      upper_(open_folder(store.upper())),
      base_(store.base()) {
  read_upper();
  list_deletions();
  list_writes();
  hold_back_git_folders();
}

// Half of a repository's changes could lose branches, as when refs were packed.
void Changes::hold_back_git_folders() {
  const auto git_folder_of = [](const Change& change) {
    const size_t at = ("/" + change.path).find("/.git/");
    return at == std::string::npos ? "" : change.path.substr(0, at + 4);
  };
  std::set<std::string> troubled;
  for (const Change& change : list_) {
    if (change.conflicts) troubled.insert(git_folder_of(change));
  }
  troubled.erase("");
  for (Change& change : list_) change.is_held_back = troubled.contains(git_folder_of(change));
}

void Changes::read_upper() {
  const bool whole = walk_tree(upper_, [&](const TreeEntry& entry) {
    unlock_for_owner(entry);
    const mode_t mode = entry.status().st_mode;
    if (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) written_[entry.path] = mode;
    // Anything but a plain folder stands in for what was there. A deletion is a device node.
    if (!entry.is_folder || is_opaque(upper_, entry.path)) removed_.push_back(entry.path);
    return true;
  });
  if (!whole)
    throw Failure("the changes hold a path longer than 4 KiB; they can only be discarded");
}

void Changes::list_deletions() {
  std::set<std::string, std::greater<>> gone;  // a folder after what it holds
  for (const std::string& root : removed_) {
    if (base_.contains(root)) gone.insert(root);
    for (auto below = base_.lower_bound(root + "/");
         below != base_.end() && is_within(below->first, root); ++below) {
      gone.insert(below->first);
    }
  }
  for (const std::string& path : gone) {
    const bool was_folder = base_.at(path) == "folder";
    const auto now = written_.find(path);
    const mode_t on_host = status_beneath(host_, path).st_mode;
    const bool replaced = now != written_.end() && (S_ISDIR(now->second) == was_folder ||
                                                    S_ISDIR(now->second) == S_ISDIR(on_host));
    if (on_host && !replaced)
      list_.push_back({Change::Kind::deleted, path, was_folder, changed_on_host(path)});
  }
}

void Changes::list_writes() {
  for (const auto& [path, mode] : written_) {
    if (is_same_on_host(path)) continue;
    const auto before = base_.find(path);
    const bool existed = before != base_.end() && (before->second == "folder") == S_ISDIR(mode);
    list_.push_back({existed ? Change::Kind::modified : Change::Kind::added, path, S_ISDIR(mode),
                     changed_on_host(path)});
  }
}

bool Changes::changed_on_host(const std::string& path) const {
  if (listed(overwrite_, path)) return false;
  const auto before = base_.find(path);
  return stamp_of(status_beneath(host_, path)) != (before == base_.end() ? "" : before->second);
}

bool Changes::is_same_on_host(const std::string& path) const {
  const mode_t ours = written_.at(path);
  const mode_t theirs = status_beneath(host_, path).st_mode;
  if ((ours & S_IFMT) != (theirs & S_IFMT) || S_ISDIR(ours))
    return S_ISDIR(ours) && S_ISDIR(theirs);
  return (ours & 0777) == (theirs & 0777) &&
         same_content(open_content(host_, path), open_content(upper_, path));
}

Fd Changes::open_old(const Change& change) const {
  return open_content(host_, change.kind == Change::Kind::added ? "." : change.path);
}

Fd Changes::open_new(const Change& change) const {
  return open_content(upper_, change.kind == Change::Kind::deleted ? "." : change.path);
}

Status Changes::apply(const Change& change) const {
  // Asked again, since applying can take a while. What it replaces may have just been deleted.
  const bool is_there = status_beneath(host_, change.path).st_mode != 0;
  if (change.conflicts || (is_there && changed_on_host(change.path)))
    return Error{"it also changed on the host"};
  const Fd folder = open_beneath(host_, parent_path(change.path), O_RDONLY | O_DIRECTORY);
  if (!folder) return Error{with_errno("its folder is not there on the host")};
  const std::string name(file_name(change.path));
  if (change.kind == Change::Kind::deleted) {
    if (::unlinkat(folder.get(), name.c_str(), change.is_folder ? AT_REMOVEDIR : 0) == 0)
      return Ok{};
    return Error{with_errno("it cannot be removed")};
  }
  // Made under another name first, so that a failure leaves the old file whole.
  const std::string draft = ".keymoat-" + to_hex(random_bytes(6));
  Status written = write_beside(change, folder, draft);
  if (written && ::renameat(folder.get(), draft.c_str(), folder.get(), name.c_str()) != 0) {
    written = Error{with_errno("it cannot be replaced")};
  }
  if (!written) ::unlinkat(folder.get(), draft.c_str(), change.is_folder ? AT_REMOVEDIR : 0);
  return written;
}

Status Changes::write_beside(const Change& change, const Fd& folder,
                             const std::string& name) const {
  const mode_t mode = written_.at(change.path);
  bool made = false;
  if (S_ISDIR(mode)) {
    made = ::mkdirat(folder.get(), name.c_str(), (mode & 0777) | 0700) == 0;
  } else if (S_ISLNK(mode)) {
    made = ::symlinkat(link_beneath(upper_, change.path).c_str(), folder.get(), name.c_str()) == 0;
  } else {
    const Fd file = open_beneath(folder, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    made = file && copy_content(open_new(change), file) && ::fchmod(file.get(), mode & 0777) == 0;
  }
  if (made && ::geteuid() == 0) {
    const struct stat owner = status_beneath(folder, ".");
    made = ::fchownat(folder.get(), name.c_str(), owner.st_uid, owner.st_gid,
                      AT_SYMLINK_NOFOLLOW) == 0;
  }
  if (!made) return Error{with_errno("it cannot be written")};
  return Ok{};
}

}  // namespace keymoat
