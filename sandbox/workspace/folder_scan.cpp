#include "sandbox/workspace/folder_scan.h"

#include <dirent.h>
#include <fcntl.h>

#include <array>

#include "base/folders.h"
#include "sandbox/os/host_files.h"
#include "sandbox/os/tree.h"
#include "sandbox/workspace/parallel.h"

namespace keymoat::inline sandbox {
namespace {

constexpr int64_t nanoseconds = 1'000'000'000;
constexpr size_t max_folder_path = 3 * kib;  // leaves room below PATH_MAX for what it holds
constexpr size_t folders_per_thread = 16;

class FolderScanner {
 public:
  FolderScanner(const std::string& root, const NameFilter& filter, const FolderScan& earlier)
      : root_(root), opened_(open_entry(root, O_PATH)), filter_(filter), earlier_(earlier) {}

  FolderListing list(const std::string& path) const {
    const std::string relative = "./" + path_below(path, root_);
    if (const FolderListing* known = find_unchanged(path, relative)) return *known;
    // The last dot takes the right to enter the folder.
    const Fd folder = open_beneath(opened_, relative + "/.", O_RDONLY | O_DIRECTORY);
    if (!folder && (errno == ENOENT || errno == ENOTDIR || errno == ELOOP)) return {};
    const struct stat status = folder ? status_of(folder.get()) : entry_status(path);
    FolderListing listing{status.st_ino, status.st_mode, change_time(status), !folder};
    listing.is_too_deep = path.size() > max_folder_path;
    if (folder && !listing.is_too_deep) read_names(folder, listing);
    return listing;
  }

 private:
  const FolderListing* find_unchanged(const std::string& path, const std::string& relative) const {
    const auto known = earlier_.listings.find(path);
    if (known == earlier_.listings.end() || known->second.is_unreadable) return nullptr;
    struct stat status {};
    const bool is_same =
        is_settled(known->second, earlier_) &&
        ::fstatat(opened_.get(), relative.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_ino == known->second.inode && change_time(status) == known->second.changed;
    return is_same ? &known->second : nullptr;
  }

  void read_names(const Fd& folder, FolderListing& listing) const {
    alignas(dirent64) std::array<char, 32 * kib> block;
    for (ssize_t size = 0; (size = ::getdents64(folder.get(), block.data(), block.size())) > 0;) {
      for (ssize_t at = 0; at < size;) {
        const auto& item = *reinterpret_cast<const dirent64*>(&block[at]);
        at += item.d_reclen;
        const std::string_view name = item.d_name;
        if (name == "." || name == "..") continue;
        listing.file_count += item.d_type != DT_DIR;
        if (filter_(item.d_name)) listing.names.emplace_back(name);
        const mode_t type = item.d_type == DT_UNKNOWN
                                ? TreeEntry{"", folder.get(), item.d_name, false}.status().st_mode
                                : DTTOIF(item.d_type);
        if (S_ISDIR(type)) listing.folders.emplace_back(name);
        if (S_ISSOCK(type) || S_ISFIFO(type)) listing.special_files.emplace_back(name);
      }
    }
  }

  const std::string& root_;
  Fd opened_;
  const NameFilter& filter_;
  const FolderScan& earlier_;
};

}  // namespace

int64_t file_time_now() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return now.tv_sec * nanoseconds + now.tv_nsec;
}

int64_t change_time(const struct stat& status) {
  return status.st_ctim.tv_sec * nanoseconds + status.st_ctim.tv_nsec;
}

int64_t birth_time(const std::string& path) {
  struct statx status {};
  ::statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME, &status);
  return status.stx_btime.tv_sec * nanoseconds + status.stx_btime.tv_nsec;
}

bool is_settled(const FolderListing& listing, const FolderScan& scan) {
  const int64_t tick = listing.changed % nanoseconds == 0 ? 2 * nanoseconds : nanoseconds / 50;
  return listing.changed + tick < scan.began;
}

FolderScan scan_folder(const std::string& root, const NameFilter& filter, const FolderScan& earlier,
                       const std::string& skipped) {
  FolderScan scan{file_time_now()};
  const FolderScanner scanner(root, filter, earlier);
  for (Strings level = {root}; !level.empty();) {
    std::vector<FolderListing> listings(level.size());
    for_each_in_parallel(level.size(), folders_per_thread,
                         [&](size_t i) { listings[i] = scanner.list(level[i]); });
    Strings below;
    for (size_t i = 0; i < level.size(); ++i) {
      for (const std::string& name : listings[i].folders) below.push_back(level[i] + "/" + name);
      scan.listings.emplace(std::move(level[i]), std::move(listings[i]));
    }
    std::erase(below, skipped);
    level = std::move(below);
  }
  return scan;
}

}  // namespace keymoat::inline sandbox
