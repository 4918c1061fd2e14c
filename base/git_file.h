// What keymoat needs to know of one of git's files. Nothing else of its text is kept, so that a
// broker can tell this much of any file.
#pragma once

#include "base/text.h"

namespace keymoat {

struct GitFile {
  // All empty if it is not a regular file.
  static GitFile read(const std::string& path);

  std::string leads_to;  // for a `.git` or `gitdir` file: the real path that it names
  // For a configuration, as they are written.
  Strings includes;
  std::string worktree;
  std::string hooks_path;
  std::string user_name;
  std::string user_email;
  bool has_login = false;
};

// The real path of what such a file calls `path`, if it exists.
std::optional<std::string> follow_git_path(std::string_view path, const std::string& from);

}  // namespace keymoat
