// An overlay shows the host's file until the sandbox writes its own. If the host commits during a
// run, the sandbox would have its old index and the host's new branch, and its next commit would
// undo the host's. So HEAD, its branch and the index are pinned: copied into the overlay at the
// start.
#pragma once

#include <map>

#include "sandbox/git/repository.h"

namespace keymoat::inline sandbox {

// The `pin_value` that each ref had at the start, by its path in the workspace.
using Pins = std::map<std::string, std::string>;

// The paths of the files that hold HEAD and its branch, or would if the branch were not packed.
Strings refs_to_pin(const Repository& repository);

// Inside a sandbox, before its command. A file that cannot be pinned is left as it is.
void pin(const std::string& path);

// What the ref at `path` says, whether it is packed or not, in hex.
std::string pin_value(const std::string& path);

// Whether `path` was pinned, and says the same in the overlay's `upper` folder as it did then.
bool is_still_pinned(const Pins& pins, const std::string& upper, const std::string& path);

struct PackedRef {
  std::string file;  // the path of packed-refs
  std::string text;  // that a file of its own would have
};

std::optional<PackedRef> find_packed_ref(const std::string& path);

}  // namespace keymoat::inline sandbox
