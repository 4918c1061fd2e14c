// A policy's settings as statements that can be compared. A new setting belongs here too.
#include "base/encoding.h"
#include "policy/inspection_plan.h"
#include "policy/postgres_rule.h"
#include "policy/presets/presets.h"
#include "policy/review/wording.h"
#include "policy/ssh_rule.h"

namespace keymoat::inline policy {
namespace {

// A command's arguments and a source's options are not shown, so a digest stands for them.
std::string in_full(const SecretSource& source) {
  std::string details;
  for (const auto& [name, values] : source.options)
    details += name + "=" + join(values, "\n") + '\0';
  for (const auto& [name, inner] : source.sources) details += name + "=" + in_full(*inner) + '\0';
  return source.text() +
         (details.empty() ? "" : " (settings " + to_hex(sha256(details).substr(0, 6)) + ")");
}

void add_each(std::set<std::string>& set, const std::string& start, const Strings& items) {
  for (const std::string& item : items) set.insert(start + item);
}

template <class T>
void add_ceiling(Settings& settings, const std::string& name, const std::optional<T>& most) {
  if (most) settings.ceilings[name] = static_cast<double>(*most);
}

void add_sandbox(const SandboxSettings& sandbox, Settings& settings) {
  auto& [openings, restrictions, ceilings] = settings;
  add_each(openings, "may read ", sandbox.read);
  add_each(openings, "may read ", sandbox.write);
  add_each(openings, "may write ", sandbox.write);
  add_each(openings, "is passed the variable ", sandbox.pass_env);
  for (const auto& [name, value] : sandbox.env)
    openings.insert("has the variable " + name + "=" + value);
  if (!sandbox.home.empty()) openings.insert("keeps its home in " + sandbox.home);
  for (const PortMapping& ports : sandbox.host_ports)
    openings.insert("reaches the host's port " + std::to_string(ports.host));
  for (const PortMapping& ports : sandbox.publish)
    openings.insert("publishes its port " + std::to_string(ports.inside) + " as " +
                    std::to_string(ports.host));
  if (sandbox.user_namespaces) openings.insert("may make user_namespaces");
  if (sandbox.allow_committed_keys) openings.insert("may read keys that git has committed");
  if (!sandbox.landlock) openings.insert("runs without landlock");
  if (!sandbox.toolchains) restrictions.insert("toolchains: false");
  if (!sandbox.caches) restrictions.insert("caches: false");
  if (sandbox.isolation != Isolation::namespaces)
    restrictions.insert(sandbox.isolation == Isolation::gvisor    ? "isolation: gvisor"
                        : sandbox.isolation == Isolation::isolate ? "isolation: isolate"
                                                                  : "isolation: microvm");
  if (sandbox.emulate && sandbox.isolation == Isolation::microvm)
    openings.insert("its microvm is emulated");
  openings.insert("has the system folders of " +
                  (sandbox.rootfs.empty() ? "the host" : "the rootfs " + sandbox.rootfs));
  add_each(restrictions, "hide ", sandbox.hide);
  ceilings["workspace"] = sandbox.workspace == WorkspaceMode::read      ? 0
                          : sandbox.workspace == WorkspaceMode::overlay ? 1
                                                                        : 2;
  const Limits& limits = sandbox.limits;
  add_ceiling(settings, "limits.memory", limits.memory);
  add_ceiling(settings, "limits.cpus", limits.cpus);
  add_ceiling(settings, "limits.processes", limits.processes);
  add_ceiling(settings, "limits.sent", limits.sent);
  ceilings["limits.disk"] = limits.disk.value_or(Limits::default_scratch);
  if (limits.time) ceilings["limits.time"] = limits.time->count();
}

void add_watching(const Task& task, Settings& settings) {
  auto& [openings, restrictions, ceilings] = settings;
  const MonitorSettings& monitor = task.monitor;
  add_each(restrictions, "kill_on ", monitor.kill_on);
  add_each(openings, "ignores the alert ", monitor.ignore);
  if (!monitor.expected_programs.empty())
    restrictions.insert("expected_programs " + join(monitor.expected_programs, ", "));
  for (const auto& [name, threshold] : {std::pair("denied_burst", monitor.denied_burst),
                                        {"dns_burst", monitor.dns_burst},
                                        {"repeated_failures", monitor.repeated_failures}}) {
    ceilings[std::string(name) + ".count"] = threshold.count;
    ceilings[std::string(name) + ".within"] = -threshold.within.count();
  }
  ceilings["near_cap_percent"] = monitor.near_cap_percent;
  ceilings["quota.connections"] = task.quota.connections;
  ceilings["quota.requests"] = task.quota.requests;
  if (task.quota.rate) ceilings["quota.rate"] = -task.quota.rate->spacing.count();
  if (task.quota.rate) ceilings["quota.burst"] = task.quota.rate->burst;
}

void add_inspection(const Task& task, Settings& settings) {
  auto& [openings, restrictions, ceilings] = settings;
  add_each(openings, "opts in to provider_tools ", task.provider_tools);
  for (const auto& guard : task.provider_guards) {
    const std::string host = guard->hosts[0].name();
    if (gates_provider_tools(task, *guard))
      restrictions.insert("the search for provider-side tools at " + host);
    if (!guard->graphql_paths.empty()) restrictions.insert("the check of GraphQL at " + host);
  }
  for (const Rule& rule : task.git.all()) {
    restrictions.insert("the git rules of " + rule.host.name());
    for (const std::string& repository : rule.git->repos) {
      const std::string start = "at " + rule.host.name() + "/" + repository + " git may ";
      openings.insert(start + "fetch");
      add_each(openings, start + "push to ", rule.git->push);
      if (rule.git->may_delete) add_each(openings, start + "delete ", rule.git->push);
    }
    for (const PathPattern& path : rule.git->api)
      openings.insert("the API of " + rule.host.name() + " may change refs at " + path.text());
  }
  for (const Rule& rule : task.mcp.all())
    add_each(openings, "at " + in_words(rule) + " may call the tool ", *rule.tools);
  for (const PackageGate& gate : task.packages) {
    const std::string start =
        gate.kind == PackageGate::Kind::npm ? "packages.npm" : "packages.pypi";
    for (const Url& base : gate.registries)
      restrictions.insert(start + " at " + base.without_query());
    for (const HostPattern& host : gate.file_hosts)
      restrictions.insert(start + " at " + host.text());
    if (!gate.allow.empty()) restrictions.insert(start + ".allow");
    add_each(openings, start + " allows ", gate.allow);
    add_each(openings, start + " takes at any age ", gate.any_age);
    add_each(restrictions, start + " denies ", gate.deny);
    if (gate.min_age) ceilings[start + ".min_age"] = -gate.min_age->count();
  }
  const Judging& judge = task.judge;
  if (judge.use.empty()) return;
  restrictions.insert("the judge " + judge.use + " with the prompt " + judge.prompt);
  if (judge.observes) openings.insert("its judge only observes");
  if (judge.heads_of_large_bodies)
    openings.insert("a large_body over " + format_size(judge.max_body) +
                    " passes its judge unseen");
  if (judge.heads_of_websockets) openings.insert("a websocket's messages pass its judge unseen");
}

void add_postgres(const Endpoint& server, const PostgresRule& rule, Settings& settings) {
  const std::string where =
      login_in_words(rule) + " at " + server.text() + ", with the key " + rule.credential;
  settings.openings.insert("may read " + where);
  if (!rule.read_only) settings.openings.insert("may write to " + where);
  if (rule.allow_code) settings.openings.insert("may run code in " + where);
}

void add_ssh_rule(const Task& task, const TcpRule& rule, Settings& settings) {
  const SshRule& ssh = *rule.ssh;
  const std::string start = "at ssh " + ssh.user + "@" + rule.endpoint.text();
  settings.openings.insert(start + " logs in with the key " + ssh.credential);
  const std::string whose =
      ssh.host_key_alias.empty() ? "" : "the host key of " + ssh.host_key_alias + " in ";
  add_each(settings.openings, start + " trusts " + whose, ssh.known_hosts);
  add_each(settings.openings, start + " allows ", ssh.commands_in_words(rule.git != nullptr));
  // Its own git rule is among the task's.
  for (const GitRule* git : rule.git ? GitRules() : git_rules_for(task, rule))
    settings.openings.insert(start + " allows " + in_words(*git));
}

}  // namespace

Settings settings_of(const Task& task) {
  Settings settings;
  for (const TcpRule& rule : task.tcp) {
    if (rule.is_unread())
      settings.openings.insert("allows tcp to " + rule.endpoint.text() + ", unread");
    if (rule.postgres) add_postgres(rule.endpoint, *rule.postgres, settings);
    if (rule.ssh) add_ssh_rule(task, rule, settings);
  }
  for (const auto& credential : task.credentials) {
    const std::string start = "the key " + credential->name;
    settings.openings.insert(start + " comes from " + in_full(credential->source));
    if (credential->aws) settings.openings.insert(start + " is sent " + slots_of(*credential));
    add_each(settings.openings, start + " is sent in ", slots_in_words(*credential));
    for (const std::string& prefix : credential->prefixes) {
      if (!listed(known_key_prefixes(), prefix))
        settings.openings.insert(start + "'s fake keeps a prefix of " +
                                 std::to_string(prefix.size()) + " characters");
    }
  }
  add_sandbox(task.sandbox, settings);
  add_watching(task, settings);
  add_inspection(task, settings);
  return settings;
}

Settings settings_of(const Policy& policy) {
  Settings settings;
  auto& [openings, restrictions, ceilings] = settings;
  const Upstream& upstream = policy.upstream;
  add_each(openings, "upstream trusts ", upstream.ca_files);
  for (const Endpoint& server : upstream.dns) openings.insert("upstream.dns asks " + server.text());
  if (!upstream.dns.empty()) restrictions.insert("upstream.dns");
  for (const Redirection& each : upstream.connect_to) {
    openings.insert("upstream.connect_to sends " + each.from.text() + " to " + each.to.text());
    restrictions.insert("upstream.connect_to for " + each.from.text());
  }
  for (const PrivateRange& each : upstream.allow_private) {
    if (each.hosts.empty()) openings.insert("upstream.allow_private opens " + each.range.text());
    for (const HostPattern& host : each.hosts)
      openings.insert("upstream.allow_private opens " + each.range.text() + " for " + host.text());
  }
  if (upstream.proxy) {
    openings.insert("upstream.proxy is " + upstream.proxy->without_query() +
                    (upstream.proxy_auth ? ", with " + in_full(*upstream.proxy_auth) : ""));
    restrictions.insert("upstream.proxy");
  }
  for (const HostPattern& host : upstream.no_proxy)
    openings.insert("upstream.no_proxy has " + host.text());
  if (upstream.proxy_resolves)
    openings.insert("upstream.proxy_resolves leaves the address guard to the proxy");
  for (const auto& [name, judge] : policy.judges) {
    openings.insert("the judge " + name + " is shown requests at " + judge.url.without_query() +
                    (contains(judge.url.target, "?")
                         ? " (query " + to_hex(sha256(judge.url.target).substr(0, 6)) + ")"
                         : "") +
                    (judge.model.empty() ? "" : ", model " + judge.model) +
                    (judge.key ? ", with " + in_full(*judge.key) : ""));
    ceilings["the cache of the judge " + name] = judge.cache.count();
  }
  for (const auto& [name, credential] : policy.credentials) {
    if (credential->ttl)
      ceilings["the ttl with grace of the key " + name] =
          (*credential->ttl + credential->grace).count();
  }
  for (const SecretSource& source : policy.secret_sources()) {
    if (const SourceAccess access = source.access();
        !access.files.empty() || !access.command.empty())
      restrictions.insert("sandboxes are kept from " + source.text());
  }
  ceilings["audit.keep"] = policy.rotation.keep
                               ? -static_cast<double>(*policy.rotation.keep * policy.rotation.size)
                               : -1e30;
  return settings;
}

}  // namespace keymoat::inline policy
