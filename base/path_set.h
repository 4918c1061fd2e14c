// Sets and maps that are ordered by path, so that no search has to visit every entry.
#pragma once

#include <optional>
#include <set>
#include <string>

namespace keymoat::inline base {

using PathSet = std::set<std::string, std::less<>>;

// The longest of `paths` that `path` is within.
template <class ByPath>
std::optional<std::string_view> innermost_around(std::string_view path, const ByPath& paths) {
  while (!paths.contains(path)) {
    const size_t slash = path.rfind('/');
    if (path == "/" || slash == std::string_view::npos) return std::nullopt;
    path = path.substr(0, std::max<size_t>(slash, 1));
  }
  return path;
}

// Stands in for std::ranges::subrange, which clang 14 cannot compile.
template <class Iterator>
struct EntryRange {
  explicit EntryRange(std::pair<Iterator, Iterator> ends) : first(ends.first), last(ends.second) {}
  Iterator begin() const { return first; }
  Iterator end() const { return last; }
  bool empty() const { return first == last; }

  Iterator first;
  Iterator last;
};

// Those that lie below `folder`.
template <class ByPath>
auto entries_below(const std::string& folder, ByPath& paths) {
  constexpr char after_slash = '/' + 1;
  const std::string start = folder == "/" ? "" : folder;
  return EntryRange(
      std::pair(paths.upper_bound(start + '/'), paths.lower_bound(start + after_slash)));
}

}  // namespace keymoat::inline base
