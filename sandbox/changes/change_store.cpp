#include "sandbox/changes/change_store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <filesystem>

#include "base/folders.h"
#include "base/stamp.h"
#include "sandbox/os/tree.h"

namespace keymoat::inline sandbox {

bool is_opaque_folder(const Fd& folder) {
  char mark = 0;
  return ::fgetxattr(folder.get(), "user.overlay.opaque", &mark, 1) == 1 && mark == 'y';
}

std::string ChangeStore::all_stores() { return state_folder() + "/changes"; }

ChangeStore::ChangeStore(const std::string& run)
    : folder_(all_stores() + "/" + run), lock_(open_folder(folder_)) {
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0)
    throw Failure("the run " + run + " has not ended");
}

ChangeStore ChangeStore::create(const std::string& run, const std::string& workspace) {
  make_folders(all_stores() + "/" + run + "/layers/work");
  ChangeStore store(run);
  const Fd root = open_folder(workspace);
  make_folders(store.upper());
  check(::chmod(store.upper().c_str(), (status_of(root.get()).st_mode & 0777) | 0700),
        "prepare the overlay");
  std::string base;
  std::string modes;
  walk_tree(root, [&](const TreeEntry& entry) {
    const struct stat status = entry.status();
    base.append(entry.path).append(1, '\0').append(stamp_of(status)).append(1, '\0');
    if (entry.is_folder) modes += entry.path + '\0' + std::to_string(status.st_mode) + '\0';
    return true;
  });
  must(create_file(store.folder_ + "/base", base));
  must(create_file(store.folder_ + "/modes", modes));
  must(create_file(store.folder_ + "/workspace", workspace));
  return store;
}

ChangeStore ChangeStore::open(const std::string& run) {
  if (listed(runs(), run)) return ChangeStore(run);
  if (run.empty()) throw Failure("name a run; `keymoat changes list` shows those with changes");
  throw Failure("no changes are kept for the run " + quote(run) + "; see `keymoat changes list`");
}

Strings ChangeStore::runs() {
  Strings names;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(all_stores(), ignored))
    names.push_back(entry.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

void ChangeStore::discard_empty_ones() {
  for (const std::string& run : runs()) {
    try {
      // One that is only being made has no `workspace` yet, and must not be locked.
      if (!path_exists(all_stores() + "/" + run + "/workspace")) continue;
      if (ChangeStore store(run); store.is_empty()) store.discard();
    } catch (const Failure&) {
      continue;  // its run goes on
    }
  }
}

std::string ChangeStore::workspace() const { return must(read_file(folder_ + "/workspace")); }

ChangeStore::Pairs ChangeStore::read_pairs(const std::string& name, bool is_required) const {
  if (!is_required && !path_exists(folder_ + "/" + name)) return {};
  const std::string text = must(read_file(folder_ + "/" + name, SIZE_MAX));
  const auto parts = split(text, '\0');
  Pairs pairs;
  for (size_t i = 0; i + 1 < parts.size(); i += 2) pairs[std::string(parts[i])] = parts[i + 1];
  return pairs;
}

bool ChangeStore::is_empty() const {
  std::error_code ignored;
  return std::filesystem::is_empty(upper(), ignored);
}

void ChangeStore::discard() {
  empty_folder(lock_);
  check(::rmdir(folder_.c_str()), "remove " + folder_);
}

}  // namespace keymoat::inline sandbox
