// A compiled policy: plain data that nothing changes after loading.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "model/host.h"
#include "model/rotation.h"
#include "model/secret_source.h"
#include "model/upstream.h"
#include "policy/budget.h"
#include "policy/caller.h"
#include "policy/path.h"
#include "policy/provider_guard.h"

namespace keymoat::inline policy {

struct GitRule;
struct PostgresRule;
struct SshRule;

// Which requests to a host are meant. An empty list means any.
struct Scope {
  bool is_everything() const { return methods.empty() && paths.empty(); }
  bool covers_method(std::string_view method) const {
    return methods.empty() || listed(methods, method) ||
           (method == "HEAD" && listed(methods, "GET"));
  }

  Strings methods;
  PathPatterns paths;
};

struct Rule {
  // Without a port, a deny rule covers every port, and an allow rule opens 443 and 80.
  bool covers_port(uint16_t port) const { return !host.port() || host.port() == port; }
  bool opens_port(uint16_t port) const {
    return host.port() ? port == host.port() : port == 443 || port == 80;
  }

  HostPattern host;
  Scope scope;
  std::string place;  // "file:line", a flag or a preset
  bool intercept = true;
  std::optional<Strings> tools = {};  // of an MCP server, that may be called
  bool graphql_queries_only = false;
  std::shared_ptr<const GitRule> git = {};  // if set, it allows nothing but git
};

// For a port on which the protocol is not HTTP.
struct TcpRule {
  bool is_unread() const { return !ssh && !postgres; }

  Endpoint endpoint;
  std::string place;
  std::shared_ptr<const SshRule> ssh = {};
  std::shared_ptr<const GitRule> git = {};  // beside `ssh`
  std::shared_ptr<const PostgresRule> postgres = {};
};

// Rules indexed by host and path, so that a decision costs about the same among ten rules or a
// hundred thousand.
class RuleSet {
 public:
  void add(Rule rule);
  const std::vector<Rule>& all() const { return rules_; }

  // The rules whose pattern covers `host`, in the order written.
  std::vector<const Rule*> for_host(const Host& host) const;
  // Some of those: each that might match the path, and the first for each port and list of methods.
  std::vector<const Rule*> for_request(const Host& host, PathReadings& path) const;
  bool limits_graphql() const { return limits_graphql_; }

 private:
  using Positions = std::vector<size_t>;

  struct OfHost {
    Positions all;
    Positions first_of_scope;
    Positions unmarked;
    std::unordered_map<size_t, Positions> by_mark;  // see `PathPattern::marks`
    std::vector<HostPattern> within;                // of ".name": the patterns such as "*-a.name"
  };

  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };

  template <class Visit>
  void each_entry_for(const Host& host, const Visit& visit) const;
  void add_rules_at(const Positions& positions, std::vector<const Rule*>& found) const;

  std::vector<Rule> rules_;
  // By ".name" for "*.name", by "" for "*", and otherwise by `HostPattern::name`.
  std::unordered_map<std::string, OfHost, Hash, std::equal_to<>> index_;
  bool has_wildcards_ = false;
  bool limits_graphql_ = false;
};

struct PackageGate {
  enum class Kind { npm, pypi };

  Kind kind;
  std::string place;
  std::vector<Url> registries;  // each path ends in a slash
  std::vector<HostPattern> file_hosts;
  Strings allow;  // patterns of names, as are the next two
  Strings deny;
  Strings any_age;
  std::optional<Duration> min_age;
};

struct JudgeSettings {
  enum class Type { webhook, openai, anthropic };

  std::string name;
  Type type = Type::webhook;
  Url url = {};
  std::string model = {};
  std::optional<SecretSource> key = {};
  Duration timeout = std::chrono::seconds(15);
  size_t max_body = 64 * kib;
  size_t concurrency = 8;
  Duration cache = std::chrono::minutes(10);
  size_t breaker_failures = 5;
  Duration breaker_pause = std::chrono::seconds(30);
};

struct Judging {
  std::string use;  // empty: the task has no judge
  RuleSet when;
  std::string prompt;
  size_t max_body = 0;
  bool heads_of_large_bodies = false;
  bool heads_of_websockets = false;
  bool observes = false;
};

struct Asking {
  RuleSet when;
  Duration timeout = std::chrono::minutes(2);
};

struct AwsScope {
  Strings services;
  Strings regions;
  bool allow_minting = false;
};

// Where a key may go, and how its fake is presented. Holds no secret.
struct Credential {
  // Without a port, a credential's host means 443.
  bool is_bound_to(const Endpoint& endpoint) const;
  bool names(const Host& host) const;

  std::string name;
  std::string place;
  SecretSource source;
  std::optional<Duration> ttl;
  Duration grace{0};
  std::optional<AwsScope> aws;               // if it signs requests rather than being sent
  Strings variables;                         // that hold the fake
  std::map<std::string, std::string> files;  // in the home folder; {{key}} stands for the fake
  std::vector<HostPattern> hosts;
  Strings headers;  // in lower case
  Strings query_parameters;
  Strings cookies;
  Strings body_fields;   // of a form, or at the top of a JSON object
  Strings subprotocols;  // of a WebSocket: a name that the key follows, or a text with {{key}}
  Strings in_paths;      // path patterns with {{key}}
  Scope scope;
  Strings prefixes;             // public beginnings of the key, which the fake keeps
  std::string usual_prefix;     // for the fake of a key that has not been fetched
  std::vector<Rule> never_for;  // its preset's deny rules, which go wherever the key goes
  std::shared_ptr<const ProviderGuard> guard;  // and so does this
  bool is_ssh_key = false;                     // so it has no slot, and only ssh rules use it
};

