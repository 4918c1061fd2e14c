// A repository in git's reftable format keeps its reflogs compressed, in the files that also hold
// its refs. The format is described at https://git-scm.com/docs/reftable.
#pragma once

#include "base/text.h"
#include "base/units.h"

namespace keymoat::inline sandbox {

inline constexpr size_t max_reftable_size = 16 * mib;

bool is_reftable(const std::string& path);

// The log blocks of a table, inflated, as far as they are sound and fit in `max_reftable_size`.
// Each entry's message stands in them as plain text.
std::string reflog_blocks_of(std::string_view table);

}  // namespace keymoat::inline sandbox
