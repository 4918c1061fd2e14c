#include "engine/plan/git_config.h"

#include "base/folders.h"
#include "engine/plan/git_logins.h"
#include "sandbox/git/config_file.h"
#include "sandbox/git/ignore_pattern.h"

namespace keymoat::inline engine {
namespace {

// Shell scripts for a sandbox in which some tracked files cannot be written. git only reports a
// file that it cannot replace and goes on, which leaves the tree half at one commit and half at
// another.
constexpr const char* git_front_script =
#include "git-wrapper.sh.inc"
    ;
constexpr const char* git_filter_script =
#include "git-filter.sh.inc"
    ;

std::string git_file(const std::string& name) { return std::string(git_files_folder) + "/" + name; }

struct CoverRules {
  std::string excludes;
  std::string attributes;
};

// `covered` are the covered paths of that repository.
CoverRules rules_for(const RepositoryView& view, const Layout& layout, const Strings& covered,
                     const PathSet& hidden) {
  CoverRules rules;
  const auto line_for = [&](const std::string& path) {
    return IgnorePattern::line_for(path_below(path, view.top));
  };
  const auto set = [&](const std::string& path, const std::string& attribute) {
    for (const char* suffix : {" ", "/** "})
      rules.attributes += line_for(path) + suffix + attribute + "\n";
  };
  // The filter runs for each file that git reads, which must then be few.
  if (view.has_fresh_index && !layout.is_writable(view.top)) {
    rules.attributes = "* filter=keymoat-read-only\n";
    set(layout.workspace(), "!filter");
  }
  for (const std::string& path : covered) {
    if (hidden.contains(path)) rules.excludes += line_for(path) + "\n";
    set(path, hidden.contains(path) ? "filter=keymoat-hidden" : "filter=keymoat-read-only");
  }
  return rules;
}

// Returns the setting that brings the rules in, for that repository alone. The guard adds to the
// rules when it covers a new file.
GitSetting add_rule_files(Layout& layout, const Survey& survey, const RepositoryView& view,
                          const CoverRules& rules) {
  const std::string prefix = rules_prefix(survey, view);
  const std::string filter = "sh " + git_file("filter");
  layout.add_file(prefix + "-excludes", view.excludes + "\n" + rules.excludes);
  layout.add_file(prefix + "-attributes", rules.attributes + view.attributes);
  layout.add_file(prefix + "-config",
                  format_git_config({
                      {"core.excludesfile", prefix + "-excludes"},
                      {"core.attributesfile", prefix + "-attributes"},
                      {"filter.keymoat-hidden.clean", filter + " hidden %f"},
                      {"filter.keymoat-hidden.smudge", filter + " hidden-checkout %f"},
                      {"filter.keymoat-hidden.required", "true"},
                      {"filter.keymoat-read-only.clean",
                       view.head.empty() ? "cat"
                                         : filter + " read-only %f " + shell_word(view.head) + " " +
                                               accepted_index_file},
                      {"filter.keymoat-read-only.smudge", filter + " checkout %f"},
                      {"filter.keymoat-read-only.required", "true"},
                  }));
  return {"includeif.gitdir:" + IgnorePattern::line_for(view.git_folder.substr(1)) + ".path",
          prefix + "-config"};
}

GitSettings add_cover_rules(Layout& layout, const Survey& survey) {
  std::map<const RepositoryView*, Strings> covered;
  for (const std::string& path : layout.covered()) {
    if (!contains(path + "/", "/.git/")) covered[innermost_view(survey, path)].push_back(path);
  }
  const PathSet hidden = layout.hidden();
  GitSettings settings;
  for (const RepositoryView& view : survey.repositories) {
    const CoverRules rules = rules_for(view, layout, covered[&view], hidden);
    settings.push_back(add_rule_files(layout, survey, view, rules));
  }
  return settings;
}

// Where the workspace's own repository may track files that the sandbox cannot write.
void add_git_front(Layout& layout, const Survey& survey) {
  if (survey.repositories.empty() || survey.repositories.front().head.empty()) return;
  const std::string& top = survey.repositories.front().top;
  const auto is_unchanged = [](const std::string& paths) {
    return "  \"$git\" diff --quiet --no-relative --no-ext-diff --ignore-submodules \"$@\" --" +
           paths + " 2>/dev/null\n  [ $? != 1 ] || return\n";
  };
  const auto with = [&](const std::string& path) {
    return " " + shell_word(":(top,literal)" + path_below(path, top));
  };
  const auto without = [&](const std::string& path) {
    return " " + shell_word(":(top,literal,exclude)" + path_below(path, top));
  };
  const PathSet hidden = layout.hidden();
  std::string covered;
  for (const std::string& path : layout.covered()) {
    const bool is_tracked =
        survey.tracked.contains(path) || !entries_below(path, survey.tracked).empty();
    if (is_within(path, layout.workspace()) && !contains(path + "/", "/.git/") &&
        (!hidden.contains(path) || is_tracked || is_folder(path)))
      covered += with(path);
  }
  std::string tests = covered.empty() ? "" : is_unchanged(covered);
  const PathSet writable = layout.shared_places().writable;
  for (const std::string& path : layout.read_only_shares()) {
    if (!is_within(parent_path(path), top)) continue;
    std::string paths = with(path);
    for (const std::string& below : entries_below(path, writable)) paths += without(below);
    tests += is_unchanged(paths);
  }
  if (top != layout.workspace() && !layout.is_writable(top))
    tests += is_unchanged(" :/" + without(layout.workspace()));
  if (tests.empty()) return;
  layout.add_file(std::string(own_programs_folder) + "/git",
                  "#!/bin/sh\ntop=" + shell_word(top) +
                      "\nstart=" + shell_word(survey.repositories.front().head) +
                      "\naccepted=" + accepted_index_file + "\nis_unaffected() {\n" + tests +
                      "}\n" + git_front_script,
                  true);
}

}  // namespace

void add_git_config(Layout& layout, const Grant& grant, const Survey& survey) {
  // For the reason, see `terminate_tls` in proxy/http/web.cpp.
  GitSettings first = {{"http.version", "HTTP/1.1"}};
  GitSettings overrides = add_cover_rules(layout, survey);
  if (!overrides.empty()) layout.add_file(git_file("filter"), git_filter_script);
  // A list of expected programs would not have it.
  if (grant.task().monitor.expected_programs.empty()) add_git_front(layout, survey);
  // Unless a filter is required, git records the raw file when the filter cannot run.
  for (const std::string& name : survey.git_filters) {
    for (const char* way : {".clean", ".smudge"}) first.push_back({"filter." + name + way, "cat"});
    overrides.push_back({"filter." + name + ".required", "true"});
  }
  GitHelper helper = git_helper_for(grant.keys(), git_file("login"));
  if (!helper.script.empty()) layout.add_file(git_file("login"), helper.script);
  GitSettings& last = helper.settings;
  last.push_back({"include.path", added_git_config_file});
  if (!overrides.empty()) {
    layout.add_file(git_overrides_file, format_git_config(overrides));
    last.push_back({"include.path", git_overrides_file});
  }
  for (const FileCopy& file : survey.git_files) {
    if (!layout.shows(file.path)) layout.add_file(file.path, file.text);
  }
  layout.add_file(git_config_file,
                  format_git_config(first) + survey.git_config + format_git_config(last));
}

}  // namespace keymoat::inline engine
