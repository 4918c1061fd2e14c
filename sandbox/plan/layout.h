// On the host: decides what a sandbox's file system holds, and keeps protected files out of it.
#pragma once

#include <map>
#include <optional>

#include "sandbox/os/host_files.h"
#include "sandbox/plan/mount_table.h"
#include "sandbox/workspace/messages.h"

namespace keymoat::inline sandbox {

class Layout {
 public:
  enum class Protection { hidden, read_only };

  // The system's folders, devices, /proc, scratch space, a fresh home and the workspace. One of
  // the kind `scratch` is not the host's. With a `rootfs`, the system's folders are that image's.
  Layout(const std::string& workspace, Mount::Kind workspace_kind,
         const std::string& overlay_layers, const std::string& rootfs);

  // The real path of a folder that may be a workspace. Throws if it may not.
  static std::string check_workspace(const std::string& workspace);

  // The same for a path in `read` or `write`.
  static std::string check_shared_path(const std::string& path);

  // Makes the home this folder of the host's, which is created if need be.
  void keep_home_in(const std::string& folder);

  const std::string& workspace() const { return workspace_; }
  const std::string& home() const { return home_; }

  // Shows a file or folder of the host at the same path. Comes before any `protect`.
  void share(const std::string& path, Mount::Kind kind);

  // Read-only. The folders around it stay writable, since tools keep their caches there.
  void share_tool(const std::string& path);

  // Shows the host's folder `source` at `target` in the home, where writes to it then go. Does
  // nothing if the policy has its own plans for either place.
  void share_cache(const std::string& source, const std::string& target, Strings withheld);
  bool has_cache(const std::string& target) const;

  // Makes the host's links on the way to `path`, where nothing of the host's is shown.
  void share_links_to(const std::string& path);

  // A generated file at a place of the host's that is not shown, with no room to write around it.
  void add_stand_in(const std::string& path, std::string text);

  // These come after every `protect`. The first puts a file, link or folder within a cover.
  void fill_cover(const FileCopy& file);
  // A `copy`, a `redirect` or a `scratch` folder. False if the host's file is covered already, or
  // is not shown.
  bool cover_with(const Mount& mount);

  // A generated file. One of the host's at that place is covered.
  void add_file(const std::string& target, std::string text, bool is_executable = false);
  // The same in a folder of the home that is writable and this run's alone.
  void add_private_file(const std::string& target, std::string text);
  bool has_file(const std::string& target) const;

  // Wherever a mount would expose `path`, covers it, and pins the folders above it so that they
  // cannot be renamed and replaced. Throws if that cannot be done. `what` names it in errors.
  void protect(const std::string& path, Protection protection, const std::string& what);

  // Like `protect`, but links on the way are pinned rather than refused.
  void protect_with_links(const std::string& path, Protection protection, const std::string& what);

  // Where a named pipe or a socket of the host's could lead out.
  SharedPlaces shared_places() const;
  // Hides one, or locks a folder that may hold one, unless it has gone by the time of the mount.
  // A folder with a shared path in it can only look empty. Where git `may_commit` the loss of its
  // files, that throws instead.
  void close_off(const std::string& path, bool may_commit);

  // The host's paths that have been covered.
  const Strings& covered() const { return covered_; }

  // The paths that are shared read-only within a writable folder. Like a cover, the mount on one
  // is lost when the host replaces it.
  Strings read_only_shares() const;

  // The covered paths that were hidden by `protect`. They may hold more secrets than the keys that
  // we know.
  const PathSet& secrets() const { return secrets_; }

  // The covered paths that look empty, or hold something else than on the host.
  PathSet hidden() const;
  // Those that `close_off` has locked.
  PathSet locked() const;

  // Whether the host's `path`, which has no links in it, is at the same place inside.
  bool shows(const std::string& path) const;

  // Whether the host's `path`, which has no links in it, can be seen anywhere inside.
  bool exposes(const std::string& path) const;

  bool is_writable(const std::string& host_path) const;

  // Whether the sandbox could create the host's `path`, which need not exist.
  bool could_create(const std::string& path) const;

  // Whether `path` passes through a link that the sandbox could change.
  bool is_replaceable(const std::string& path) const;

  // Parents first.
  std::vector<Mount> mounts() const;

 private:
  void add_system(const std::string& rootfs);
  void add_image(const std::string& root, const std::string& folder);
  void add_devices();
  bool is_in_own_home(const std::string& target) const;
  void add_share(const std::string& path, Mount::Kind kind);
  std::string outermost_holder(const std::string& target) const;

  void refuse_replaceable_links(const std::string& path, const std::string& what) const;
  void protect_place(const std::string& place, Protection protection, const std::string& what);
  void pin_folders_above(const Mount& holder, const std::string& path, bool must_exist = true);
  std::optional<std::string> find_real_path(const std::string& path, const std::string& what) const;
  Strings pin_places_of(const std::string& path, Protection protection, bool must_exist = true);
  void add_cover(Mount mount, const std::string& host_path);
  void remove_covers_within(const std::string& target);

  std::string workspace_;
  std::string home_;
  Strings held_;  // targets whose made-up parent folders are read-only; see `outermost_holder`
  Strings covered_;
  PathSet covers_;  // their targets
  PathSet secrets_;
  // The targets of hidden paths that are elsewhere inside than on the host, by the host's path.
  std::multimap<std::string, std::string> moved_covers_;
  // By the target of a writable mount: the folders in it that cannot be renamed, deepest first, and
  // whether each must be there.
  std::map<std::string, std::map<std::string, bool, std::greater<>>> pins_;
  MountTable mounts_;
};

}  // namespace keymoat::inline sandbox