struct PortMapping {
  uint16_t host;
  uint16_t inside;
};

struct Limits {
  static constexpr uint64_t default_scratch = 4096 * mib;

  std::optional<uint64_t> memory;
  std::optional<double> cpus;
  std::optional<uint64_t> processes;
  std::optional<uint64_t> disk;
  std::optional<Duration> time;
  std::optional<uint64_t> sent;
};

struct Rate {
  Clock::duration spacing;
  int64_t burst;
};

// For each holder of a task.
struct Quota {
  size_t connections = 1024;
  size_t requests = 1024;
  std::optional<Rate> rate;
};

enum class Isolation { namespaces, gvisor, microvm, isolate };
enum class WorkspaceMode { write, read, overlay };

inline Isolation isolation_named(std::string_view name) {
  return name == "gvisor"    ? Isolation::gvisor
         : name == "microvm" ? Isolation::microvm
         : name == "isolate" ? Isolation::isolate
                             : Isolation::namespaces;
}

struct Threshold {
  uint64_t count;
  Duration within;
};

struct MonitorSettings {
  Strings kill_on;
  Strings ignore;
  Strings expected_programs;  // empty: any
  Threshold denied_burst{20, std::chrono::seconds(10)};
  Threshold dns_burst{100, std::chrono::seconds(10)};
  Threshold repeated_failures{50, std::chrono::minutes(1)};
  uint64_t near_cap_percent = 90;
  Duration interval = std::chrono::seconds(10);
};

struct SandboxSettings {
  Isolation isolation = Isolation::namespaces;
  bool emulate = false;  // a microVM, rather than use KVM
  std::string rootfs;    // empty: the host's system folders
  WorkspaceMode workspace = WorkspaceMode::write;
  Strings read;
  Strings write;
  Strings hide;      // relative to the workspace
  std::string home;  // empty: a fresh one
  Limits limits;
  bool landlock = true;
  bool user_namespaces = false;
  std::map<std::string, std::string> env;
  Strings pass_env;
  bool allow_committed_keys = false;
  bool toolchains = true;
  bool caches = true;  // show the host's package caches
  std::vector<PortMapping> host_ports;
  std::vector<PortMapping> publish;
  Duration idle = std::chrono::minutes(5);  // this and the rest are for the sandbox API
  bool durable = false;
  Duration hibernate = std::chrono::hours(1);
  size_t warm = 0;
};

struct Task {
  static constexpr const char* limit_place = "the grant's allow";

  std::string name;
  std::vector<std::shared_ptr<const Credential>> credentials;
  RuleSet allow;
  RuleSet deny;
  RuleSet quiet;  // refusals that raise no alarm
  std::vector<TcpRule> tcp;
  std::optional<RuleSet> limit;        // a grant's own allow rules, which must hold as well
  Strings parameters;                  // that a grant may give
  std::set<std::string> placeholders;  // that a grant must give values for
  std::optional<Budget> budget;
  bool intercepts_everything = true;
  SandboxSettings sandbox;
  MonitorSettings monitor;
  Quota quota;
  Strings provider_tools;  // the kinds opted in to
  std::vector<std::shared_ptr<const ProviderGuard>> provider_guards;
  RuleSet mcp;  // the allow rules that list tools
  RuleSet git;  // one for each rule that has `git`, over HTTPS or SSH
  std::vector<PackageGate> packages;
  Judging judge;
  Asking ask;
};

// An S3 bucket, where snapshots are kept.
struct BucketSettings {
  Url url;
  std::string prefix;  // of every key; empty, or with a final slash
  std::string region;
  SecretSource login;
};

struct Policy {
  // Throws if there is no such task.
  const Task& task(const std::string& name) const;

  // Of every credential, whichever task binds it, of the judges, the callers and the upstream
  // proxy, with the sources nested in those.
  std::vector<SecretSource> secret_sources() const;
  // The same, leaving out the credentials that `task` does not bind.
  std::vector<SecretSource> secret_sources(const Task& task) const;

  bool has_ssh_key() const;

  // The files of certificates and public keys that it trusts.
  Strings trusted_files() const;

  // The real paths of the folders that any task's sandboxes may write, whatever their workspaces.
  Strings shared_for_writing() const;

  std::string file;  // absolute; empty if only flags made this policy
  std::string hash;  // SHA-256 of the file's bytes, in hex
  std::map<std::string, std::shared_ptr<const Credential>> credentials;
  std::map<std::string, JudgeSettings> judges;
  std::map<std::string, Task> tasks;
  std::map<std::string, Caller> callers;
  std::shared_ptr<const PriceTable> prices;  // the operator's
  std::optional<BucketSettings> bucket;
  Upstream upstream;
  Rotation rotation;  // of the audit log
};

template <class Map>
Strings names_in(const Map& map) {
  Strings names;
  for (const auto& entry : map) names.emplace_back(entry.first);
  return names;
}

}  // namespace keymoat::inline policy
