#include "sandbox/changes/changes.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <set>
#include <unordered_set>

#include "base/folders.h"
#include "base/stamp.h"
#include "sandbox/git/pins.h"

namespace keymoat::inline sandbox {
namespace {

Fd open_content(const FolderCache& tree, const std::string& path, mode_t mode) {
  if (S_ISREG(mode)) return Fd(check(tree.open(path).release(), "read " + path));
  return file_in_memory(S_ISLNK(mode) ? "a link to " + tree.link_target(path) + "\n" : "");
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

// Tells a file that may be another under a new name, as git does: half of its lines are known.
class KnownLines {
 public:
  void add(const Fd& file) {
    const std::string text = read_up_to(file, head_size);
    for (const std::string_view line : lines_of(text)) hashes_.insert(hash_(line));
  }

  bool resemble(const Fd& file) const {
    const std::string text = read_up_to(file, head_size);
    size_t known = 0;
    for (const std::string_view line : lines_of(text))
      known += hashes_.contains(hash_(line)) ? line.size() + 1 : 0;
    return 2 * known > text.size();
  }

  bool empty() const { return hashes_.empty(); }

 private:
  static constexpr size_t head_size = 256 * kib;

  static std::vector<std::string_view> lines_of(std::string_view text) {
    return split(text.substr(0, text.size() - text.ends_with('\n')), '\n');
  }

  std::hash<std::string_view> hash_;
  std::unordered_set<size_t> hashes_;
};

std::string git_folder_of(const Change& change) {
  const size_t at = ("/" + change.path).find("/.git/");
  return at == std::string::npos ? "" : change.path.substr(0, at + 4);
}

// Its path had no link in it when the run began.
Fd open_workspace(const std::string& path) {
  Fd folder = open_entry(path, O_RDONLY | O_DIRECTORY);
  check(folder.get(), "open the workspace " + path);
  return folder;
}

}  // namespace

Changes::Changes(const ChangeStore& store, Strings overwrite)
    : overwrite_(std::move(overwrite)),
      workspace_(store.workspace()),
      upper_path_(real_path(store.upper()).value_or("")),
      host_(open_workspace(workspace_)),
      upper_(open_folder(store.upper())),
      base_(store.base()),
      modes_(store.modes()),
      indexes_(store.indexes()),
      pins_(store.pins()) {
  for (std::string& path : overwrite_) path = absolute_path("./" + path, "/").substr(1);
  read_upper();
  list_deletions();
  list_writes();
  hold_back_git_folders();
  hold_back_renames();
  for (const std::string& path : overwrite_) {
    if (std::ranges::none_of(list_,
                             [&](const Change& change) { return is_within(change.path, path); }))
      throw Failure("--overwrite " + quote(path) +
                    " names none of the changes; give a path as `keymoat changes diff` does");
  }
}

// Half of a repository's changes could lose branches, as when refs were packed.
void Changes::hold_back_git_folders() {
  std::set<std::string> troubled;
  for (const Change& change : list_) {
    if (change.conflicts) troubled.insert(git_folder_of(change));
  }
  troubled.erase("");
  for (Change& change : list_) change.is_held_back = troubled.contains(git_folder_of(change));
}

// A file's old name stays while its new one cannot be written, and the other way round.
void Changes::hold_back_renames() {
  const auto content_of = [&](const Change& change) {
    return change.is_deletion() ? open_old(change) : open_new(change);
  };
  std::array<KnownLines, 2> troubled;  // of writes, and of deletions
  for (const Change& change : list_) {
    if (change.conflicts && !change.is_folder)
      troubled[change.is_deletion()].add(content_of(change));
  }
  std::set<std::string> held;  // with the folders above them
  for (Change& change : list_) {
    // A modified file may have had its old content moved away.
    const bool is_added = change.kind == Change::Kind::added;
    const KnownLines& others = troubled[is_added];
    if (!change.is_folder && git_folder_of(change).empty() && !others.empty() &&
        others.resemble(is_added ? open_new(change) : open_old(change)) &&
        (change.kind != Change::Kind::modified || !others.resemble(open_new(change))))
      change.is_held_back = true;
    if (held.contains(change.path)) change.is_held_back = true;
    if (change.is_held_back && change.is_deletion()) held.insert(parent_path(change.path));
  }
}

void Changes::read_upper() {
  const bool whole = walk_tree(upper_.root(), [&](const TreeEntry& entry) {
    const mode_t mode = entry.status().st_mode;
    if ((mode & S_IRUSR) == 0 || entry.is_folder) unlock_for_owner(entry);
    if (S_ISREG(mode) || S_ISDIR(mode) || S_ISLNK(mode)) written_[entry.path] = mode | S_IRUSR;
    // Anything but a plain folder stands in for what was there. A deletion is a device node.
    if (!entry.is_folder || is_opaque_folder(upper_.open(entry.path)))
      removed_.push_back(entry.path);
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
    const struct stat on_host = host_.status(path);
    const bool replaced =
        now != written_.end() &&
        (S_ISDIR(now->second) == was_folder || S_ISDIR(now->second) == S_ISDIR(on_host.st_mode));
    if (on_host.st_mode && !replaced)
      list_.push_back({Change::Kind::deleted, path, was_folder, changed_on_host(path, on_host)});
  }
}

void Changes::list_writes() {
  for (const auto& [path, mode] : written_) {
    const struct stat on_host = host_.status(path);
    if (S_ISDIR(mode) && !on_host.st_mode && contains(path, "/refs/") && holds_only_pins(path))
      continue;
    if (S_ISDIR(mode) && S_ISDIR(on_host.st_mode)) list_folder_mode(path, on_host.st_mode);
    if (is_same_on_host(path, on_host) || has_old_entries(upper_path_, path)) continue;
    if (is_still_pinned(pins_, upper_path_, path)) continue;
    const auto before = base_.find(path);
    const bool existed = before != base_.end() && (before->second == "folder") == S_ISDIR(mode);
    list_.push_back({existed ? Change::Kind::modified : Change::Kind::added, path, S_ISDIR(mode),
                     changed_on_host(path, on_host)});
  }
}

// As the folder that is made for a packed branch with a slash in its name.
bool Changes::holds_only_pins(const std::string& folder) const {
  bool has_pin = false;
  for (auto below = written_.lower_bound(folder + "/");
       below != written_.end() && is_within(below->first, folder); ++below) {
    if (S_ISDIR(below->second)) continue;
    if (!is_still_pinned(pins_, upper_path_, below->first)) return false;
    has_pin = true;
  }
  return has_pin;
}

// overlayfs copies a folder's mode when anything in it is written, so only a difference from the
// mode at the start is the sandbox's work. `read_upper` has given the owner r and x.
void Changes::list_folder_mode(const std::string& path, mode_t on_host) {
  const auto recorded = modes_.find(path);
  if (recorded == modes_.end()) return;
  const auto unlocked = [](mode_t mode) { return (mode & 0777) | S_IRUSR | S_IXUSR; };
  const mode_t before = unlocked(parse_number(recorded->second).value_or(0));
  const mode_t ours = unlocked(written_.at(path));
  if (ours == before || ours == unlocked(on_host)) return;
  const bool conflicts = unlocked(on_host) != before && !is_within_any(path, overwrite_);
  list_.push_back({Change::Kind::modified, path, true, conflicts, false, ours});
}

// Whether `path` is a git index in which the same is staged as when the run began. A mere
// `git status` writes the index anew, on either side.
bool Changes::has_old_entries(const std::string& root, const std::string& path) const {
  const auto before = indexes_.find(path);
  if (before == indexes_.end() || before->second.empty()) return false;
  return index_digest(root + "/" + path, workspace_ + "/" + parent_path(path)) == before->second;
}

bool Changes::changed_on_host(const std::string& path, const struct stat& on_host) const {
  if (is_within_any(path, overwrite_)) return false;
  const std::string full_path = workspace_ + "/" + path;
  if (const auto pin = pins_.find(path); pin != pins_.end())
    return pin_value(full_path) != pin->second;
  const auto stamp_before = [&](const std::string& entry) {
    const auto before = base_.find(entry);
    return before == base_.end() ? "" : before->second;
  };
  if (stamp_of(on_host) != stamp_before(path)) return !has_old_entries(workspace_, path);
  // A ref that has no file may have moved in packed-refs.
  const std::optional<PackedRef> packed =
      on_host.st_mode ? std::nullopt : find_packed_ref(full_path);
  return packed && is_within(packed->file, workspace_) &&
         stamp_of(packed->file) != stamp_before(path_below(packed->file, workspace_));
}

bool Changes::is_same_on_host(const std::string& path, const struct stat& on_host) const {
  const mode_t ours = written_.at(path);
  const mode_t theirs = on_host.st_mode;
  if ((ours & S_IFMT) != (theirs & S_IFMT) || S_ISDIR(ours))
    return S_ISDIR(ours) && S_ISDIR(theirs);
  return (ours & 0777) == (theirs & 0777) && upper_.status(path).st_size == on_host.st_size &&
         same_content(open_content(host_, path, theirs), open_content(upper_, path, ours));
}

Fd Changes::open_old(const Change& change) const {
  const mode_t mode = change.kind == Change::Kind::added ? 0 : host_.status(change.path).st_mode;
  return open_content(host_, change.path, mode);
}

Fd Changes::open_new(const Change& change) const {
  const mode_t mode = change.is_deletion() ? 0 : written_.at(change.path);
  return open_content(upper_, change.path, mode);
}

}  // namespace keymoat::inline sandbox
