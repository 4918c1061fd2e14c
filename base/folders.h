// The user's folders, after the XDG base directory specification, and paths as plain strings.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keymoat::inline base {

// An environment variable that is set and not empty.
std::optional<std::string> variable(const std::string& name);

std::string home_folder();
// The one that the system has for the user, whatever $HOME says.
std::string account_home_folder();
std::string config_folder();
std::string state_folder();
// Where each run has its control socket.
inline std::string runs_folder() { return state_folder() + "/runs"; }
// Where `keymoat agent` keeps its homes.
inline std::string homes_folder() { return state_folder() + "/homes"; }
std::string current_folder();

// Creates `path` and its parents, for this user only.
void make_folders(const std::string& path);

// `path` with "~" expanded, taken relative to `folder`, without "." parts or doubled slashes.
std::string absolute_path(std::string_view path, const std::string& folder = current_folder());

// Replaces a leading ${NAME:-DEFAULT} as a shell would.
std::string expand_leading_variable(const std::string& path);
// `path` with every symbolic link followed, if it exists.
std::optional<std::string> real_path(const std::string& path);

// The place of every link that resolving `path` passes through.
std::vector<std::string> links_on_the_way(const std::string& path);

std::optional<std::string> link_target(const std::string& path);
bool path_exists(const std::string& path);
bool is_folder(const std::string& path);
bool is_regular_file(const std::string& path);
std::string parent_path(std::string_view path);
std::string_view file_name(std::string_view path);

// Whether `path` is `folder` or lies below it. Compares the text only.
bool is_within(std::string_view path, std::string_view folder);
bool is_within_any(std::string_view path, const std::vector<std::string>& folders);

// What follows `folder` and its slash in `path`, which lies within it.
std::string path_below(std::string_view path, std::string_view folder);

}  // namespace keymoat::inline base
