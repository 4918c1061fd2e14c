#include "engine/plan/git_access.h"

#include <fcntl.h>
#include <unistd.h>

#include <boost/json/serialize.hpp>

#include "base/folders.h"
#include "policy/git_rule.h"
#include "policy/ssh_rule.h"
#include "vault-adapters/key_program.h"

namespace keymoat::inline engine {
namespace {

// Prints the login for the URL as HTTP's Basic scheme has it. It runs in the user's home, so no
// helper that a repository names is used.
constexpr const char* ask_credential_helper = R"sh(
login=$(printf 'url=%s\n' "$1" |
  GIT_TERMINAL_PROMPT=0 GIT_ASKPASS= SSH_ASKPASS= GCM_INTERACTIVE=never git credential fill) || exit
field() { printf '%s\n' "$login" | sed -n "s/^$1=//p"; }
test "$2" = try || printf '%s:%s' "$(field username)" "$(field password)" | base64 -w0)sh";

// Nothing if it fails.
std::optional<std::string> output_on_host(const Strings& words, const std::string& workspace) {
  Program program = key_program(words, {workspace});
  const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
  Pipe output;
  program.fds = {null.get(), output.write.get(), null.get()};
  const pid_t child = must(spawn(program));
  output.write.reset();
  const Result<std::string> text = read_all(output.read.get(), mib);
  output.read.reset();
  return wait_for(child) == 0 && text ? std::optional(*text) : std::nullopt;
}

struct GitRemote {
  // Nothing for a folder, or a transport other than HTTPS and SSH.
  static std::optional<GitRemote> parse(std::string_view url);

  bool is_ssh = false;
  std::string start;  // of the URL, before the path
  std::string user, host, port, path;
};

std::optional<GitRemote> GitRemote::parse(std::string_view url) {
  const size_t scheme = url.find("://");
  const bool is_short = scheme == std::string_view::npos;  // [USER@]HOST:PATH
  GitRemote remote{is_short || url.starts_with("ssh://")};
  const size_t first = is_short ? 0 : scheme + 3;
  const size_t end = url.find(is_short ? ':' : '/', first);
  if (end == std::string_view::npos || (!remote.is_ssh && !url.starts_with("https://")))
    return std::nullopt;
  std::string_view host = url.substr(first, end - first);
  remote.start = url.substr(0, end + 1);
  remote.path = url.substr(end + 1);
  if (const size_t at = host.rfind('@'); at != std::string_view::npos) {
    remote.user = host.substr(0, std::min(at, host.find(':')));
    host.remove_prefix(at + 1);
  }
  if (const size_t colon = host.rfind(':');
      colon != std::string_view::npos && !host.ends_with(']')) {
    remote.port = host.substr(colon + 1);
    host = host.substr(0, colon);
  }
  remote.host = host;
  return host.empty() || contains(host, "/") ? std::nullopt : std::optional(remote);
}

// The settings that `ssh -G` prints, each with its values.
using SshSettings = std::map<std::string, Strings>;

// The files in which ssh looks for a server's key. One that is absent stays, so that no sandbox can
// create it. One that ssh would pass over, such as /dev/null, is left out.
Strings known_hosts_files_in(SshSettings& settings) {
  std::string lines = join(settings["userknownhostsfile"], "\n") + "\n" +
                      join(settings["globalknownhostsfile"], "\n");
  // `ssh -G` quotes nothing, so a blank ends a path only if another path follows.
  lines = replace_all(replace_all(lines, " /", "\n/"), " ~/", "\n~/");
  // ssh takes the home from the user's account, even where $HOME names another.
  const std::string accounts = absolute_path(".ssh", account_home_folder());
  Strings files;
  for (const std::string_view path : split(lines, '\n')) {
    if (!path.starts_with('/') && !path.starts_with("~/")) continue;
    const std::string file = absolute_path(
        is_within(path, accounts) ? "~/.ssh/" + path_below(path, accounts) : std::string(path));
    if (!path_exists(file) || (is_regular_file(file) && ::access(file.c_str(), R_OK) == 0))
      files.push_back(file);
  }
  // Then ssh takes any key, and the least that keymoat asks is that it be in the usual files.
  if (listed(settings["stricthostkeychecking"], "false"))
    std::ranges::copy(usual_known_hosts_files(), std::back_inserter(files));
  if (files.empty()) throw Failure("--git: your ssh settings name no file of known hosts");
  return files;
}

class GitAccessPlan {
 public:
  GitAccessPlan(const std::string& workspace, const Task& task)
      : workspace_(workspace), task_(task) {}

