#include "sandbox/workspace/special_files.h"

#include <fcntl.h>
#include <mntent.h>

#include <array>

#include "base/folders.h"
#include "base/owned.h"
#include "base/path_set.h"
#include "sandbox/os/host_files.h"
#include "sandbox/workspace/parallel.h"

namespace keymoat::inline sandbox {
namespace {

constexpr size_t min_indexed_folders = 32;  // fewer are listed as quickly as an index is read
constexpr size_t entries_per_thread = 256;
constexpr const char* index_suffix = ".keymoat-index";
constexpr time_t index_life = time_t{30} * 24 * 3600;

// An index has fields with a NUL between them: pairs of a relative path and a stamp, and last its
// title. A folder's stamp changes with every name that comes or goes there. A find has this stamp.
constexpr std::string_view found_stamp = "found";

std::string folder_stamp(ino_t inode, int64_t changed) {
  return std::to_string(inode) + " " + std::to_string(changed);
}

// Those of trees that are gone would otherwise stay for good. One that is in use is made anew.
void remove_old_indexes(const std::string& folder) {
  for (const std::string& name : list_entries(folder)) {
    const std::string path = folder + "/" + name;
    if (name.ends_with(index_suffix) && ::time(nullptr) - entry_status(path).st_mtime > index_life)
      remove_entry(path);
  }
}

class TreeIndex {
 public:
  TreeIndex(const std::string& root, const std::string& skipped)
      : root_(root),
        title_(is_within(skipped, root) ? root + " without " + skipped : root),
        file_(state_folder() + "/listings/" + std::to_string(std::hash<std::string>()(title_)) +
              index_suffix) {}

  // Nothing if a folder has changed, or if the index is not whole.
  std::optional<Strings> read() const {
    const Result<std::string> text = read_file(file_, 256 * mib);
    if (!text) return std::nullopt;
    const std::vector<std::string_view> fields = split(*text, '\0');
    if (fields.back() != title_ || !is_current(fields)) return std::nullopt;
    Strings found;
    for (size_t i = 0; i + 1 < fields.size(); i += 2) {
      if (fields[i + 1] != found_stamp) continue;
      const std::string path = root_ + "/" + std::string(fields[i]);
      // The user may have been given the right to read a folder since.
      std::ranges::copy(
          is_folder(path) ? special_files_in(scan_folder(path, no_names)) : Strings{path},
          std::back_inserter(found));
    }
    return found;
  }

  // If this fails, the next start merely takes longer.
  void write(const FolderScan& scan, const Strings& found) const try {
    std::string text;
    const auto add = [&](const std::string& path, std::string_view stamp) {
      text.append(path_below(path, root_)).append(1, '\0').append(stamp).append(1, '\0');
    };
    for (const auto& [folder, listing] : scan.listings) {
      if (!is_settled(listing, scan)) return;
      add(folder, folder_stamp(listing.inode, listing.changed));
    }
    for (const std::string& path : found) add(path, found_stamp);
    make_folders(parent_path(file_));
    remove_old_indexes(real_path(parent_path(file_)).value_or(""));
    (void)replace_file(file_, text + title_);
  } catch (const Failure&) {
    return;
  }

 private:
  bool is_current(const std::vector<std::string_view>& fields) const {
    const Fd top = open_entry(root_, O_PATH);
    std::atomic<bool> is_same = true;
    for_each_in_parallel(fields.size() / 2, entries_per_thread, [&](size_t i) {
      const std::string_view stamp = fields[2 * i + 1];
      if (!is_same || stamp == found_stamp) return;
      struct stat status {};
      ::fstatat(top.get(), std::string(fields[2 * i]).c_str(), &status,
                AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH);
      if (stamp != folder_stamp(status.st_ino, change_time(status))) is_same = false;
    });
    return is_same;
  }

  std::string root_;
  std::string title_;
  std::string file_;
};

}  // namespace

Strings special_files_in(const FolderScan& scan) {
  Strings found;
  for (const auto& [folder, listing] : scan.listings) {
    if (listing.is_unreadable || listing.is_too_deep) found.push_back(folder);
    for (const std::string& name : listing.special_files) found.push_back(folder + "/" + name);
  }
  return found;
}

Strings special_files_by_index(const std::string& root, const std::string& skipped) {
  const TreeIndex index(root, skipped);
  if (std::optional<Strings> found = index.read()) return *found;
  const FolderScan scan = scan_folder(root, no_names, {}, skipped);
  Strings found = special_files_in(scan);
  if (scan.listings.size() >= min_indexed_folders) index.write(scan, found);
  return found;
}

Strings mount_points() {
  const Owned<FILE, ::endmntent> table(::setmntent("/proc/self/mounts", "re"));
  if (!table) check(-1, "read /proc/self/mounts");
  Strings paths;
  std::array<char, 32 * kib> line;
  for (mntent entry{}; ::getmntent_r(table.get(), &entry, line.data(), line.size());)
    paths.emplace_back(entry.mnt_dir);
  return paths;
}

Strings bound_sockets() {
  const std::string table = must(read_file("/proc/self/net/unix", 256 * mib));
  PathSet named;  // each connection that a server has accepted repeats its path
  for (const std::string_view line : split(table, '\n')) {
    if (const size_t at = line.find(" /"); at != std::string_view::npos)
      named.emplace(line.substr(at + 1));
  }
  Strings paths;
  for (const std::string& path : named) paths.push_back(real_path(path).value_or(path));
  return paths;
}

Strings special_files_among(const Strings& paths, const std::string& root) {
  Strings found;
  std::ranges::copy_if(paths, std::back_inserter(found), [&](const std::string& path) {
    const mode_t mode = is_within(path, root) ? entry_status(path).st_mode : 0;
    return S_ISFIFO(mode) || S_ISSOCK(mode);
  });
  return found;
}

}  // namespace keymoat::inline sandbox
