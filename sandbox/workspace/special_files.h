// Finds the named pipes and Unix sockets in a tree, and the folders in which some could go unseen.
#pragma once

#include "sandbox/workspace/folder_scan.h"

namespace keymoat::inline sandbox {

Strings special_files_in(const FolderScan& scan);

// For a tree that seldom changes. The result is kept in the state folder, and is used again for as
// long as no folder of the tree has changed. Leaves out the folder `skipped`.
Strings special_files_by_index(const std::string& root, const std::string& skipped);

}  // namespace keymoat::inline sandbox
