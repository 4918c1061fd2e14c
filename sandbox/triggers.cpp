#include "sandbox/triggers.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/folders.h"
#include "policy/path.h"
#include "sandbox/tree.h"

namespace keymoat {
namespace {

constexpr size_t most_entries = 50'000;

const PathPatterns& trigger_patterns() {
  static const PathPatterns patterns = [] {
    PathPatterns made;
    for (const std::string text : {".git",
                                   "*.git/**/hooks",
                                   "*.git/**/hooks/*",
                                   "*.git/**/config",
                                   "*.git/**/config.worktree",
                                   "*.git/**/commondir",
                                   ".githooks/**",
                                   ".husky/**",
                                   ".pre-commit-config.yaml",
                                   "lefthook.yml",
                                   ".envrc",
                                   "mise.toml",
                                   ".mise.toml",
                                   ".bashrc",
                                   ".zshrc",
                                   ".profile",
                                   ".npmrc",
                                   ".yarnrc.yml",
                                   ".cargo/config.toml",
                                   ".vscode/*.json",
                                   ".idea/runConfigurations/*",
                                   ".devcontainer/**",
                                   ".mcp.json",
                                   ".claude/settings*.json",
                                   ".cursor/*.json",
                                   ".codex/config.toml",
                                   ".github/workflows/*",
                                   ".gitlab-ci.yml",
                                   "sitecustomize.py",
                                   "*.pth"}) {
      made.push_back(must(PathPattern::parse("/**/" + text)));
    }
    return made;
  }();
  return patterns;
}

bool is_bulk(const TreeEntry& entry) {
  const std::string_view name = entry.name;
  return name == "node_modules" || name == "__pycache__" ||
         (name == "objects" && contains(entry.path, ".git/"));
}

}  // namespace

bool is_run_by_host(std::string_view path) {
  const std::string rooted = "/" + std::string(path);
  const bool plausible = contains(rooted, "/.") || contains(rooted, ".git/") ||
                         rooted.ends_with("ml") || rooted.ends_with("customize.py") ||
                         rooted.ends_with(".pth");
  return plausible && !rooted.ends_with(".sample") &&
         std::any_of(trigger_patterns().begin(), trigger_patterns().end(),
                     [&](const PathPattern& pattern) { return pattern.matches(rooted, true); });
}

timespec file_time_now() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  return now;
}

Strings find_new_triggers(const std::string& folder, timespec start) {
  Strings found;
  size_t seen = 0;
  const std::string top = std::string(file_name(folder)) + "/";
  // A file's change time cannot be set back.
  const auto is_new = [&](const TreeEntry& entry) {
    const timespec changed = entry.status().st_ctim;
    return std::pair(changed.tv_sec, changed.tv_nsec) >= std::pair(start.tv_sec, start.tv_nsec);
  };
  const Fd root(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!root || ::access(folder.c_str(), X_OK) != 0) return {"./ (made unreadable)"};
  walk_tree(root, [&](const TreeEntry& entry) {
    if (++seen > most_entries) return false;
    if (entry.is_folder) {
      const bool is_locked = ::faccessat(entry.parent, entry.name, R_OK | X_OK, 0) != 0;
      if (is_locked && is_new(entry)) found.push_back(entry.path + "/ (made unreadable)");
      return !is_bulk(entry);
    }
    if (is_run_by_host(top.ends_with(".git/") ? top + entry.path : entry.path) && is_new(entry))
      found.push_back(entry.path);
    return false;
  });
  return found;
}

}  // namespace keymoat
