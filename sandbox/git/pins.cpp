#include "sandbox/git/pins.h"

#include <fcntl.h>

#include <filesystem>

#include "base/encoding.h"
#include "base/folders.h"

namespace keymoat::inline sandbox {
namespace {

std::string text_of(const std::string& path) { return read_entry(path).value_or(FileCopy()).text; }

// In the reftable format, all refs are in tables that never change, and this file names them.
constexpr const char* table_list = "/reftable/tables.list";

bool is_table(const std::string& path) {
  return matches_any({"*/reftable/*.ref", "*/reftable/*.log"}, path) &&
         !contains(path, "/refs/heads/");
}

// The git folders that a ref at `path` may belong to, since other folders can be named "refs" too.
Strings possible_git_folders(const std::string& path) {
  Strings folders;
  for (size_t at = path.find("/refs/"); at != path.npos; at = path.find("/refs/", at + 1))
    folders.push_back(path.substr(0, at));
  return folders;
}

void add_tables(const std::string& git_folder, Strings& paths) {
  paths.push_back(git_folder + table_list);
  const std::string names = text_of(paths.back());
  for (const std::string_view name : split(names, '\n')) {
    const std::string path = (git_folder + "/reftable/").append(name);
    if (!contains(name, "/") && is_table(path) && is_regular_file(path)) paths.push_back(path);
  }
}

}  // namespace

Strings refs_to_pin(const Repository& repository) {
  Strings paths;
  for (const std::string& folder : {repository.git_folder(), repository.common_folder()}) {
    if (path_exists(folder + table_list) && !listed(paths, folder + table_list))
      add_tables(folder, paths);
  }
  if (paths.empty()) {
    paths.push_back(repository.git_folder() + "/HEAD");
    const std::string head = text_of(paths.front());
    constexpr std::string_view mark = "ref: ";
    if (head.starts_with("ref: refs/heads/") && !contains(head, ".."))
      paths.push_back((repository.common_folder() + "/").append(trim(head).substr(mark.size())));
  }
  std::erase_if(paths, [](const std::string& path) { return path.find('\0') != path.npos; });
  return paths;
}

// Each line of packed-refs is "ID NAME".
std::optional<PackedRef> find_packed_ref(const std::string& path) {
  for (const std::string& folder : possible_git_folders(path)) {
    const auto packed = read_entry(folder + "/packed-refs", max_index_size);
    const size_t end =
        packed ? packed->text.find(" " + path.substr(folder.size() + 1) + "\n") : path.npos;
    if (end == path.npos) continue;
    const size_t start = packed->text.rfind('\n', end) + 1;
    return PackedRef{packed->path, packed->text.substr(start, end - start) + "\n"};
  }
  return std::nullopt;
}

void pin(const std::string& path) {
  // Opening a file for writing copies it.
  if (open_entry(path, O_WRONLY | O_NONBLOCK)) return;
  const std::optional<PackedRef> packed = find_packed_ref(path);
  if (!packed || entry_status(path).st_mode) return;
  std::error_code ignored;
  std::filesystem::create_directories(parent_path(path), ignored);
  (void)create_entry({path, packed->text});
}

std::string pin_value(const std::string& path) {
  if (is_table(path)) return "";
  return to_hex(entry_status(path).st_mode ? text_of(path)
                                           : find_packed_ref(path).value_or(PackedRef()).text);
}

bool is_still_pinned(const Pins& pins, const std::string& upper, const std::string& path) {
  if (!pins.contains(path)) return false;
  // If the sandbox has written packed-refs, a branch's own file may be all that holds its value.
  for (const std::string& folder : possible_git_folders(path)) {
    if (path_exists(upper + "/" + folder + "/packed-refs")) return false;
  }
  // A list that the sandbox wrote may name a table that the host has removed since.
  const auto pin = pins.find(is_table(path) ? parent_path(parent_path(path)) + table_list : path);
  if (pin == pins.end()) return false;
  const std::string copy = upper + "/" + pin->first;
  return S_ISREG(entry_status(copy).st_mode) && pin_value(copy) == pin->second;
}

}  // namespace keymoat::inline sandbox
