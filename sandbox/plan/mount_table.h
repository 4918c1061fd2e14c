// The mounts that are planned for a sandbox, found by where they go or by what they show. There may
// be tens of thousands. A pointer to one lasts until that one is removed.
#pragma once

#include <map>

#include "base/path_set.h"
#include "sandbox/spec/spec.h"

namespace keymoat::inline sandbox {

class MountTable {
 public:
  // It goes on top of any that have the same target.
  void add(Mount mount);
  void remove(const Mount& mount);
  void remove_all_at(const std::string& target) { by_target_.erase(target); }

  // In order of their targets, and the lowest first.
  std::vector<const Mount*> all() const;
  std::vector<const Mount*> at(const std::string& target) const;

  // The topmost one at `target`, or at the nearest folder above it. Null if there is none.
  const Mount* holding(const std::string& target) const;

  // Those that show the host's `path`, or a folder above it.
  std::vector<const Mount*> showing(const std::string& path) const;
  // Those that show something below the host's `folder`.
  std::vector<const Mount*> showing_part_of(const std::string& folder) const;

  // Where `mount`, which shows the host's `path`, puts it. Nothing if another lies over that place.
  std::optional<std::string> place_of(const std::string& path, const Mount& mount) const;

 private:
  void find_by_source(const std::string& source, std::vector<const Mount*>& found) const;

  std::multimap<std::string, Mount, std::less<>> by_target_;
  std::map<std::string, PathSet> targets_by_source_;  // removed ones stay listed
};

}  // namespace keymoat::inline sandbox
