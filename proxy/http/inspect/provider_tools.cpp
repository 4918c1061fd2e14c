#include "proxy/http/inspect/provider_tools.h"

#include <map>

#include "base/encoding.h"
#include "base/strict_json.h"
#include "policy/decide.h"
#include "proxy/http/inspect/form.h"
#include "proxy/http/overrides.h"

namespace keymoat::inline proxy {

namespace json = boost::json;

namespace {

constexpr size_t max_values_in_form = 1'000'000;
constexpr std::string_view opt_in_to_all =
    "opt in to all provider-side tools with `provider_tools: [web, mcp]` in the task";

bool fits_sign(const ProviderGuard::Sign& sign, const json::value& value,
               const json::object& parent) {
  const auto beside = [&](const std::string& name) {
    return name.empty() ? nullptr : parent.if_contains(name);
  };
  const json::value* off = beside(sign.unless_false);
  const json::value* set = beside(sign.unless_set);
  if (value.is_null() || (off && *off == false) || (set && set->is_string())) return false;
  if (sign.values.empty()) return true;
  if (!value.is_string()) return false;
  const std::string_view text = trim(value.get_string());
  return !matches_any(sign.other_values, lower(text.substr(0, 256))) &&
         matches_any(sign.values, lower(text));
}

// Without the differences that cannot make it another endpoint: case, escapes, spare slashes and
// the last segment's parameters.
std::string plain_endpoint(std::string_view path) {
  std::string plain = lower(percent_decode(path));
  const size_t parameters = plain.find(';');
  if (parameters < plain.size() && plain.find_first_of("/\\%", parameters) == std::string::npos)
    plain.resize(parameters);
  const auto doubled = [](char a, char b) { return a == '/' && b == '/'; };
  plain.erase(std::unique(plain.begin(), plain.end(), doubled), plain.end());
  if (plain.size() > 1 && plain.ends_with('/')) plain.pop_back();
  return plain;
}

// Whether a server could take it for a JSON object or list, in any of Unicode's encodings.
bool starts_as_json(std::string_view text) {
  using namespace std::string_view_literals;
  const size_t first = text.find_first_not_of(" \t\r\n\0\xef\xbb\xbf\xfe\xff"sv);
  return first != std::string_view::npos && (text[first] == '{' || text[first] == '[');
}

// A quick test that most names fail.
bool may_match(std::string_view pattern, std::string_view name) {
  return pattern.empty() || name.empty() ||
         ((pattern.front() == '*' || pattern.front() == name.front()) &&
          (pattern.back() == '*' || pattern.back() == name.back()));
}

// What a form's field stands for: a[0][b] is {"a": {"b": value}}, since lists do not count.
json::value nested_under(std::string_view name, json::value value) {
  std::string dotted(name);
  std::replace_if(
      dotted.begin(), dotted.end(), [](char c) { return c == '[' || c == ']'; }, '.');
  const std::vector<std::string_view> keys = split(dotted, '.');
  for (auto key = keys.rbegin(); key != keys.rend(); ++key) {
    if (std::all_of(key->begin(), key->end(), is_digit)) continue;
    json::object outer(value.storage());
    outer.emplace(*key, std::move(value));
    value = std::move(outer);
  }
  return value;
}

}  // namespace

// One pass over a body, which holds each value against the signs.
class ProviderCheck::Walk {
 public:
  explicit Walk(const ProviderCheck& check) : check_(check), guard_(*check.guard_) {}

  std::optional<Refusal> visit(const json::value& body) {
    return visit(body, describe(Place()), {});
  }

 private:
  // The names that lead from the top of the body to a value, and what the guard says of that path.
  struct Place {
    const Place* above = nullptr;  // null at the top
    std::string_view written = {};
    std::string name = {};  // empty if the caller chose it
    bool is_data = false;
    bool is_untyped_data = false;
    bool is_map = false;
    std::vector<const ProviderGuard::Sign*> signs = {};

