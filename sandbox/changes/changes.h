// What a sandbox changed in an overlaid workspace, and carrying that over to the real one. No link
// is followed on either side, and what also changed on the host is a conflict and is left alone.
#pragma once

#include <functional>

#include "sandbox/changes/change_store.h"
#include "sandbox/os/tree.h"

namespace keymoat::inline sandbox {

struct Change {
  enum class Kind { deleted, added, modified };

  bool is_deletion() const { return kind == Kind::deleted; }

  Kind kind;
  std::string path;
  bool is_folder = false;
  bool conflicts = false;
  // With the rest of a git folder that has a conflict, or with the other half of a rename.
  bool is_held_back = false;
  mode_t folder_mode = 0;  // the new permissions of a folder that the host has, or 0
};

class Changes {
 public:
  // Nothing within the paths in `overwrite` conflicts.
  Changes(const ChangeStore& store, Strings overwrite);

  // Deletions first. Those that the host has already are left out.
  const std::vector<Change>& list() const { return list_; }

  // One side of a change, for showing: a file's content, a link's target, or nothing.
  Fd open_old(const Change& change) const;
  Fd open_new(const Change& change) const;

  // Tells `report` of each that it tries, and returns how many are left. What it has written is on
  // the disk before it deletes anything, or returns.
  size_t apply(const std::function<void(const Change&, const Status&)>& report) const;

 private:
  void read_upper();
  void list_deletions();
  void list_writes();
  void list_folder_mode(const std::string& path, mode_t on_host);
  bool holds_only_pins(const std::string& folder) const;
  void hold_back_git_folders();
  void hold_back_renames();
  bool changed_on_host(const std::string& path, const struct stat& on_host) const;
  bool has_old_entries(const std::string& root, const std::string& path) const;
  bool is_same_on_host(const std::string& path, const struct stat& on_host) const;
  bool makes_room(const Change& deletion) const;
  Status apply(const Change& change) const;
  bool write(const Change& change, const Fd& folder, const std::string& name) const;

  Strings overwrite_;
  std::string workspace_;
  std::string upper_path_;
  FolderCache host_;
  FolderCache upper_;
  ChangeStore::Pairs base_;
  ChangeStore::Pairs modes_;
  ChangeStore::Pairs indexes_;
  ChangeStore::Pairs pins_;
  std::map<std::string, mode_t> written_;
  Strings removed_;  // with all that was below them
  std::vector<Change> list_;
};

}  // namespace keymoat::inline sandbox