  // Gives the URL that git must use inside.
  std::string add(GitRemote remote, const Strings& push) {
    const std::optional<std::string> name = repository_name(remote.path);
    if (!name)
      throw Failure("--git cannot name the repository " + quote(remote.path) + " in a rule");
    boost::json::object git{{"repos", *name}};
    if (!push.empty()) git["push"] = boost::json::array(push.begin(), push.end());
    boost::json::object rule{{"git", git}};
    const std::string login =
        remote.is_ssh ? add_ssh(remote, rule) : add_https(remote, *name, rule);
    rules.push_back(boost::json::serialize(rule));
    access.lines.push_back("git: may fetch " + remote.host + "/" + *name +
                           (push.empty() ? "" : " and push to " + join(push, ", ")) + ", with " +
                           login);
    return remote.start + remote.path;
  }

  GitAccess access;
  Strings rules;
  boost::json::object credentials;
  boost::json::object ssh_tasks;  // one for each SSH key, which is known by the rule that uses it

 private:
  const Credential* own_key_for(const std::string& place) const {
    const Endpoint endpoint = must(Endpoint::parse(place), "--git");
    for (const auto& credential : task_.credentials) {
      if (credential->is_bound_to(endpoint)) return credential.get();
    }
    return nullptr;
  }

  std::string add_https(const GitRemote& remote, const std::string& name,
                        boost::json::object& rule) {
    const std::string place = remote.host + ":" + (remote.port.empty() ? "443" : remote.port);
    rule["host"] = place;
    if (const Credential* own = own_key_for(place)) return "the key " + own->name;
    const std::string url = "https://" + (remote.user.empty() ? "" : remote.user + "@") +
                            remote.host + (remote.port.empty() ? "" : ":" + remote.port) + "/" +
                            remote.path;
    if (!output_on_host({"sh", "-c", ask_credential_helper, "sh", url, "try"}, workspace_))
      return "no login, since no credential helper of yours has one";
    boost::json::object from;
    from["command"] = boost::json::array{"sh", "-c", ask_credential_helper, "sh", url};
    credentials["git-" + std::to_string(credentials.size() + 1)] = boost::json::object{
        {"from", from},
        {"hosts", place},
        {"env", "KEYMOAT_GIT_LOGIN_" + std::to_string(credentials.size() + 1)},
        {"paths", boost::json::array{"/" + name + "/**", "/" + name + ".git/**"}}};
    return "your credential helper's login";
  }

  // The user's ~/.ssh/config may give the host another name, port, user or key, and say where its
  // own key is kept.
  std::string add_ssh(GitRemote& remote, boost::json::object& rule) {
    Strings words = {"ssh", "-G"};
    if (!remote.user.empty()) words.insert(words.end(), {"-l", remote.user});
    if (!remote.port.empty()) words.insert(words.end(), {"-p", remote.port});
    // With -F, ssh passes over the system's settings, so it is only for a file that ssh would miss.
    const auto config = real_path(home_folder() + "/.ssh/config");
    if (config && config != real_path(account_home_folder() + "/.ssh/config"))
      words.insert(words.end(), {"-F", *config});
    words.insert(words.end(), {"--", remote.host});
    const std::optional<std::string> text = output_on_host(words, workspace_);
    if (!text) throw Failure("--git: `ssh -G " + printable(remote.host) + "` fails");
    SshSettings settings;
    for (const std::string_view line : split(*text, '\n')) {
      if (const size_t blank = line.find(' '); blank != std::string_view::npos)
        settings[std::string(line.substr(0, blank))].emplace_back(line.substr(blank + 1));
    }
    const std::string user = settings.at("user")[0], port = settings.at("port")[0];
    const std::string host = settings.at("hostname")[0], place = host + ":" + port;
    if (host != remote.host || user != remote.user ||
        port != (remote.port.empty() ? "22" : remote.port))
      remote.start = contains(remote.start, "://") ? "ssh://" + user + "@" + place + "/"
                                                   : "[" + user + "@" + place + "]:";
    remote.host = host;
    rule["ssh"] = user + "@" + place;
    const Strings known_hosts = known_hosts_files_in(settings);
    rule["known_hosts"] = boost::json::array(known_hosts.begin(), known_hosts.end());
    for (const std::string& alias : settings["hostkeyalias"]) rule["host_key_alias"] = alias;
    if (const Credential* own = own_key_for(place)) return "the key " + own->name;
    std::string from;
    if (!listed(settings["identitiesonly"], "yes") && variable("SSH_AUTH_SOCK") &&
        output_on_host({"ssh-add", "-l"}, workspace_))
      from = "ssh-agent:env";
    for (const std::string& socket : settings["identityagent"]) {
      if (!listed(settings["identitiesonly"], "yes") && socket.starts_with('/') &&
          path_exists(socket))
        from = "ssh-agent:" + socket;
    }
    for (const std::string& file : settings["identityfile"]) {
      if (from.empty() && path_exists(absolute_path(file))) from = "file:" + file;
    }
    if (from.empty())
      throw Failure("--git: neither an SSH agent nor a key file has a key for " + host);
    const std::string name = "ssh-" + host + "-" + port;
    credentials[name] = boost::json::object{{"from", from}, {"hosts", place}};
    ssh_tasks[name] =
        boost::json::object{{"credentials", name}, {"allow", "ssh:" + user + "@" + place}};
    return from.starts_with("file:") ? from.substr(5) : "your SSH agent";
  }

