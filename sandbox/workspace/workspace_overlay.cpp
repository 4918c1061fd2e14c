// The part of a `Workspace` that keeps keymoat's own writes out of an overlay's changes.
#include <fcntl.h>

#include "base/folders.h"
#include "sandbox/changes/change_store.h"
#include "sandbox/workspace/workspace.h"

namespace keymoat::inline sandbox {

namespace {

void add_pairs(const std::string& file, const ChangeStore::Pairs& pairs) {
  if (pairs.empty()) return;
  std::string text = path_exists(file) ? must(read_file(file, SIZE_MAX)) : "";
  for (const auto& [path, value] : pairs) text += path + '\0' + value + '\0';
  must(replace_file(file, text));
}

}  // namespace

// Whether a durable sandbox has written there in an earlier run.
bool Workspace::is_in_overlay(const std::string& path) const {
  return path_exists(request_.overlay_store + "/layers/upper/" +
                     path_below(path, request_.workspace));
}

// See `ChangeStore::indexes`.
void Workspace::note_indexes_for_overlay(const Triggers& triggers) {
  for (const std::string& folder : triggers.git_folders) {
    const std::string index = folder + "/index";
    if (!is_in_overlay(index))
      index_digests_[path_below(index, request_.workspace)] = index_digest(index, folder);
  }
  add_pairs(request_.overlay_store + "/indexes", index_digests_);
}

// See `ChangeStore::pins`.
void Workspace::plan_pins(const Triggers& triggers) {
  for (const std::string& top : triggers.tops) {
    const std::optional<Repository> repository = Repository::at(top);
    if (!repository || !is_within(repository->common_folder(), request_.workspace) ||
        is_in_overlay(repository->common_folder()))
      continue;
    for (const std::string& path : refs_to_pin(*repository)) {
      pins_[path_below(path, request_.workspace)] = pin_value(path);
      survey_.pins.push_back(path);
    }
    const std::string index = repository->git_folder() + "/index";
    const auto digest = index_digests_.find(path_below(index, request_.workspace));
    if (digest != index_digests_.end() && !digest->second.empty()) survey_.pins.push_back(index);
  }
  add_pairs(request_.overlay_store + "/pins", pins_);
}

// The files that were made to mount on, indexes in which nothing new is staged, and the pins that
// no index needs.
void Workspace::clear_own_changes_from_overlay() const {
  const std::string upper = real_path(request_.overlay_store + "/layers/upper").value_or("/");
  const auto remove = [&](std::string path) {
    for (std::string above = parent_path(path); above != upper; above = parent_path(above)) {
      if (is_opaque_folder(open_entry(above, O_RDONLY | O_DIRECTORY))) return;
    }
    while (path != upper && remove_entry(path)) path = parent_path(path);
  };
  for (const PrivateCopy& copy : survey_.set_aside) {
    const std::string path = upper + "/" + path_below(copy.file.path, request_.workspace);
    if (is_empty_file(path)) remove(path);
  }
  Strings staged;  // the git folders, or for a linked worktree the one that it shares
  for (const auto& [index, digest] : index_digests_) {
    const std::string path = upper + "/" + index;
    const std::string folder = parent_path(request_.workspace + "/" + index);
    if (!digest.empty() && index_digest(path, folder) == digest) remove(path);
    if (path_exists(path)) staged.push_back(common_folder_of(folder));
  }
  Strings unneeded;
  for (const auto& [path, value] : pins_) {
    if (!is_within_any(request_.workspace + "/" + path, staged) &&
        is_still_pinned(pins_, upper, path))
      unneeded.push_back(upper + "/" + path);
  }
  for (const std::string& path : unneeded) remove(path);
}

}  // namespace keymoat::inline sandbox
