// The part of a `Workspace` that keeps keymoat's own writes out of an overlay's changes.
#include <fcntl.h>

#include "base/folders.h"
#include "sandbox/changes/change_store.h"
#include "sandbox/git/pinned_refs.h"
#include "sandbox/workspace/workspace.h"

namespace keymoat::inline sandbox {

// See `ChangeStore::indexes`.
void Workspace::note_indexes_for_overlay(const Triggers& triggers) {
  if (path_exists(request_.overlay_store + "/indexes")) return;  // a durable sandbox goes on
  std::string text;
  for (const std::string& folder : triggers.git_folders) {
    const std::string index = folder + "/index";
    text += path_below(index, request_.workspace) + '\0' +
            (index_digests_[index] = index_digest(index, folder)) + '\0';
  }
  must(create_file(request_.overlay_store + "/indexes", text));
}

// See `ChangeStore::pins`.
void Workspace::plan_pinned_refs(const Triggers& triggers) {
  const std::string upper = request_.overlay_store + "/layers/upper/";
  const std::string file = request_.overlay_store + "/pins";
  std::string text = path_exists(file) ? must(read_file(file)) : "";
  for (const std::string& top : triggers.tops) {
    const std::optional<Repository> repository = Repository::at(top);
    // What a durable sandbox has written there earlier must not be taken for a pin.
    if (!repository || !is_within(repository->common_folder(), request_.workspace) ||
        path_exists(upper + path_below(repository->common_folder(), request_.workspace)))
      continue;
    for (const GitRef& ref : refs_to_pin(*repository)) {
      text += path_below(ref.path(), request_.workspace) + '\0' + '\0';
      survey_.pinned_refs.push_back(ref);
    }
  }
  if (!survey_.pinned_refs.empty()) must(replace_file(file, text));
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
  for (const auto& [index, digest] : index_digests_) {
    const std::string path = upper + "/" + path_below(index, request_.workspace);
    if (!digest.empty() && index_digest(path, parent_path(index)) == digest) remove(path);
  }
  for (const GitRef& ref : survey_.pinned_refs) {
    const GitRef pin{upper + "/" + path_below(ref.git_folder, request_.workspace), ref.name};
    if (!path_exists(pin.git_folder + "/index") && is_still_pinned(entry_status(pin.path())))
      remove(pin.path());
  }
}

}  // namespace keymoat::inline sandbox
