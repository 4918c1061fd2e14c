// git's files, which a sandbox can write: the configuration, the index, patterns of paths, and
// tables of refs.
#include "sandbox/git/ignore_pattern.h"
#include "sandbox/git/index_file.h"
#include "sandbox/git/settings.h"
#include "sandbox/workspace/reftable.h"
#include "tests/fuzz/fuzz.h"

namespace keymoat::fuzz {

// The first line is a value to set, and the rest a file.
void git_config(std::string_view input) {
  const auto [value, text] = first_line_and_rest(input);
  const Result<GitSettings> settings = parse_git_config(text);
  if (!settings || contains(value, std::string_view("\0", 1))) return;
  const Result<GitSettings> again = parse_git_config(format_git_config(*settings));
  require(again && *again == *settings, "what is written reads back the same");

  const GitValues before = values_of(*settings);
  GitValues after = before;
  std::erase_if(after,
                [&](const auto& entry) { return hash_of(entry.first) % 3 == hash_of(input) % 3; });
  if (!after.empty()) after.begin()->second.emplace_back(value);
  after["core.added"] = {std::string(value)};
  const GitValues edits = differences(before, after);
  const Result<std::string> edited = edit_git_config(text, edits);
  const Result<GitSettings> result = edited ? parse_git_config(*edited) : Error{};
  require(result && values_of(*result) == after, "an edit changes its own keys and no others");

  const GitValues unsafe = unsafe_edits({before, {}, "", true, true});
  require(before.contains("core.fsmonitor") == unsafe.contains("core.fsmonitor"),
          "a setting that runs a program is never safe");
}

void git_index(std::string_view input) {
  for (const ObjectFormat format : {ObjectFormat::sha1, ObjectFormat::sha256}) {
    const auto parse = [&](std::string_view bytes) {
      return GitIndex::parse(std::string(bytes), format,
                             [&](const std::string&) { return std::string(input); });
    };
    const std::optional<GitIndex> index = parse(input);
    std::string changed(input);
    edit_index(changed, format, {{0, 0}, {1000, 1000}, {{"e", {}}}});
    if (!index) continue;
    for (const IndexEntry& entry : index->below(""))
      require(index->find(entry.path), "it is sorted");
    const std::optional<GitIndex> other = parse(changed);
    require(other && other->digest() == index->digest(), "a new owner changes nothing staged");
  }
}

// The first line is a pattern, and the rest a path.
void git_pattern(std::string_view input) {
  const auto [line, path] = first_line_and_rest(input);
  if (contains(input, std::string_view("\0", 1))) return;
  const std::string name(path.substr(path.rfind('/') + 1));
  if (const auto pattern = IgnorePattern::parse(line); pattern && pattern->matches(path, true))
    require(pattern->may_match_name(name.c_str()), "the quick test passes every match");
  const auto parts = split(path, '/');
  if (listed(parts, "") || listed(parts, ".")) return;
  const auto exact = IgnorePattern::parse(IgnorePattern::line_for(path));
  require(exact && exact->matches(path, false), "a path matches its own pattern");
}

void git_reftable(std::string_view input) {
  require(reflog_blocks_of(input).size() <= max_reftable_size, "the result is bounded");
}

}  // namespace keymoat::fuzz
