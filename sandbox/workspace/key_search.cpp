#include "sandbox/workspace/key_search.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <atomic>

#include "base/folders.h"
#include "sandbox/os/tree.h"
#include "sandbox/workspace/parallel.h"
#include "sandbox/workspace/reftable.h"

namespace keymoat::inline sandbox {
namespace {

// A tree with more files than the first is searched only as far as the second, since its start has
// little time to spare.
constexpr size_t max_files_searched = 10'000;
constexpr size_t max_files_in_large_tree = 2'000;
constexpr size_t max_settings_size = mib;
constexpr size_t max_other_size = 128 * kib;
constexpr size_t max_bytes_searched = 128 * mib;
// Larger text files are searched last, while the total stays within this.
constexpr size_t max_bytes_with_large_files = 16 * mib;
constexpr uid_t no_owner = -1;

constexpr std::string_view settings_endings[] = {
    "json", "jsonc", "json5", "yaml", "yml",        "toml",   "ini",     "cfg", "conf",  "config",
    "env",  "xml",   "sh",    "http", "properties", "tfvars", "tfstate", "key", "ipynb", "local"};
constexpr std::string_view settings_starts[] = {"config",     "settings", "secret",  "credential",
                                                "Dockerfile", "Makefile", "Procfile"};
constexpr std::string_view bulk_folders[] = {"node_modules", "site-packages", "__pycache__"};

size_t size_limit_for(const std::string& path) {
  if (is_reftable(path)) return max_reftable_size;
  if (is_reflog(path)) return max_settings_size;
  return is_settings_name(path.c_str() + path.rfind('/') + 1) ? max_settings_size : max_other_size;
}

// The likeliest to hold a key, among large files.
bool is_settings_or_log(const std::string& path) {
  return size_limit_for(path) >= max_settings_size ||
         matches_any({"*.log", "*.log.*", "*.out", "*.har"}, path);
}

// Text in UTF-16 has zeros too, but no three in a row.
bool starts_like_text(const Fd& file) {
  std::array<char, 512> start{};
  const ssize_t size = ::pread(file.get(), start.data(), start.size(), 0);
  return size > 0 && !contains({start.data(), static_cast<size_t>(size)}, {"\0\0\0", 3});
}

struct SearchedFile {
  std::optional<FileCopy> copy = {};
  size_t size = 0;
  size_t size_left_out = 0;  // of a text file that is over the limit
};

SearchedFile search_file(const std::string& path, const KeyReplacer& keys, uid_t owner,
                         size_t limit) {
  const Fd file = open_entry(path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
  const struct stat status = status_of(file.get());
  if (!S_ISREG(status.st_mode) || !can_sandbox_read(status, owner)) return {};
  const auto size = static_cast<size_t>(status.st_size);
  if (size > limit)
    return {.size_left_out = is_reftable(path) || starts_like_text(file) ? size : 0};
  std::string text = read_up_to(file, size);
  if (is_reftable(path)) text = reflog_blocks_of(text);
  const size_t searched = text.size();
  if (!keys.replace(text)) return {.size = searched};
  return {FileCopy{path, std::move(text), S_IFREG | (status.st_mode & 0777)}, searched};
}

// Searched with the configuration files. Those of remote branches may be many, and wait their turn.
bool is_early_reflog(const std::string& path) {
  return is_reftable(path) || (is_reflog(path) && !contains(path, "/logs/refs/remotes/"));
}

size_t depth_of(const std::string& path) { return std::ranges::count(path, '/'); }

}  // namespace

bool can_sandbox_read(const struct stat& file, uid_t owner) {
  return (file.st_mode & S_IROTH) || file.st_uid == owner || ::geteuid() != 0;
}

bool is_reflog(const std::string& path) {
  return contains(path, "/logs/") && matches_any({"*/logs/HEAD", "*/logs/refs/*"}, path);
}

bool is_settings_name(const char* name) {
  const std::string_view text = name;
  const size_t dot = text.rfind('.');
  return text.starts_with('.') ||
         (dot != std::string_view::npos && listed(settings_endings, text.substr(dot + 1))) ||
         std::ranges::any_of(settings_starts, [&](auto start) { return text.starts_with(start); });
}

bool is_bulk_folder(std::string_view folder) {
  const auto names = split(folder, '/');
  const bool is_in_git = listed(names, ".git");
  return std::ranges::any_of(names, [&](std::string_view name) {
    return listed(bulk_folders, name) ||
           (is_in_git && (name == "objects" || (name == "refs" && !listed(names, "logs"))));
  });
}

std::optional<FileCopy> read_with_fakes(const std::string& path, const KeyReplacer& keys,
                                        uid_t owner) {
  return search_file(path, keys, owner, size_limit_for(path)).copy;
}

void CopySearch::add_folder(const std::string& root, const FolderScan& scan) {
  const uid_t owner = entry_status(root).st_uid;
  for (const auto& [folder, listing] : scan.listings) {
    if (is_bulk_folder(std::string_view(folder).substr(root.rfind('/')))) continue;
    for (const std::string& name : listing.names) {
      if (is_settings_name(name.c_str()) && !listed(listing.folders, name))
        first_.push_back({folder + "/" + name, owner});
    }
    // Of git's other files, only the reflogs repeat a URL as it was typed.
    const bool holds_reflogs = is_reflog(folder + "/HEAD") || file_name(folder) == "reftable";
    if (contains(folder + "/", "/.git/") && !holds_reflogs) continue;
    if (holds_reflogs) add_reflogs(folder, owner);
    folders_.push_back({folder, owner});
    file_count_ += listing.file_count;
  }
}

void CopySearch::add_reflogs(const std::string& folder, uid_t owner) {
  for (const std::string& name : list_entries(folder)) {
    const std::string path = folder + "/" + name;
    if (is_early_reflog(path) && !is_settings_name(name.c_str())) add_file(path, owner);
  }
}

void CopySearch::add_system_files() {
  for (const char* file : {"environment", "profile", "bash.bashrc", "bashrc", "zshenv", "gitconfig",
                           "pip.conf", "npmrc", "wgetrc", "zsh/zshenv"})
    add_file(std::string("/etc/") + file, no_owner);
  for (const std::string folder :
       {"/etc/profile.d", "/etc/environment.d", "/etc/default", "/etc/sysconfig"}) {
    for (const std::string& name : list_entries(folder)) add_file(folder + "/" + name, no_owner);
  }
}

void CopySearch::add_other_files(size_t room) {
  for (const auto& [folder, owner] : folders_) {
    if (first_.size() >= room) return;
    const std::string prefix = folder + "/";
    const uid_t its_owner = owner;
    walk_tree(open_entry(folder, O_PATH), [&](const TreeEntry& entry) {
      if (entry.is_folder || is_settings_name(entry.name)) return false;
      if (const std::string path = prefix + entry.name; !is_early_reflog(path))
        add_file(path, its_owner);
      return false;
    });
  }
}

std::vector<FileCopy> CopySearch::run(const KeyReplacer& keys, Findings& findings) {
  const bool is_large = file_count_ > max_files_searched;
  const size_t room = is_large ? max_files_in_large_tree : SIZE_MAX;
  for (std::vector<Candidate>* list : {&first_, &folders_}) {
    if (is_large)
      std::ranges::stable_sort(*list, {}, [](const Candidate& one) { return depth_of(one.path); });
  }
  add_other_files(room);
  first_.resize(std::min(first_.size(), room));
  std::vector<SearchedFile> results(first_.size());
  std::atomic<size_t> bytes = 0;
  for_each_in_parallel(first_.size(), 64, [&](size_t i) {
    if (bytes > max_bytes_searched) return;
    results[i] = search_file(first_[i].path, keys, first_[i].owner, size_limit_for(first_[i].path));
    bytes += results[i].size;
  });
  std::vector<std::tuple<bool, size_t, size_t>> large;  // likeliest and smallest first
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].size_left_out)
      large.emplace_back(!is_settings_or_log(first_[i].path), results[i].size_left_out, i);
  }
  std::ranges::sort(large);
  for (const auto& [is_unlikely, size, i] : large) {
    if (is_large || bytes + size > max_bytes_with_large_files) continue;
    results[i] = search_file(first_[i].path, keys, first_[i].owner, max_bytes_with_large_files);
    bytes += size;
  }
  std::vector<FileCopy> copies;
  Strings too_large;
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].copy) copies.push_back(std::move(*results[i].copy));
    if (results[i].size_left_out && is_settings_or_log(first_[i].path))
      too_large.push_back(first_[i].path);
  }
  const std::string start = "the search for copies of your keys left out ";
  if (is_large)
    findings.push_back({start + "all but the likeliest " + std::to_string(room) + " of " +
                        std::to_string(file_count_) + " files"});
  if (bytes > max_bytes_searched) findings.push_back({start + "what came after 128 MiB"});
  if (!too_large.empty())
    findings.push_back({start + "these large files: " + list_some(too_large, 3)});
  return copies;
}

}  // namespace keymoat::inline sandbox
