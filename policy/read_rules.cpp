#include "policy/read_rules.h"

namespace keymoat {

Result<std::string> parse_method(std::string_view text) {
  static const Strings usual = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"};
  static const Strings rare = {"TRACE",    "QUERY",     "PURGE", "SEARCH", "REPORT",
                               "PROPFIND", "PROPPATCH", "MKCOL", "COPY",   "MOVE",
                               "LOCK",     "UNLOCK",    "LIST",  "MERGE"};
  std::string method = upper(trim(text));
  // A misspelt method in a deny rule would deny nothing, so the list is closed.
  if (listed(usual, method) || listed(rare, method)) return method;
  if (method == "*") return Error{"to mean any method, leave 'methods' out"};
  return Error{"unknown method " + quote(text) + suggest(method, usual)};
}

Result<HostPattern> parse_host_pattern(std::string_view text) {
  text = trim(text);
  const size_t scheme = text.find("://");
  if (scheme != std::string_view::npos || contains(text, "/")) {
    std::string_view host = text.substr(scheme == std::string_view::npos ? 0 : scheme + 3);
    const std::string_view path = host.substr(std::min(host.find('/'), host.size()));
    host = host.substr(0, host.find_first_of("/?"));
    host = host.substr(host.rfind('@') + 1);
    return Error{"a host belongs here, not a URL or path; write " + quote(host) +
                 (path.size() > 1 ? " and put the path under 'paths'" : "")};
  }
  if (text.starts_with('.')) {
    return Error{quote(text) + " starts with a dot; write \"*" + std::string(text) + '"'};
  }
  return HostPattern::parse(text);
}

Result<Url> parse_service_url(std::string_view text) {
  Result<Url> url = Url::parse(trim(text));
  if (url && url->endpoint.host.is_metadata())
    return Error{url->endpoint.host.text() +
                 " is a cloud metadata service, which is never dialled"};
  return url;
}

Scope read_scope(const Value& map) {
  return {map["methods"].parse_each(parse_method), map["paths"].parse_each(PathPattern::parse)};
}

std::vector<Rule> read_rule(const Value& item) {
  if (!item.is_map()) {
    auto host = item.parse(parse_host_pattern);
    if (!host) return {};
    return {Rule{.host = std::move(*host), .place = item.place()}};
  }
  static const Strings known = {"host", "methods", "paths", "intercept", "tools", "preset", "tcp"};
  item.expect_keys(known);
  const bool intercept = item["intercept"].flag().value_or(true);
  if (!intercept && (item["methods"] || item["paths"] || item["tools"])) {
    item.error("without interception, methods, paths and tools cannot be seen; remove them");
  }
  const Scope scope = read_scope(item);
  std::optional<Strings> tools;
  if (item["tools"]) tools.emplace();
  for (const Value& tool : item["tools"].items()) tools->push_back(tool.text().value_or(""));
  std::vector<Rule> rules;
  for (auto& host : item.required("host", "api.example.com").parse_each(parse_host_pattern)) {
    rules.push_back({.host = std::move(host),
                     .scope = scope,
                     .place = item.place(),
                     .intercept = intercept,
                     .tools = tools});
  }
  return rules;
}

}  // namespace keymoat
