// Lists a whole tree for the few names that matter. A second scan reads only the folders that have
// changed, since a folder's change time moves with every name that comes or goes, and cannot be
// set.
#pragma once

#include <sys/stat.h>

#include <functional>
#include <unordered_map>

#include "base/text.h"

namespace keymoat::inline sandbox {

// Called from several threads.
using NameFilter = std::function<bool(const char* name)>;
inline bool no_names(const char* /*name*/) { return false; }

struct FolderListing {
  ino_t inode = 0;
  mode_t mode = 0;
  int64_t changed = 0;
  bool is_unreadable = false;  // it cannot be listed, or cannot be entered
  bool is_too_deep = false;    // its path is over 3 KiB, so it was not read
  size_t file_count = 0;
  Strings folders;
  Strings special_files;  // named pipes and sockets
  Strings names;          // those that pass the filter, folders included
};

struct FolderScan {
  int64_t began = 0;
  std::unordered_map<std::string, FolderListing> listings;  // by absolute path
};

// In nanoseconds, on the clock that files are stamped with.
int64_t file_time_now();
int64_t change_time(const struct stat& status);
int64_t birth_time(const std::string& path);  // 0 if the file system does not say

// False if the folder changed so shortly before the scan that a further change might not show.
bool is_settled(const FolderListing& listing, const FolderScan& scan);

// Follows no link, and leaves out `skipped`. `earlier` must have had the same filter.
FolderScan scan_folder(const std::string& root, const NameFilter& filter,
                       const FolderScan& earlier = {}, const std::string& skipped = "");

}  // namespace keymoat::inline sandbox
