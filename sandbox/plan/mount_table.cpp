#include "sandbox/plan/mount_table.h"

#include "base/folders.h"

namespace keymoat::inline sandbox {
namespace {

bool shows_host(const Mount& mount) {
  return mount.is_from_host() && mount.kind != Mount::Kind::layers;
}

}  // namespace

void MountTable::add(Mount mount) {
  if (shows_host(mount)) targets_by_source_[mount.source].insert(mount.target);
  std::string target = mount.target;
  by_target_.emplace(std::move(target), std::move(mount));
}

void MountTable::remove(const Mount& mount) {
  auto entry = by_target_.lower_bound(mount.target);
  while (&entry->second != &mount) ++entry;
  by_target_.erase(entry);
}

std::vector<const Mount*> MountTable::all() const {
  std::vector<const Mount*> found;
  found.reserve(by_target_.size());
  for (const auto& entry : by_target_) found.push_back(&entry.second);
  return found;
}

std::vector<const Mount*> MountTable::at(const std::string& target) const {
  std::vector<const Mount*> found;
  for (const auto& entry : EntryRange(by_target_.equal_range(target)))
    found.push_back(&entry.second);
  return found;
}

const Mount* MountTable::holding(const std::string& target) const {
  const auto place = innermost_around(target, by_target_);
  return place ? &std::prev(by_target_.upper_bound(*place))->second : nullptr;
}

void MountTable::find_by_source(const std::string& source, std::vector<const Mount*>& found) const {
  if (!targets_by_source_.contains(source)) return;
  for (const std::string& target : targets_by_source_.at(source)) {
    for (const Mount* mount : at(target)) {
      if (shows_host(*mount) && mount->source == source) found.push_back(mount);
    }
  }
}

std::vector<const Mount*> MountTable::showing(const std::string& path) const {
  std::vector<const Mount*> found;
  for (std::string source = path; source.size() > 1; source = parent_path(source))
    find_by_source(source, found);
  return found;
}

std::vector<const Mount*> MountTable::showing_part_of(const std::string& folder) const {
  std::vector<const Mount*> found;
  for (const auto& below : entries_below(folder, targets_by_source_))
    find_by_source(below.first, found);
  return found;
}

std::optional<std::string> MountTable::place_of(const std::string& path, const Mount& mount) const {
  std::string place = mount.target + path.substr(mount.source.size());
  return holding(place) == &mount ? std::optional(std::move(place)) : std::nullopt;
}

}  // namespace keymoat::inline sandbox
