#include "sandbox/git/settings.h"

namespace keymoat::inline sandbox {
namespace {

// Patterns of keys, with a blank between them.
bool is_among(std::string_view patterns, std::string_view key) {
  return std::ranges::any_of(split(patterns, ' '), [&](std::string_view pattern) {
    return matches_wildcard(pattern, key);
  });
}

constexpr std::string_view shown_inside =
    "core.* user.* author.* committer.* add.* advice.* alias.* am.* apply.* attr.* blame.* "
    "branch.* checkout.* clean.* clone.* color.* column.* commit.* diff.* feature.* fetch.* "
    "filter.* format.* gc.* gpg.format grep.* i18n.* index.* init.* lfs.* log.* mailmap.* merge.* "
    "notes.* pack.* pretty.* protocol.* pull.* push.* rebase.* remote.pushdefault repack.* "
    "rerere.* revert.* safe.* sparse.* splitindex.* stash.* status.* submodule.* tag.* trailer.* "
    "transfer.* url.* versionsort.* worktree.*";
// These log in, or only present things through a program that may be absent inside.
constexpr std::string_view never_shown =
    "core.askpass core.sshcommand core.gitproxy core.pager core.fsmonitor diff.external "
    "lfs.customtransfer.* lfs.standalonetransferagent";

// With any value, these run no program and send nothing anywhere new.
constexpr std::string_view harmless =
    "core.autocrlf core.eol core.safecrlf core.filemode core.symlinks core.ignorecase "
    "core.precomposeunicode core.logallrefupdates core.repositoryformatversion core.quotepath "
    "core.sparsecheckout core.sparsecheckoutcone core.whitespace core.abbrev core.commentchar "
    "core.compression core.longpaths core.splitindex core.commitgraph core.preloadindex "
    "extensions.worktreeconfig extensions.relativeworktrees user.name user.email author.name "
    "author.email committer.name committer.email advice.* color.* column.* rerere.* index.* "
    "branch.*.merge branch.*.rebase branch.*.description branch.*merge-base branch.sort "
    "branch.autosetup* pull.rebase pull.ff push.default push.autosetupremote push.followtags "
    "fetch.prune merge.ff merge.conflictstyle merge.renames rebase.autostash rebase.autosquash "
    "rebase.updaterefs init.defaultbranch gc.auto gc.autodetach maintenance.auto diff.algorithm "
    "diff.renames diff.colormoved log.date log.decorate commit.verbose tag.sort submodule.active "
    "submodule.*.active submodule.*.branch submodule.*.shallow lfs.repositoryformatversion "
    "lfs.*.access lfs.*locksverify";
constexpr std::string_view harmless_when_new =
    "core.bare extensions.objectformat extensions.refstorage extensions.partialclone "
    "commit.gpgsign tag.gpgsign remote.*.promisor remote.*.partialclonefilter remote.*.mirror";
constexpr std::string_view harmless_for_remote =
    "remote.*.fetch remote.*.tagopt remote.*.prune remote.*.gh-resolved";
// The sections in which git, or a tool that is known to extend it, has settings that are not.
constexpr std::string_view risky_sections =
    "alias.* branch.* browser.* core.* credential.* delta.* diff* extensions.* fetch.* filter.* "
    "gc.* gitflow.* gpg.* gui* help.* hook.* http* imap.* include* init.* instaweb.* interactive.* "
    "lfs.* maintenance.* man.* merge* pager.* protocol.* pull.* receive.* remote* safe.* "
    "sendemail.* sequence.* ssh.* status.* submodule.* tar.* trailer.* upload* url.* web.*";

// What `git lfs install` writes.
const GitSettings lfs_filter = {{"filter.lfs.clean", "git-lfs clean -- %f"},
                                {"filter.lfs.smudge", "git-lfs smudge -- %f"},
                                {"filter.lfs.process", "git-lfs filter-process"},
                                {"filter.lfs.required", "true"}};

bool has_login_in_url(std::string_view text) {
  const size_t scheme = text.find("://");
  if (scheme == std::string_view::npos || !contains(text.substr(0, scheme), "http")) return false;
  const std::string_view authority = split(text.substr(scheme + 3), '/').front();
  const std::string_view login = authority.substr(0, authority.rfind('@'));
  // A short name alone is a user's; a long one is a token.
  return contains(authority, "@") && (contains(login, ":") || login.size() >= 20);
}

// Errs on the safe side: a command that is left out fails loudly.
bool may_hold_secret(const GitSetting& setting) {
  if (holds_login(setting)) return true;
  if (is_among("user.name user.email author.* committer.*", setting.key) || names_file(setting) ||
      names_folder(setting))
    return false;
  if (is_among("*token* *secret* *passw* *apikey*", setting.key.substr(setting.key.rfind('.'))) ||
      is_among("*token* *secret* *pass* *bearer* *key=* *-key*", lower(setting.value)) ||
      icontains(setting.value, " -k "))
    return true;
  if (setting.key == "user.signingkey") return false;
  size_t run = 0;
  return std::ranges::any_of(setting.value, [&](char c) {
    constexpr size_t shortest_key = 20;
    return (run = is_alnum(c) ? run + 1 : 0) >= shortest_key;
  });
}

// A place that git reaches by itself, with no helper program and no option for ssh.
bool is_plain_url(const std::string& url) {
  if (url.empty() || url.starts_with('-') || contains(url, "::") || contains(url, "://-") ||
      contains(url, "@-") || std::ranges::any_of(url, is_control))
    return false;
  return !contains(url, "://") || is_among("https://* http://* ssh://* git://* file://*", url);
}

class EditJudge {
 public:
  explicit EditJudge(const ConfigEdits& change) : change_(change) {}