  const std::string& workspace_;
  const Task& task_;
};

Strings push_patterns_in(const Strings& flags) {
  Strings patterns;
  for (const std::string& flag : flags) {
    if (flag == "fetch") continue;
    if (!flag.starts_with("push=") || flag.size() == 5)
      throw Failure("--git takes fetch or push=PATTERN, as in --git 'push=agent/*'");
    patterns.push_back(flag.substr(5));
  }
  return patterns;
}

struct RemoteUrl {
  std::string written;
  std::string meant;  // after the user's `insteadOf`
  bool is_pushed;
  std::string rewrite_key;  // the setting that can turn the first into the second
};

std::vector<RemoteUrl> remotes_of(const std::string& workspace) {
  const auto git = [&](Strings words) {
    words.insert(words.begin(), {"git", "-c", "safe.directory=*", "-C", workspace});
    return output_on_host(words, workspace);
  };
  const std::optional<std::string> listing = git({"remote", "-v"});
  if (!listing) throw Failure("--git needs a workspace that is a git repository");
  const std::string settings = git({"config", "--get-regexp", R"(^remote\..*url$)"}).value_or("");
  std::map<std::string, Strings, std::less<>> written;
  for (const std::string_view line : split(settings, '\n'))
    written[std::string(line.substr(0, line.find(' ')))].emplace_back(
        line.substr(line.find(' ') + 1));
  std::vector<RemoteUrl> urls;
  std::map<std::string, size_t> pushes;
  for (const std::string_view line : split(*listing, '\n')) {
    const std::string remote = "remote." + std::string(line.substr(0, line.find('\t')));
    const std::string_view rest = line.substr(line.find('\t') + 1);
    const bool is_pushed = rest.ends_with(" (push)");
    const bool has_own_url = is_pushed && written.contains(remote + ".pushurl");
    const Strings& values = written[remote + (has_own_url ? ".pushurl" : ".url")];
    const size_t index = is_pushed ? pushes[remote]++ : 0;
    if (index >= values.size()) continue;
    urls.push_back({values[index], std::string(rest.substr(0, rest.rfind(" ("))), is_pushed,
                    is_pushed && !has_own_url ? "pushInsteadOf" : "insteadOf"});
  }
  return urls;
}

}  // namespace

GitAccess add_git_access(const Strings& flags, const std::string& workspace, const Task& task,
                         Additions& additions) {
  const Strings push = push_patterns_in(flags);
  GitAccessPlan plan(workspace, task);
  const std::vector<RemoteUrl> urls = remotes_of(workspace);
  std::map<std::string, std::string> inside;  // by the URL that is meant
  Strings& env = plan.access.env;
  for (const RemoteUrl& url : urls) {
    const std::optional<GitRemote> remote = GitRemote::parse(url.meant);
    if (!remote) continue;
    const auto pushes_there = [&](const RemoteUrl& any) {
      return any.is_pushed && any.meant == url.meant;
    };
    if (!inside.contains(url.meant))
      inside[url.meant] =
          plan.add(*remote, std::ranges::any_of(urls, pushes_there) ? push : Strings());
    // The sandbox has neither ~/.ssh/config nor the user's rewrites to SSH.
    const bool may_hold_login = url.written.starts_with("http") && contains(url.written, "@");
    if (!remote->is_ssh || may_hold_login || inside[url.meant] == url.written) continue;
    const std::string number = std::to_string(env.size() / 2);
    env.push_back("GIT_CONFIG_KEY_" + number + "=url." + inside[url.meant] + "." + url.rewrite_key);
    env.push_back("GIT_CONFIG_VALUE_" + number + "=" + url.written);
  }
  if (!env.empty()) env.push_back("GIT_CONFIG_COUNT=" + std::to_string(env.size() / 2));
  if (plan.rules.empty()) throw Failure("--git finds no remote over HTTPS or SSH in " + workspace);
  const boost::json::object own{
      {"version", 1}, {"credentials", plan.credentials}, {"tasks", plan.ssh_tasks}};
  const LoadedPolicy loaded = compile_policy(boost::json::serialize(own), "");
  if (!loaded.policy)
    throw Failure("--git: " + loaded.problems.lines(Problem::Severity::error).at(0));
  for (const auto& entry : loaded.policy->credentials)
    additions.credentials.push_back(entry.second);
  additions.git_rules = plan.rules;
  return plan.access;
}

}  // namespace keymoat::inline engine