    bool is_at(const ProviderGuard::Field& field) const {
      const Place* step = this;
      for (auto wanted = field.rbegin(); wanted != field.rend(); ++wanted, step = step->above) {
        if (!step->above) return *wanted == "$";
        if (*wanted == "$" || !matches_wildcard(*wanted, step->name)) return false;
      }
      return true;
    }

    bool is_at_any(const ProviderGuard::Fields& fields) const {
      return std::ranges::any_of(fields, [&](const ProviderGuard::Field& field) {
        return (!above || may_match(field.back(), name)) && is_at(field);
      });
    }

    std::string path() const {
      return (above && above->above ? above->path() + "." : "") + std::string(written);
    }
  };

  std::optional<Refusal> visit(const json::value& value, const Place& place,
                               const json::object& parent) {
    if (place.is_data) return std::nullopt;
    if (const json::array* items = value.if_array()) {
      for (const json::value& item : *items) {
        if (auto refusal = visit(item, place, parent)) return refusal;
      }
      return std::nullopt;
    }
    for (const ProviderGuard::Sign* sign : place.signs) {
      if (fits_sign(*sign, value, parent)) return check_.refuse(*sign, in_words(value, place));
    }
    const json::object* object = value.if_object();
    if (!object || (place.is_untyped_data && !object->contains("type"))) return std::nullopt;
    for (const auto& member : *object) {
      Place spare;
      if (auto refusal = visit(member.value(), below(place, member.key(), spare), *object))
        return refusal;
    }
    return std::nullopt;
  }

  // A conversation has the same few places again and again. Once many are kept, `spare` is used.
  const Place& below(const Place& above, std::string_view key, Place& spare) {
    constexpr size_t max_kept = 1024;
    const std::string_view end = key.substr(key.size() - std::min<size_t>(key.size(), 64));
    if (const auto kept = places_.find({&above, end}); kept != places_.end()) return kept->second;
    Place& place = places_.size() < max_kept ? places_[{&above, end}] : spare;
    return place = describe({&above, end, above.is_map ? "" : plain_field_name(end)});
  }

  Place describe(Place place) const {
    place.is_data = place.is_at_any(guard_.data);
    place.is_untyped_data = place.is_at_any(guard_.untyped_data);
    place.is_map = place.is_at_any(guard_.maps);
    for (const ProviderGuard::Sign& sign : guard_.signs) {
      if (place.is_at_any(sign.fields) && !place.is_at_any(sign.other_fields))
        place.signs.push_back(&sign);
    }
    return place;
  }

  // Only a tool's name is shown. A URL's own text may hold data, which the log must not.
  static std::string in_words(const json::value& value, const Place& place) {
    const bool names_tool = value.is_string() && (place.name == "type" || place.name == "id");
    return quote(place.path() +
                 (names_tool ? "=" + std::string(value.get_string().subview(0, 40)) : ""));
  }

