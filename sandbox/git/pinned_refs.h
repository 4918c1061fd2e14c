// An overlay shows the host's file until the sandbox writes its own. If the host commits during a
// run, the sandbox would have its old index and the host's new branch, and its next commit would
// undo the host's. So HEAD and its branch are pinned: copied into the overlay at the start.
#pragma once

#include <sys/stat.h>

#include "sandbox/git/repository.h"
#include "sandbox/spec/spec.h"

namespace keymoat::inline sandbox {

// On the host.
std::vector<GitRef> refs_to_pin(const Repository& repository);

// Inside a sandbox, before its command. A ref that cannot be pinned is left as it is.
void pin_ref(const GitRef& ref);

// Whether the file of a ref that was pinned has not been written since.
bool is_still_pinned(const struct stat& status);

}  // namespace keymoat::inline sandbox
