// Lets git commit from a workspace, while what git would later run on the host stays read-only.
#pragma once

#include "sandbox/layout.h"

namespace keymoat {

// The git folder of a workspace that is a repository, worktree or submodule, shared with `kind` if
// it lies outside. Returns where it is, if there is one.
std::optional<std::string> share_git_folder(Layout& layout, Mount::Kind kind);

// Covers hooks and configuration, and warns of a login in a remote's URL.
void protect_git_folder(Layout& layout, const std::string& git_folder);

}  // namespace keymoat