  bool is_safe(const std::string& key) const {
    const Strings& values = change_.edits.at(key);
    const std::string name = subsection_of(key);
    if (key.starts_with("remote.") && !name.empty()) return is_safe_for_remote(key, name, values);
    if (values.empty() && is_among("branch.* submodule.* core.worktree", key)) return true;
    if (is_among("branch.*.remote branch.*.pushremote remote.pushdefault", key))
      return all(values, [&](const auto& remote) { return remote == "." || has_remote(remote); });
    if (const std::string remote = "branch." + name + ".remote";
        key == "branch." + name + ".merge" && change_.edits.contains(remote))
      return is_safe(remote);
    if (is_among("submodule.*.url", key))
      return !change_.host.contains(key) && all(values, is_plain_url);
    if (is_among("submodule.*.update", key))
      return all(values, [](const std::string& value) { return !contains(value, "!"); });
    if (key == "core.worktree")
      return !change_.worktree.empty() && values == Strings{change_.worktree};
    if (values.size() == 1 && listed(lfs_filter, GitSetting{key, values[0]})) return true;
    return is_among(harmless, key) || (is_fresh() && is_among(harmless_when_new, key)) ||
           (change_.host_took_part && !is_among(risky_sections, key));
  }

 private:
  template <class Test>
  static bool all(const Strings& values, const Test& test) {
    return std::ranges::all_of(values, test);
  }

  bool is_fresh() const { return change_.is_new_repository || change_.host_took_part; }

  bool is_safe_for_remote(const std::string& key, const std::string& remote,
                          const Strings& values) const {
    const std::string url = "remote." + remote + ".url";
    if (change_.edits.contains(url) && change_.edits.at(url).empty()) return values.empty();
    if (!is_among("remote.*.url remote.*.pushurl", key)) {
      return has_remote(remote) && (is_among(harmless_for_remote, key) ||
                                    (is_fresh() && is_among(harmless_when_new, key)));
    }
    // A remote that is new here may only be an old one under another name.
    return !change_.host.contains(url) && all(values, [&](const std::string& value) {
      return is_fresh() ? is_plain_url(value) : is_known_url(value);
    });
  }

  bool is_known_url(const std::string& url) const {
    return std::ranges::any_of(change_.host, [&](const auto& setting) {
      return is_among("remote.*.url remote.*.pushurl", setting.first) &&
             listed(setting.second, url);
    });
  }

  // Once the safe edits are made.
  bool has_remote(const std::string& remote) const {
    const std::string url = "remote." + remote + ".url";
    if (!change_.edits.contains(url)) return change_.host.contains(url);
    return !change_.edits.at(url).empty() && (change_.host.contains(url) || is_safe(url));
  }

  const ConfigEdits& change_;
};

}  // namespace

bool goes_into_sandbox(const GitSetting& setting) {
  // A rewrite to SSH would take a URL that works inside to one that cannot.
  const bool leads_to_ssh = is_among("url.ssh://* url.*@*:*", setting.key);
  return is_among(shown_inside, setting.key) && !is_among(never_shown, setting.key) &&
         !leads_to_ssh && !may_hold_secret(setting);
}

bool names_file(const GitSetting& setting) {
  return is_among(
      "core.excludesfile core.attributesfile commit.template mailmap.file blame.ignorerevsfile "
      "diff.orderfile format.signaturefile",
      setting.key);
}

bool names_folder(const GitSetting& setting) {
  return is_among("core.hookspath init.templatedir", setting.key);
}

bool is_include(const GitSetting& setting) {
  return is_among("include.path includeif.*.path", setting.key);
}

bool may_be_command(const GitSetting& setting) {
  return is_among(
      "core.fsmonitor core.sshcommand core.askpass core.editor core.pager pager.* sequence.editor "
      "filter.* diff.external diff.*.command diff.*.textconv merge.*.driver credential.*helper "
      "gpg.*program hook.*.command",
      setting.key);
}

bool holds_login(const GitSetting& setting) {
  return icontains(setting.value, "authorization:") || has_login_in_url(setting.key) ||
         has_login_in_url(setting.value);
}

std::string without_login(const std::string& value, const std::string& mark) {
  if (!has_login_in_url(value)) return "X-Keymoat: " + mark;
  const size_t start = value.find("://") + 3;
  return value.substr(0, start) + mark + value.substr(value.rfind('@', value.find('/', start)));
}

GitValues unsafe_edits(const ConfigEdits& change) {
  const EditJudge judge(change);
  GitValues unsafe = change.edits;
  std::erase_if(unsafe, [&](const auto& edit) { return judge.is_safe(edit.first); });
  return unsafe;
}

}  // namespace keymoat::inline sandbox
