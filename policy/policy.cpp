#include "policy/policy.h"

#include "base/folders.h"
#include "policy/ssh_rule.h"

namespace keymoat::inline policy {
namespace {

template <class Pointer>
void sort_each_once(std::vector<Pointer>& items) {
  if (items.size() < 2) return;
  std::ranges::sort(items);
  items.erase(std::unique(items.begin(), items.end()), items.end());
}

}  // namespace

void RuleSet::add(Rule rule) {
  const HostPattern::Kind kind = rule.host.kind();
  const std::string parent = "." + rule.host.host().text();
  OfHost& entry = index_[kind == HostPattern::Kind::within  ? rule.host.name()
                         : kind == HostPattern::Kind::below ? parent
                                                            : rule.host.host().text()];
  if (kind == HostPattern::Kind::within && entry.all.empty())
    index_[parent].within.push_back(rule.host);
  const size_t position = rules_.size();
  const Rule& added = rules_.emplace_back(std::move(rule));
  entry.all.push_back(position);
  has_wildcards_ = has_wildcards_ || kind != HostPattern::Kind::exact;
  limits_graphql_ = limits_graphql_ || added.graphql_queries_only;

  const auto is_alike = [&](size_t other) {
    return rules_[other].host.port() == added.host.port() &&
           rules_[other].scope.methods == added.scope.methods;
  };
  if (added.scope.paths.empty()) return entry.unmarked.push_back(position);
  if (std::ranges::none_of(entry.first_of_scope, is_alike))
    return entry.first_of_scope.push_back(position);

  // Under the mark that the fewest rules share, and of those the last, which is the most telling.
  const auto sharers = [&](size_t mark) {
    const auto found = entry.by_mark.find(mark);
    return found == entry.by_mark.end() ? 0 : found->second.size();
  };
  for (const PathPattern& pattern : added.scope.paths) {
    for (const PathMarks& marks : pattern.marks()) {
      const auto best = std::min_element(marks.rbegin(), marks.rend(), [&](size_t a, size_t b) {
        return sharers(a) < sharers(b);
      });
      (marks.empty() ? entry.unmarked : entry.by_mark[*best]).push_back(position);
    }
  }
}

template <class Visit>
void RuleSet::each_entry_for(const Host& host, const Visit& visit) const {
  for (std::string_view key = host.text();;
       key.remove_prefix(std::min(key.find('.', 1), key.size()))) {
    if (const auto entry = index_.find(key); entry != index_.end()) {
      visit(entry->second);
      for (const HostPattern& pattern : entry->second.within) {
        if (pattern.covers(host)) visit(index_.at(pattern.name()));
      }
    }
    if (key.empty() || !has_wildcards_) return;
  }
}

void RuleSet::add_rules_at(const Positions& positions, std::vector<const Rule*>& found) const {
  for (const size_t position : positions) found.push_back(&rules_[position]);
}

std::vector<const Rule*> RuleSet::for_host(const Host& host) const {
  std::vector<const Rule*> found;
  each_entry_for(host, [&](const OfHost& entry) { add_rules_at(entry.all, found); });
  sort_each_once(found);
  return found;
}

std::vector<const Rule*> RuleSet::for_request(const Host& host, PathReadings& path) const {
  std::vector<const Rule*> found;
  if (rules_.empty()) return found;
  std::vector<const Positions*> marked;
  each_entry_for(host, [&](const OfHost& entry) {
    const PathMarks* marks = entry.by_mark.empty() ? nullptr : path.marks();
    if (!marks && !entry.by_mark.empty()) return add_rules_at(entry.all, found);
    add_rules_at(entry.first_of_scope, found);
    add_rules_at(entry.unmarked, found);
    if (!marks) return;
    for (const size_t mark : *marks) {
      if (const auto list = entry.by_mark.find(mark); list != entry.by_mark.end())
        marked.push_back(&list->second);
    }
  });
  sort_each_once(marked);  // a path may have one mark many times
  for (const Positions* list : marked) add_rules_at(*list, found);
  sort_each_once(found);
  return found;
}

bool Credential::is_bound_to(const Endpoint& endpoint) const {
  return std::ranges::any_of(hosts, [&](const HostPattern& pattern) {
    return pattern.covers(endpoint.host) &&
           endpoint.port == (pattern.port() ? pattern.port() : 443);
  });
}

bool Credential::names(const Host& host) const {
  return std::ranges::any_of(hosts,
                             [&](const HostPattern& pattern) { return pattern.covers(host); });
}

std::vector<SecretSource> Policy::secret_sources() const {
  Task binding_all;
  for (const auto& entry : credentials) binding_all.credentials.push_back(entry.second);
  // A key that `--key` takes from a preset, or that `--subject` chooses, is in its task alone.
  for (const auto& entry : tasks) {
    for (const auto& credential : entry.second.credentials) {
      const auto own = credentials.find(credential->name);
      if (own == credentials.end() || own->second->source != credential->source)
        binding_all.credentials.push_back(credential);
    }
  }
  return secret_sources(binding_all);
}

std::vector<SecretSource> Policy::secret_sources(const Task& task) const {
  std::vector<SecretSource> sources;
  for (const auto& credential : task.credentials) sources.push_back(credential->source);
  for (const auto& entry : judges) {
    if (entry.second.key) sources.push_back(*entry.second.key);
  }
  for (const auto& [name, caller] : callers) {
    if (caller.token) sources.push_back(*caller.token);
    if (caller.identity && !caller.identity->own_token_file.empty())
      sources.push_back({"file", caller.identity->own_token_file});
  }
  if (bucket) sources.push_back(bucket->login);
  if (upstream.proxy_auth) sources.push_back(*upstream.proxy_auth);
  for (size_t i = 0; i < sources.size(); ++i) {
    const auto nested = sources[i].sources;
    for (const auto& entry : nested) sources.push_back(*entry.second);
  }
  return sources;
}

bool Policy::has_ssh_key() const {
  const auto is_ssh_key = [](const auto& entry) { return entry.second->is_ssh_key; };
  const auto binds_one = [](const auto& entry) {
    return std::ranges::any_of(entry.second.credentials, &Credential::is_ssh_key);
  };
  return std::ranges::any_of(credentials, is_ssh_key) || std::ranges::any_of(tasks, binds_one);
}

Strings Policy::trusted_files() const {
  // An ssh rule that is added during a run has the usual ones.
  Strings files = has_ssh_key() ? usual_known_hosts_files() : Strings();
  files.insert(files.end(), upstream.ca_files.begin(), upstream.ca_files.end());
  for (const auto& entry : tasks) {
    for (const TcpRule& rule : entry.second.tcp) {
      for (const std::string& path : rule.ssh ? rule.ssh->known_hosts : Strings()) {
        if (!listed(files, path)) files.push_back(path);
      }
    }
  }
  for (const auto& [name, caller] : callers) {
    if (caller.certificate) files.push_back(caller.certificate->ca_file);
    if (caller.identity)
      files.insert(files.end(), {caller.identity->keys_file, caller.identity->ca_file});
  }
  std::erase(files, "");
  return files;
}

Strings Policy::shared_for_writing() const {
  Strings folders;
  for (const auto& entry : tasks) {
    const SandboxSettings& settings = entry.second.sandbox;
    folders.insert(folders.end(), settings.write.begin(), settings.write.end());
    if (!settings.home.empty()) folders.push_back(settings.home);
  }
  for (std::string& folder : folders) folder = real_path(folder).value_or(folder);
  return folders;
}

const Task& Policy::task(const std::string& name) const {
  const auto found = tasks.find(name);
  if (found != tasks.end()) return found->second;
  throw Failure("the policy has no task " + quote(name) + suggest(name, names_in(tasks)));
}

}  // namespace keymoat::inline policy