  const ProviderCheck& check_;
  const ProviderGuard& guard_;
  std::map<std::pair<const Place*, std::string_view>, Place> places_;
};

ProviderCheck::ProviderCheck(const Task& task, const ProviderGuard& guard)
    : guard_(*std::find_if(task.provider_guards.begin(), task.provider_guards.end(),
                           [&](const auto& each) { return each.get() == &guard; })),
      opted_in_(task.provider_tools) {}

std::optional<Refusal> ProviderCheck::refuse(const ProviderGuard::Sign& sign,
                                             const std::string& what) const {
  if (sign.kind == "unknown") {
    return Refusal{Reason::provider_tool_denied,
                   what + " is not known, and might have the provider go around the allowlist",
                   std::string(opt_in_to_all), guard_->place};
  }
  if (listed(opted_in_, sign.kind)) return std::nullopt;
  return Refusal{Reason::provider_tool_denied,
                 what + " would have the provider " +
                     (sign.kind == "mcp" ? "call a remote MCP server" : "reach the web") +
                     ", which goes around the allowlist",
                 "opt in with `provider_tools: [" + sign.kind +
                     "]` in the task, or --provider-tools " + sign.kind,
                 guard_->place};
}

Refusal ProviderCheck::unreadable(const std::string& why) const {
  return {Reason::provider_tool_denied, why + ", so it cannot be searched for provider-side tools",
          std::string(opt_in_to_all), guard_->place};
}

// The preset knows it, or an allow rule names it with no wildcard in the last segment.
bool ProviderCheck::knows_endpoint(const Task& task, const Request& request) const {
  using Match = PathReadings::Match;
  const std::string plain = plain_endpoint(request.url.path());
  if (PathReadings(plain).covered_by(guard_->endpoints) == Match::all) return true;
  PathPatterns named;
  for (const Rule* rule : rules_touching(task.allow, {&request.method, 1}, request.url)) {
    for (const PathPattern& pattern : rule->scope.paths) {
      if (!contains(split(pattern.text(), '/').back(), "*")) named.push_back(pattern);
    }
  }
  return !named.empty() && PathReadings(request.url.path()).covered_by(named) == Match::all;
}

std::optional<Refusal> ProviderCheck::check_head(const Task& task, const Request& request,
                                                 const Strings& methods) const {
  const std::string query =
      lower(percent_decode(request.url.target.substr(request.url.path().size())));
  for (const std::string& name : guard_->overrides) {
    if (contains(query, name)) return unreadable("the query has " + quote(name));
  }
  if (!request.has_body && only_reads_or_deletes(request, methods)) return std::nullopt;
  PathReadings path(request.url.path());
  for (const ProviderGuard::Sign& sign : guard_->signs) {
    if (sign.paths.empty() || !path.touches(sign.paths)) continue;
    if (auto refusal = refuse(sign, quote(request.url.path()))) return refusal;
  }
  // Some bytes are sound JSON and a different message in protobuf.
  for (const std::string& type : header_items(request.headers, "content-type")) {
    if (matches_any({"*grpc*", "*proto*"}, split(type, ';')[0]) && !is_upload(request))
      return unreadable("the body is in protobuf rather than JSON");
  }
  if (knows_endpoint(task, request)) return std::nullopt;
  std::optional<Refusal> refusal = refuse({"unknown"}, "the endpoint " + quote(request.url.path()));
  refusal->remedy = "if it does not, name its path in an allow rule; or " + refusal->remedy;
  return refusal;
}

bool ProviderCheck::is_upload(const Request& request) const {
  PathReadings path(request.url.path());
  const auto is_for = [&](const PathPatterns& paths) {
    return !paths.empty() && path.covered_by(paths) == PathReadings::Match::all;
  };
  return is_for(guard_->raw_uploads) || (is_form(request.headers) && is_for(guard_->uploads));
}

// A file counts as a field too, since servers differ on what makes a part a file.
std::optional<Refusal> ProviderCheck::check_form(const Headers& headers,
                                                 std::string_view form) const {
  const Result<std::vector<FormPart>> parts = parse_form(headers, form);
  if (!parts) return unreadable("the form " + parts.error().message);
  for (const FormPart& part : *parts) {
    if (listed(guard_->form_text, part.name)) continue;
    Result<json::value> value =
        starts_as_json(part.value)
            ? parse_strict_json(part.value, max_values_in_form / parts->size())
            : Result<json::value>(json::value(part.value));
    if (!value) return unreadable("the field " + quote(part.name) + " " + value.error().message);
    if (auto refusal = Walk(*this).visit(nested_under(part.name, std::move(*value))))
      return refusal;
  }
  return std::nullopt;
}

std::optional<Refusal> ProviderCheck::check_body(const Headers& headers, std::string_view body,
                                                 const JsonReader& then) const {
  if (body.empty()) return std::nullopt;
  if (is_form(headers)) return check_form(headers, body);
  if (!is_in_utf8(headers)) return unreadable("the body is not in UTF-8");
  return check_json(body, then);
}

std::optional<Refusal> ProviderCheck::check_json(std::string_view text,
                                                 const JsonReader& then) const {
  if (text.empty()) return std::nullopt;
  Result<json::value> value = parse_strict_json(text);
  if (!value) return unreadable("the body " + value.error().message);
  std::optional<Refusal> refusal = Walk(*this).visit(*value);
  if (!refusal && then) then(*value, text);
  return refusal;
}

}  // namespace keymoat::inline proxy
