#include "policy/inspection_plan.h"

#include "policy/decide.h"

namespace keymoat::inline policy {
namespace {

// A usual port stands for both, since registries answer on either.
bool same_site(const Endpoint& named, const Endpoint& asked) {
  const auto is_usual = [](uint16_t port) { return port == 80 || port == 443; };
  return named.host == asked.host && (named.port == asked.port || is_usual(named.port));
}

// The longest base URL wins. On a gate's host but under no base, PyPI's may know it as a file.
void choose_package_gate(const Task& task, const Url& url, InspectionPlan& chosen) {
  for (const PackageGate& gate : task.packages) {
    bool on_host = std::ranges::any_of(
        gate.file_hosts, [&](const HostPattern& host) { return host.covers(url.endpoint.host); });
    for (const Url& base : gate.registries) {
      if (!same_site(base.endpoint, url.endpoint)) continue;
      on_host = true;
      const bool under = (std::string(url.path()) + "/").starts_with(base.target);
      if (!under || (chosen.registry && chosen.registry->target.size() >= base.target.size()))
        continue;
      chosen.packages = &gate;
      chosen.registry = &base;
    }
    if (on_host && !chosen.registry && (!chosen.packages || gate.kind == PackageGate::Kind::pypi))
      chosen.packages = &gate;
  }
}

// A rule for queries alone, unless each method is also allowed by a rule with no such limit.
const Rule* graphql_limit(const Task& task, const Strings& methods, const Url& url) {
  if (!task.allow.limits_graphql()) return nullptr;
  PathReadings path(url.path());
  const std::vector<const Rule*> rules = task.allow.for_request(url.endpoint.host, path);
  if (std::ranges::none_of(rules, &Rule::graphql_queries_only)) return nullptr;
  for (const std::string& method : methods) {
    const Rule* limit = nullptr;
    for (const Rule* rule : rules) {
      if (!rule->opens_port(url.endpoint.port) || !rule->scope.covers_method(method) ||
          path.covered_by(rule->scope.paths) != PathReadings::Match::all)
        continue;
      limit = rule->graphql_queries_only ? rule : nullptr;
      if (!limit) break;
    }
    if (limit) return limit;
  }
  return nullptr;
}

}  // namespace

bool gates_provider_tools(const Task& task, const ProviderGuard& guard) {
  return !guard.signs.empty() &&
         !(listed(task.provider_tools, "web") && listed(task.provider_tools, "mcp"));
}

InspectionPlan inspection_plan_for(const Task& task, const Strings& methods, const Url& url) {
  InspectionPlan chosen;
  for (const auto& guard : task.provider_guards) {
    const auto covers = [&](const HostPattern& host) { return host.covers(url.endpoint.host); };
    if (std::ranges::none_of(guard->hosts, covers)) continue;
    // Of two for one host, one is `like` the other and adds signs to it.
    if (gates_provider_tools(task, *guard) &&
        (!chosen.provider || chosen.provider->signs.size() < guard->signs.size()))
      chosen.provider = guard.get();
    if (!guard->graphql_paths.empty() && PathReadings(url.path()).touches(guard->graphql_paths))
      chosen.graphql_guard = guard.get();
  }
  chosen.graphql_queries = graphql_limit(task, methods, url);
  // Any of the methods may be the one that the server takes.
  chosen.git = GitRequest::of(task, listed(methods, "POST") ? "POST" : methods.front(), url);
  const std::vector<const Rule*> lists = rules_touching(task.mcp, methods, url);
  for (const Rule* rule : lists) {
    if (!chosen.mcp_tools) chosen.mcp_tools.emplace();
    chosen.mcp_tools->insert(chosen.mcp_tools->end(), rule->tools->begin(), rule->tools->end());
    chosen.mcp_place = rule->place;
    // A path with several readings must not borrow the list of one that the server does not take.
    if (lists.size() == 1 ||
        PathReadings(url.path()).covered_by(rule->scope.paths) == PathReadings::Match::all)
      continue;
    chosen.mcp_tools->clear();
    break;
  }
  choose_package_gate(task, url, chosen);
  if (const auto rules = rules_touching(task.judge.when, methods, url); !rules.empty())
    chosen.judge = rules.front();
  for (const Rule* rule : rules_touching(task.ask.when, methods, url)) {
    if (!chosen.ask) chosen.ask = rule;
    chosen.ask_places += std::to_string(rule - task.ask.when.all().data()) + " ";
  }
  return chosen;
}

std::string package_name(PackageGate::Kind kind, std::string_view name) {
  if (kind == PackageGate::Kind::npm) return lower(name);
  std::string normal;
  for (const char c : name) {
    const bool separator = c == '-' || c == '_' || c == '.';
    if (!separator || !normal.ends_with('-')) normal += separator ? '-' : lower(c);
  }
  return normal;
}

}  // namespace keymoat::inline policy
