#include "policy/decide.h"

#include "policy/git_request.h"
#include "policy/key_slots.h"
#include "policy/postgres_rule.h"
#include "policy/ssh_rule.h"

namespace keymoat::inline policy {
namespace {

using Match = PathReadings::Match;

// How far the most promising allow rule got.
struct NearestMiss {
  enum class Stage { host, method, path, ambiguous };

  void note(Stage reached, const Rule* by) {
    if (reached <= stage) return;
    stage = reached;
    rule = by;
  }

  Stage stage = Stage::host;
  const Rule* rule = nullptr;
};

Refusal explain(const NearestMiss& miss, std::string_view method, const Url& url) {
  const std::string host = shortest_pattern(url.endpoint);
  if (!miss.rule) return {Reason::host_not_allowed, host + " is not on the allowlist"};
  if (miss.stage == NearestMiss::Stage::ambiguous) {
    return {Reason::ambiguous_path,
            "servers read the path " + quote(url.path()) + " in several ways, not all allowed", "",
            miss.rule->place};
  }
  const bool by_method = miss.stage == NearestMiss::Stage::method;
  return {by_method ? Reason::method_not_allowed : Reason::path_not_allowed,
          std::string(method) + " " + quote(url.path()) + " is not allowed on " + host, "",
          miss.rule->place};
}

bool covers_whole(const RuleSet& rules, const Endpoint& endpoint) {
  return std::ranges::any_of(rules.for_host(endpoint.host), [&](const Rule* rule) {
    return rule->scope.is_everything() && rule->covers_port(endpoint.port);
  });
}

bool is_closed(const Task& task, const Endpoint& endpoint) {
  return endpoint.host.is_metadata() || covers_whole(task.deny, endpoint) ||
         (task.limit && !covers_whole(*task.limit, endpoint));
}

// The first rule that allows the request. `fits_port` says what a rule without a port means.
OrRefusal<const Rule*> find_allowing(const RuleSet& rules, bool (Rule::*fits_port)(uint16_t) const,
                                     std::string_view method, const Url& url, PathReadings& path,
                                     bool with_git_rules = true) {
  NearestMiss miss;
  for (const Rule* rule : rules.for_request(url.endpoint.host, path)) {
    if (!(rule->*fits_port)(url.endpoint.port) || (rule->git && !with_git_rules)) continue;
    if (!rule->scope.covers_method(method)) {
      miss.note(NearestMiss::Stage::method, rule);
      continue;
    }
    const Match match = path.covered_by(rule->scope.paths);
    if (match == Match::all) return rule;
    miss.note(match == Match::some ? NearestMiss::Stage::ambiguous : NearestMiss::Stage::path,
              rule);
  }
  return explain(miss, method, url);
}

// `text` is what follows "ssh://".
Result<Inquiry> parse_ssh_inquiry(const std::string& method, std::string_view text) {
  if (!SshRequest::kind_named(method))
    return Error{
        "for SSH, the method is CONNECT, EXEC, SHELL, SUBSYSTEM, FORWARD, LISTEN or AGENT"};
  const std::string_view login = text.substr(0, text.find('/'));
  const size_t host = login.rfind('@') + 1;
  const Result<Endpoint> server = Endpoint::parse(login.substr(host), 22);
  if (!server) return server.error();
  // These may be written as in a rule.
  std::string target(text.substr(login.size()));
  const std::string_view rest = text.substr(std::min(login.size() + 1, text.size()));
  if (method == "AGENT") {
    if (const auto there = SshRequest::parse_login(rest)) target = "/" + there->login();
  } else if (method == "FORWARD" || method == "LISTEN") {
    if (const auto at = parse_forwarded_port(rest, method == "LISTEN")) target = "/" + at->text();
  }
  return Inquiry{
      method, {false, *server, target}, true, std::string(login.substr(0, host ? host - 1 : 0))};
}

OrRefusal<const TcpRule*> decide_ssh_inquiry(const Task& task, const Inquiry& inquiry) {
  const std::string& target = inquiry.url.target;
  return decide_ssh(task,
                    {inquiry.url.endpoint, inquiry.ssh_user.value_or(""),
                     SshRequest::kind_named(inquiry.method).value_or(SshRequest::Kind::connect),
                     target.empty() ? "" : target.substr(1)});
}

}  // namespace

std::string shortest_pattern(const Endpoint& endpoint) {
  const bool usual = endpoint.port == 443 || endpoint.port == 80;
  return usual ? endpoint.host.url_form() : endpoint.text();
}

std::vector<const Rule*> rules_touching(const RuleSet& rules, std::span<const std::string> methods,
                                        const Url& url) {
  if (rules.all().empty()) return {};
  PathReadings path(url.path());
  std::vector<const Rule*> found = rules.for_request(url.endpoint.host, path);
  std::erase_if(found, [&](const Rule* rule) {
    const auto covered = [&](const std::string& method) {
      return rule->scope.covers_method(method);
    };
    return !rule->covers_port(url.endpoint.port) || std::ranges::none_of(methods, covered) ||
           !path.touches(rule->scope.paths);
  });
  return found;
}

OrRefusal<const Rule*> decide(const Task& task, std::string_view method, const Url& url) {
  const auto& [host, port] = url.endpoint;
  if (host.is_metadata()) return metadata_refusal(host);
  PathReadings path(url.path());
  for (const Rule* rule : task.deny.for_request(host, path)) {
    if (!rule->covers_port(port)) continue;
    if (!rule->scope.covers_method(method) || !path.touches(rule->scope.paths)) continue;
    const bool of_preset = contains(rule->place, "(preset:");
    return Refusal{Reason::denied_by_rule, "a deny rule covers this request to " + host.text(),
                   of_preset
                       ? "the preset denies this, since it could give access that outlasts the "
                         "run; to allow it, write the credential and its rules without the preset"
                       : "narrow the deny rule at " + rule->place,
                   rule->place};
  }
  OrRefusal<const Rule*> rule = find_allowing(task.allow, &Rule::opens_port, method, url, path);
  if (const auto git = rule ? GitRequest::of(task, method, url) : std::nullopt) {
    const auto open = find_allowing(task.allow, &Rule::opens_port, method, url, path, false);
    if (std::optional<Refusal> refusal = git->check(method, url, bool(open))) return *refusal;
  }
  if (!rule || !task.limit) return rule;
  const OrRefusal<const Rule*> own =
      find_allowing(*task.limit, &Rule::covers_port, method, url, path);
  if (own) return rule;
  return Refusal{own.error().reason, "under this grant's own rules, " + own.error().message,
                 "issue a grant with wider rules", Task::limit_place};
}

Result<Inquiry> Inquiry::parse(std::string_view method, std::string_view url) {
  if (url.starts_with("ssh://")) return parse_ssh_inquiry(upper(method), url.substr(6));
  if (url.starts_with("tcp://")) {
    const Result<Endpoint> endpoint = Endpoint::parse(url.substr(6));
    if (!endpoint) return endpoint.error();
    return Inquiry{"CONNECT", {false, *endpoint, ""}, true};
  }
  if (url.starts_with("postgres://") || url.starts_with("postgresql://"))
    return parse_postgres_inquiry(url.substr(url.find('/') + 2));
  Result<Url> parsed = Url::parse(url.substr(0, url.find('#')));
  if (!parsed) return parsed.error();
  return Inquiry{upper(method), std::move(*parsed)};
}

OrRefusal<std::string> decide(const Task& task, const Inquiry& inquiry) {
  if (inquiry.ssh_user) {
    const OrRefusal<const TcpRule*> rule = decide_ssh_inquiry(task, inquiry);
    if (!rule) return rule.error();
    return (*rule)->place;
  }
  if (inquiry.is_tcp && !inquiry.url.target.empty()) return decide_postgres(task, inquiry);
  if (inquiry.is_tcp) {
    if (const TcpRule* rule = find_tcp_rule(task, inquiry.url.endpoint)) return rule->place;
    return explain_tcp_refusal(task, inquiry.url.endpoint);
  }
  if (const auto line = check_request_line(inquiry.method, inquiry.url.target); !line)
    return line.error();
  const OrRefusal<const Rule*> rule = decide(task, inquiry.method, inquiry.url);
  if (!rule) return rule.error();
  return (*rule)->place;
}

Strings keys_for(const Task& task, const Inquiry& inquiry) {
  if (inquiry.is_tcp) {
    if (const auto rule = decide_ssh_inquiry(task, inquiry)) return {(*rule)->ssh->credential};
  }
  Strings names;
  for (const TcpRule& rule : task.tcp) {
    if (inquiry.is_tcp && rule.postgres && rule.endpoint == inquiry.url.endpoint &&
        !listed(names, rule.postgres->credential))
      names.push_back(rule.postgres->credential);
  }
  const std::string_view path = inquiry.url.path();
  for (const auto& credential : task.credentials) {
    const auto is_preferred = [&](const auto& other) {
      return is_sent_before(*other, *credential, path) &&
             may_carry(*other, inquiry.method, inquiry.url);
    };
    if (may_carry(*credential, inquiry.method, inquiry.url) && has_slot_at(*credential, path) &&
        std::ranges::none_of(task.credentials, is_preferred))
      names.push_back(credential->name);
  }
  return names;
}

const TcpRule* find_tcp_rule(const Task& task, const Endpoint& endpoint) {
  for (const TcpRule& rule : task.tcp) {
    if (rule.endpoint == endpoint && !is_closed(task, endpoint)) return &rule;
  }
  return nullptr;
}

Refusal explain_tcp_refusal(const Task& task, const Endpoint& endpoint) {
  if (endpoint.host.is_metadata()) return metadata_refusal(endpoint.host);
  if (is_closed(task, endpoint))
    return {Reason::denied_by_rule,
            (covers_whole(task.deny, endpoint) ? "a deny rule covers "
                                               : "this grant's own rules leave out ") +
                endpoint.text()};
  return {Reason::host_not_allowed, "no tcp rule names " + endpoint.text()};
}

const Rule* find_passthrough_rule(const Task& task, const Endpoint& endpoint) {
  // A scoped deny rule can only be held if the connection is read.
  for (const Rule* rule : task.deny.for_host(endpoint.host)) {
    if (rule->covers_port(endpoint.port)) return nullptr;
  }
  if (is_closed(task, endpoint)) return nullptr;
  for (const Rule* rule : task.allow.for_host(endpoint.host)) {
    if (!rule->intercept && rule->opens_port(endpoint.port)) return rule;
  }
  return nullptr;
}

bool may_carry(const Credential& credential, std::string_view method, const Url& url) {
  // These two ask the server to echo the request.
  if (method == "TRACE" || method == "TRACK") return false;
  return url.tls && credential.is_bound_to(url.endpoint) &&
         credential.scope.covers_method(method) &&
         PathReadings(url.path()).covered_by(credential.scope.paths) == Match::all;
}

OrRefusal<Ok> check_request_line(std::string_view method, std::string_view target) {
  constexpr size_t max_method = 32;
  constexpr size_t max_target = 16 * kib;
  const char* fault = nullptr;
  if (!is_token(method) || method.size() > max_method || std::ranges::any_of(method, is_lower)) {
    fault = "the method must be one word in capitals";
  } else if (method == "CONNECT") {
    fault = "CONNECT is only for opening a tunnel at the proxy";
  } else if (target.size() > max_target) {
    fault = "the request target is longer than 16 KiB";
  } else if (!target.starts_with('/') || std::ranges::any_of(target, [](char c) {
               return is_control(c) || c == ' ' || c == '#';
             })) {
    fault = "the request target must start with / and hold no space, control character or #";
  }
  if (fault) return Refusal{Reason::malformed_request, fault};
  return Ok{};
}

}  // namespace keymoat::inline policy
