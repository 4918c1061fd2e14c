// Finds the named pipes and Unix sockets in a tree, and the folders in which some could go unseen.
#pragma once

#include "sandbox/workspace/folder_scan.h"

namespace keymoat::inline sandbox {

Strings special_files_in(const FolderScan& scan);

// For a tree that seldom changes. The result is kept in the state folder, and is used again for as
// long as no folder of the tree has changed. Leaves out the folder `skipped`.
Strings special_files_by_index(const std::string& root, const std::string& skipped);

// A scan takes a pipe or a socket that is mounted on a file for that file. A container gets the
// socket of Docker or of an SSH agent in this way.
Strings mount_points();
// Those of this network namespace whose servers named them by a full path.
Strings bound_sockets();
// Those of `paths` that are a pipe or a socket within `root`.
Strings special_files_among(const Strings& paths, const std::string& root);

}  // namespace keymoat::inline sandbox
