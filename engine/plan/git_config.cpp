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

// Stands before git on PATH, and refuses the usual commands that would meet such a file. What comes
// before it sets `top` and `accepted`, which is `accepted_index_file`, and defines `is_unaffected`,
// which takes the arguments of `git diff`.
constexpr const char* git_front_script = R"sh(
IFS=:
for folder in $PATH; do
  git=$folder/git
  if [ -x "$git" ] && ! [ "$git" -ef "$0" ]; then break; fi
done
unset IFS

check() {
  is_unaffected "$@" && return
  echo "keymoat: git $command would change files that are read-only in this sandbox; nothing was done" >&2
  exit 1
}

commit_for() {
  [ "$1" = - ] && set -- '@{-1}'
  "$git" rev-parse -q --verify "$1^{commit}" ||
    "$git" for-each-ref --count=1 --format='%(objectname)' "refs/remotes/*/$1"
}

# For a command that changes the index and no file. If the filter objects to no file before it, the
# differences that it leaves are meant.
only_stages() {
  "$git" diff --no-ext-diff --no-textconv --ignore-submodules --numstat >/dev/null 2>&1 || exit 0
  "$git" rev-parse --path-format=absolute --git-path index
  exit 0
}

# Prints the path of the index if it is to be accepted after the command.
examine() (
  while [ $# -gt 0 ]; do
    case $1 in
      -C) cd "$2" 2>/dev/null || exit 0; shift 2 ;;
      -c) shift 2 ;;
      --git-dir* | --work-tree*) exit 0 ;;
      -*) shift ;;
      *) break ;;
    esac
  done
  if alias=$("$git" config --get "alias.$1" 2>/dev/null); then
    shift
    set -f
    set -- $alias "$@"
  fi
  command=$1
  case $command in
    checkout | switch | merge | rebase | pull | reset | cherry-pick | revert | stash) shift ;;
    restore | rm) shift ;;
    *) exit 0 ;;
  esac
  [ "$("$git" rev-parse --show-toplevel 2>/dev/null)" = "$top" ] || exit 0
  case "$command $* " in
    reset*" --hard "* | reset*" --keep "* | reset*" --merge "*) ;;
    restore*" --worktree "* | restore*" -W "*) exit 0 ;;
    reset* | restore*" --staged "* | restore*" -S "* | rm*" --cached "*) only_stages ;;
    restore* | rm*) exit 0 ;;
  esac
  case "$command $* " in
    *" -- "?* | *" --help "* | "stash "[!-\ ps]* | "stash pop"* | "stash show"*) exit 0 ;;
    stash*) set -- HEAD ;;
    reset*) [ $# -gt 1 ] || set -- HEAD ;;
    pull*)
      for word; do shift; case $word in -*) ;; *) set -- "$@" "$word" ;; esac; done
      "$git" fetch -q "$@" 2>/dev/null || exit 0
      set -- FETCH_HEAD ;;
    "rebase  " | "merge  ") set -- '@{upstream}' ;;
  esac
  if [ "$command" = checkout ] && [ $# -gt 1 ] && [ "${1#-}" = "$1" ] && [ -e "$2" ]; then exit 0; fi
  names_branch=
  for word; do
    if [ "$names_branch" ]; then names_branch=; continue; fi
    case $command:$word in
      *:--*) continue ;;
      checkout:-*[bB] | switch:-*[cC]) names_branch=yes; continue ;;
      *:-?*) continue ;;
    esac
    commit=$(commit_for "$word" 2>/dev/null) && [ -n "$commit" ] || continue
    case $command in
      merge | pull) is_unaffected HEAD "$commit" || check "HEAD...$commit" ;;
      cherry-pick | revert) check "$commit^!" ;;
      reset | stash) check "$commit" ;;
      *) check HEAD "$commit" ;;
    esac
  done
)

index=$(examine "$@" </dev/null) || exit
[ "$index" ] || exec "$git" "$@"
"$git" "$@"
status=$?
cp "$index" "$accepted" 2>/dev/null
exit $status
)sh";

// git's filter for such files, in case a command has met one all the same. It keeps git from
// recording the old content as a change.
constexpr const char* git_filter_script = R"sh(mode=$1 path=$2 start=$3 accepted=$4
refuse() { echo "keymoat: $path $1" >&2; exit 1; }
# An export, such as `git archive`, does not lock the index.
is_checkout() { [ -e "$(git rev-parse --git-path index.lock)" ]; }
if [ -w "./$path" ]; then exec cat; fi
case $mode in
  hidden)
    git cat-file blob ":0:$path" 2>/dev/null || git cat-file blob ":2:$path" 2>/dev/null ||
      refuse "is hidden in this sandbox, so git cannot record it"
    exit ;;
  read-only)
    was=$(git rev-parse -q --verify "$start:$path")
    staged() { git rev-parse -q --verify ":0:$path"; }
    if [ "$was" != "$(staged)" ] &&
      ! { [ -e "$accepted" ] && [ "$(staged)" = "$(export GIT_INDEX_FILE="$accepted"; staged)" ]; } &&
      [ "$was" = "$(git hash-object --no-filters -- "$path")" ]; then
      refuse "is read-only in this sandbox and still as in $start; git cannot record that"
    fi ;;
  checkout)
    [ -e "./$path" ] || ! is_checkout ||
      refuse "cannot be made, since its folder is read-only in this sandbox" ;;
  hidden-checkout)
    place=./$path
    until [ -e "$place" ]; do place=${place%/*}; done
    [ "$place" = "./$path" ] || [ -w "$place" ] || ! is_checkout ||
      refuse "cannot be made, since its folder is hidden in this sandbox" ;;
esac
exec cat
)sh";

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
    return "  \"$git\" diff --quiet --no-ext-diff --ignore-submodules \"$@\" --" + paths +
           " 2>/dev/null\n  [ $? != 1 ] || return\n";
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
                  "#!/bin/sh\ntop=" + shell_word(top) + "\naccepted=" + accepted_index_file +
                      "\nis_unaffected() {\n" + tests + "}\n" + git_front_script,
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
