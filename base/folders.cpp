#include "base/folders.h"

#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdlib>
#include <filesystem>

#include "base/fd.h"
#include "base/text.h"

namespace keymoat::inline base {
namespace {

namespace fs = std::filesystem;

std::string xdg_folder(const std::string& name, const std::string& below_home) {
  const auto value = variable(name);
  return absolute_path("keymoat",
                       value && value->starts_with('/') ? *value : home_folder() + below_home);
}

void collect_links(const std::string& path, Strings& links) {
  constexpr size_t max_links = 64;
  if (path == "/" || links.size() > max_links) return;
  collect_links(parent_path(path), links);
  const auto target = link_target(path);
  const auto folder = target ? real_path(parent_path(path)) : std::nullopt;
  if (!folder) return;
  links.push_back(absolute_path("./" + std::string(file_name(path)), *folder));
  collect_links(target->starts_with('/') ? *target : *folder + "/" + *target, links);
}

}  // namespace

std::optional<std::string> variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value && *value ? std::optional<std::string>(value) : std::nullopt;
}

std::string home_folder() {
  const auto home = variable("HOME");
  return home && home->starts_with('/') ? absolute_path(*home, "/") : account_home_folder();
}

std::string account_home_folder() {
  // Once, since a confined process can no longer ask.
  static const std::string listed = [] {
    const passwd* user = ::getpwuid(::geteuid());
    if (!user) throw Failure("cannot find your home folder; set HOME");
    return std::string(user->pw_dir);
  }();
  return listed;
}

std::string config_folder() { return xdg_folder("XDG_CONFIG_HOME", "/.config"); }

std::string state_folder() { return xdg_folder("XDG_STATE_HOME", "/.local/state"); }

std::string current_folder() {
  const auto folder = real_path(".");
  if (!folder) throw Failure(with_errno("cannot find the current folder"));
  return *folder;
}

void make_folders(const std::string& path) {
  if (is_folder(path)) return;
  make_folders(parent_path(path));
  if (::mkdir(path.c_str(), 0700) != 0 && !(errno == EEXIST && is_folder(path))) {
    throw Failure("cannot create the folder " + with_errno(path));
  }
}

std::string absolute_path(std::string_view path, const std::string& folder) {
  std::string whole(path);
  if (path == "~" || path.starts_with("~/")) whole.replace(0, 1, home_folder());
  if (!whole.starts_with('/')) whole = folder + "/" + whole;
  std::string clean;
  for (const std::string_view part : split(whole, '/')) {
    if (!part.empty() && part != ".") clean.append("/").append(part);
  }
  return clean.empty() ? "/" : clean;
}

// Not `fs::canonical`, after which errno need not say why it failed.
std::string expand_leading_variable(const std::string& path) {
  const size_t sign = path.find(":-");
  const size_t end = path.find('}', sign);
  if (!path.starts_with("${") || end == std::string::npos) return path;
  return variable(path.substr(2, sign - 2)).value_or(path.substr(sign + 2, end - sign - 2)) +
         path.substr(end + 1);
}

std::optional<std::string> real_path(const std::string& path) {
  std::array<char, PATH_MAX> resolved;
  if (!::realpath(path.c_str(), resolved.data())) return std::nullopt;
  return resolved.data();
}

Strings links_on_the_way(const std::string& path) {
  Strings links;
  collect_links(path, links);
  return links;
}

std::optional<std::string> link_target(const std::string& path) {
  std::error_code fault;
  const fs::path target = fs::read_symlink(path, fault);
  return fault ? std::nullopt : std::optional(target.string());
}

bool path_exists(const std::string& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

bool is_regular_file(const std::string& path) {
  std::error_code ignored;
  return fs::is_regular_file(path, ignored);
}

std::string parent_path(std::string_view path) {
  const size_t slash = path.rfind('/');
  if (slash == std::string_view::npos) return ".";
  return std::string(path.substr(0, std::max<size_t>(slash, 1)));
}

std::string_view file_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

bool is_within(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) &&
         (path.size() == folder.size() || folder == "/" || path[folder.size()] == '/');
}

bool is_within_any(std::string_view path, const Strings& folders) {
  return std::ranges::any_of(folders, [&](const auto& folder) { return is_within(path, folder); });
}

std::string path_below(std::string_view path, std::string_view folder) {
  return std::string(path.substr(std::min(path.size(), folder.size() + (folder != "/"))));
}

}  // namespace keymoat::inline base
