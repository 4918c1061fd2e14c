#include "policy/load/read_ssh.h"

#include "policy/hints.h"

namespace keymoat::inline policy {
namespace {

Error metadata_stays_blocked(const Host& host) {
  return Error{host.text() + " is a cloud metadata service, which stays blocked"};
}

Result<SshRequest> parse_ssh_login(std::string_view text) {
  const std::optional<SshRequest> login = SshRequest::parse_login(text);
  if (!login)
    return Error{"an ssh rule names a user, one host and its port, as in git@github.com:22"};
  if (login->server.host.is_metadata()) return metadata_stays_blocked(login->server.host);
  return *login;
}

Result<std::string> parse_ssh_command(std::string_view text) {
  if (text.empty() || text == "subsystem:") return Error{"write a command, such as uptime"};
  if (text == "sftp") return Error{"for sftp and scp, write subsystem:sftp"};
  const std::string kind(text.substr(0, text.find(':')));
  const std::string rest(text.substr(std::min(kind.size() + 1, text.size())));
  if (kind == "agent") {
    const std::optional<SshRequest> login = SshRequest::parse_login(rest);
    if (!login) return Error{"name the login that the agent may sign, as in agent:git@github.com"};
    return "agent:" + login->login();
  }
  if (kind != "forward" && kind != "listen") return std::string(text);
  const auto target = parse_forwarded_port(rest, kind == "listen");
  if (!target) return Error{"name one host and its port, as in " + kind + ":localhost:5432"};
  if (target->host.is_metadata()) return metadata_stays_blocked(target->host);
  return kind + ":" + target->text();
}

void check_agent_logins(const SshRule& rule, const Task& task, const Value& item) {
  for (const SshRequest& login : rule.agent_logins()) {
    for (const auto& key : task.credentials) {
      if (key->name != rule.credential || key->is_bound_to(login.server)) continue;
      item.error("the forwarded agent signs with " + quote(key->name) + ", so add \"" +
                 login.server.text() + "\" to that credential's hosts");
    }
    if (!task.git.for_host(login.server.host).empty()) {
      item.report(
          Problem::Severity::warning,
          "a forwarded agent is a way around the git rules for " + login.server.host.text());
    }
  }
}

// Of a list of rules, at any depth. Mistakes are left for the task's reader to report.
void add_ssh_servers(const YamlNode& node, std::vector<Endpoint>& servers) {
  std::string text = node.text.starts_with("ssh:") ? node.text.substr(4) : "";
  for (size_t i = 0; i < node.items.size(); ++i) {
    if (node.kind == YamlNode::Kind::list) {
      add_ssh_servers(*node.items[i], servers);
    } else if (node.keys[i]->text == "ssh") {
      text = node.items[i]->text;
    }
  }
  if (text.empty()) return;
  if (const auto login = parse_ssh_login(trim(text))) servers.push_back(login->server);
}

}  // namespace

bool SshRuleReader::allow(const Value& item) {
  if (item.is_map() && item["ssh"]) {
    item.expect_keys({"ssh", "credential", "commands", "known_hosts", "host_key_alias", "git"});
    add(item["ssh"].line().value_or(""), item);
    return true;
  }
  // "ssh:8080" is a host and its port.
  const std::optional<std::string> text = read_short_rule(item, "ssh");
  if (!text || parse_number(*text)) return false;
  add(*text, item);
  return true;
}

void SshRuleReader::add(std::string_view text, const Value& item) {
  const std::optional<SshRequest> login = item.accept(parse_ssh_login(text));
  if (!login) return;
  if (is_sandbox_itself(login->server.host))
    return item.error(login->server.host.text() + " is the sandbox itself; write another name " +
                      "for the server, and lead it there with upstream.connect_to");
  const auto rule = std::make_shared<SshRule>(
      SshRule{login->user, item["credential"].line().value_or(""),
              item["commands"].parse_each(parse_ssh_command),
              read_each(item["known_hosts"].nonempty_items(), &Value::path),
              item["host_key_alias"].line().value_or("")});
  if (rule->known_hosts.empty()) rule->known_hosts = usual_known_hosts_files();
  if (item["git"] && rule->allows_anything())
    item.report(Problem::Severity::warning, "a shell or \"*\" is a way around this rule's 'git'");
  task_.tcp.push_back({login->server, item.place(), rule, read_git_rule(item["git"])});
  written_.push_back({rule, login->server, item});
}

void SshRuleReader::allow_hosts_of(const Credential& key, const Value& flag) {
  for (const HostPattern& host : key.hosts) {
    if (host.kind() == HostPattern::Kind::exact) add("git@" + host.text(), flag);
  }
}

bool SshRuleReader::reaches(const Credential& key) const {
  return std::ranges::any_of(written_,
                             [&](const Written& each) { return key.is_bound_to(each.server); });
}

void SshRuleReader::finish() const {
  for (const auto& [rule, server, item] : written_) {
    Strings keys;
    for (const auto& key : task_.credentials) {
      if (key->is_ssh_key && key->is_bound_to(server)) keys.push_back(key->name);
    }
    const std::string hosts = "hosts: [\"" + server.text() + "\"]";
    if (!rule->credential.empty()) {
      if (!listed(keys, rule->credential))
        item.error(quote(rule->credential) + " must be one of the task's credentials, and an " +
                   "SSH key with " + hosts);
    } else if (keys.empty()) {
      item.error("the task has no SSH key for " + server.text() + "; give it a credential such " +
                 "as {from: \"ssh-agent:env\", " + hosts + "}");
    } else if (keys.size() > 1) {
      item.error(join(keys, " and ") + " are for the same server; name one under 'credential'");
    } else {
      rule->credential = keys[0];
    }
    check_agent_logins(*rule, task_, item);
    check_unread_rule({must(HostPattern::parse(server.text())), item, true, true}, task_);
  }
}

std::vector<Endpoint> ssh_servers_in(const Value& tasks, const Additions& additions) {
  std::vector<Endpoint> servers;
  for (const std::string& flag : additions.allow) add_ssh_servers(*scalar_node(flag), servers);
  if (!tasks.is_map()) return servers;
  for (const Value& task : tasks.entries()) {
    if (task.is_map() && task["allow"]) add_ssh_servers(*task["allow"].node(), servers);
  }
  return servers;
}

bool is_for_ssh(const Value& entry, const Credential& credential,
                const std::vector<Endpoint>& ssh_servers) {
  constexpr std::array of_http = {"preset",  "env",        "files",  "header",      "query",
                                  "in_path", "body_field", "cookie", "subprotocol", "prefix",
                                  "methods", "paths",      "sigv4"};
  const bool has_ports = std::ranges::all_of(credential.hosts, &HostPattern::port);
  if (credential.source.kind == "ssh-agent") {
    for (const char* key : of_http) entry.refuse_keys({key}, "does not go with an SSH agent");
    if (!has_ports) entry["hosts"].error("write each host with its port, as in github.com:22");
    return true;
  }
  if (!has_ports || std::ranges::any_of(of_http, [&](const char* key) { return !!entry[key]; }))
    return false;
  return std::ranges::count(credential.hosts, usual_ssh_port, &HostPattern::port) > 0 ||
         std::ranges::any_of(
             ssh_servers, [&](const Endpoint& server) { return credential.is_bound_to(server); });
}

void make_ssh_key(Credential& credential) {
  credential = {.name = credential.name,
                .place = credential.place,
                .source = credential.source,
                .ttl = credential.ttl,
                .grace = credential.grace,
                .hosts = credential.hosts,
                .is_ssh_key = true};
  if (credential.source.kind != "ssh-agent") credential.source.options["form"] = {"ssh-key"};
}

}  // namespace keymoat::inline policy
