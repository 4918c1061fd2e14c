#include "base/git_file.h"

#include "base/broker.h"
#include "base/folders.h"
#include "base/units.h"

namespace keymoat {
namespace {

// Every value of `name` in the sections whose heading starts with `section`.
Strings git_settings(std::string_view config, std::string_view section, std::string_view name) {
  Strings values;
  bool in_section = false;
  for (const std::string_view written : split(config, '\n')) {
    const std::string_view line = trim(written);
    if (line.starts_with('[')) in_section = iequals(line.substr(1, section.size()), section);
    const size_t equals = line.find('=');
    if (in_section && equals != std::string_view::npos &&
        iequals(trim(line.substr(0, equals)), name)) {
      values.emplace_back(trim(line.substr(equals + 1)));
    }
  }
  return values;
}

std::string last_setting(std::string_view config, const std::string& section,
                         std::string_view name) {
  const Strings values = git_settings(config, section + "]", name);
  return values.empty() ? "" : values.back();
}

bool has_login_in_url(std::string_view config) {
  for (const std::string_view line : split(config, '\n')) {
    const size_t start = line.find("://");
    if (contains(lower(line), "authorization:")) return true;
    if (start == std::string_view::npos || !contains(line.substr(0, start), "http")) continue;
    const std::string_view authority =
        line.substr(start + 3, line.find('/', start + 3) - start - 3);
    const std::string_view login = authority.substr(0, authority.rfind('@'));
    // A short name alone is a user's; a long one is a token.
    if (contains(authority, "@") && (contains(login, ":") || login.size() >= 20)) return true;
  }
  return false;
}

}  // namespace

std::optional<std::string> follow_git_path(std::string_view path, const std::string& from) {
  return trim(path).empty() ? std::nullopt : real_path(absolute_path(trim(path), from));
}

GitFile GitFile::read(const std::string& path) {
  // A sandbox may have left a named pipe here, which would block.
  if (!is_regular_file(path)) return {};
  if (Broker::current) return Broker::current->read_git_file(path);
  const Result<std::string> read = read_file(path, mib);
  if (!read) return {};
  const std::string_view text = *read;
  const std::string_view pointer = file_name(path) == "gitdir"   ? text
                                   : text.starts_with("gitdir:") ? text.substr(7)
                                                                 : "";
  return {follow_git_path(pointer, parent_path(path)).value_or(""),
          git_settings(text, "include", "path"),
          last_setting(text, "core", "worktree"),
          last_setting(text, "core", "hookspath"),
          last_setting(text, "user", "name"),
          last_setting(text, "user", "email"),
          has_login_in_url(text)};
}

}  // namespace keymoat
