// Where the writes to an overlaid workspace are kept until they are applied or discarded.
//
//   changes/RUN/workspace  the workspace's path
//   changes/RUN/base       each entry of the workspace when the run began: path NUL stamp NUL
//   changes/RUN/modes      if it is there, the mode that each folder then had: path NUL number NUL
//   changes/RUN/indexes    if it is there, what each git index then had staged: path NUL digest NUL
//   changes/RUN/pins       if it is there, what each pinned ref then said: path NUL hex NUL
//   changes/RUN/layers/    overlayfs's `upper` and `work` folders
//
// A durable sandbox adds to `indexes` and `pins` at each start, and the last pair for a path holds.
#pragma once

#include <sys/stat.h>

#include <map>

#include "base/fd.h"
#include "base/text.h"

namespace keymoat::inline sandbox {

// overlayfs marks a folder in `upper` that was deleted and made again.
bool is_opaque_folder(const Fd& folder);

// Locked for as long as this lives.
class ChangeStore {
 public:
  using Pairs = std::map<std::string, std::string>;

  static ChangeStore create(const std::string& run, const std::string& workspace);
  static ChangeStore open(const std::string& run);
  static std::string all_stores();
  static Strings runs();
  // Those that runs which were killed have left with nothing in them.
  static void discard_empty_ones();

  std::string workspace() const;
  std::string layers() const { return folder_ + "/layers"; }
  std::string upper() const { return layers() + "/upper"; }
  Pairs base() const { return read_pairs("base", true); }
  Pairs modes() const { return read_pairs("modes", false); }
  Pairs indexes() const { return read_pairs("indexes", false); }
  Pairs pins() const { return read_pairs("pins", false); }

  bool is_empty() const;
  void discard();

 private:
  explicit ChangeStore(const std::string& run);
  Pairs read_pairs(const std::string& name, bool is_required) const;

  std::string folder_;
  Fd lock_;
};

}  // namespace keymoat::inline sandbox
