#include "sandbox/git_folders.h"

#include <unistd.h>
#include <filesystem>

#include "audit/diagnostics.h"
#include "base/folders.h"
#include "base/git_file.h"
#include "base/result.h"

namespace keymoat {
namespace {

Strings folders_in(const std::string& folder) {
  Strings found;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (!entry.is_symlink(ignored) && entry.is_directory(ignored)) found.push_back(entry.path());
  }
  if (is_folder(folder) && ::access(folder.c_str(), R_OK | X_OK) != 0) {
    throw Failure("cannot protect git's files; run: chmod u+rx " + shell_word(folder));
  }
  return found;
}

void make_read_only(Layout& layout, const std::string& path) {
  layout.protect_with_links(path, Layout::Protection::read_only, "git's");
}

// The file, and those that it includes.
void protect_config(Layout& layout, const std::string& file, int depth = 0) {
  constexpr int deepest = 3;
  make_read_only(layout, file);
  if (depth == deepest) return;
  for (const std::string& path : GitFile::read(file).includes) {
    protect_config(layout, absolute_path(replace_all(path, "\"", ""), parent_path(file)),
                   depth + 1);
  }
}

// The folder, and the files that its hooks are links to.
void protect_hooks(Layout& layout, const std::string& folder) {
  make_read_only(layout, folder);
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.is_symlink(ignored) && is_regular_file(entry.path()))
      make_read_only(layout, entry.path());
  }
}

// A submodule's name may have slashes, so its git folder is at any depth below `modules`.
void protect_modules(Layout& layout, const std::string& folder, int depth = 0) {
  constexpr int deepest = 8;
  for (const std::string& below : depth < deepest ? folders_in(folder) : Strings()) {
    path_exists(below + "/HEAD") ? protect_git_folder(layout, below)
                                 : protect_modules(layout, below, depth + 1);
  }
}

}  // namespace

std::optional<std::string> share_git_folder(Layout& layout, Mount::Kind kind) {
  const std::string& workspace = layout.workspace();
  const std::string entry = workspace + "/.git";
  if (is_folder(entry)) return real_path(entry) == entry ? std::optional(entry) : std::nullopt;
  const std::string own = GitFile::read(entry).leads_to;
  if (own.empty()) return std::nullopt;
  if (is_within(own, workspace)) return own;

  // A sandbox could have written the pointer, so it counts only if its target points back.
  const bool is_worktree = file_name(parent_path(own)) == "worktrees" &&
                           GitFile::read(own + "/gitdir").leads_to == entry;
  const bool is_submodule =
      follow_git_path(GitFile::read(own + "/config").worktree, own) == workspace;
  if (!is_worktree && !is_submodule) {
    warn(entry + " points to a git folder that does not point back, which is therefore not shared");
    return std::nullopt;
  }
  const std::string shared = is_worktree ? parent_path(parent_path(own)) : own;
  layout.share(shared, kind);
  return shared;
}

void protect_git_folder(Layout& layout, const std::string& git_folder) {
  const GitFile config = GitFile::read(git_folder + "/config");
  if (config.has_login) {
    warn(git_folder +
         "/config holds a token, which the sandbox can read; remove it, and bind a key instead");
  }
  for (const char* name : {"/config", "/config.worktree"})
    protect_config(layout, git_folder + name);
  protect_hooks(layout, git_folder + "/hooks");
  if (!config.hooks_path.empty())
    protect_hooks(layout, absolute_path(config.hooks_path, layout.workspace()));
  // A .git file says which git folder's configuration is used.
  const auto tree = follow_git_path(config.worktree, git_folder);
  const std::string pointer = tree.value_or(layout.workspace()) + "/.git";
  if (is_regular_file(pointer)) make_read_only(layout, pointer);
  for (const std::string& worktree : folders_in(git_folder + "/worktrees")) {
    for (const char* name : {"/commondir", "/gitdir", "/config.worktree"})
      make_read_only(layout, worktree + name);
    protect_modules(layout, worktree + "/modules");
  }
  protect_modules(layout, git_folder + "/modules");
}

}  // namespace keymoat
