#include "policy/models/model_apis.h"

#include "policy/load/built_in_file.h"
#include "policy/load/readers.h"

namespace keymoat::inline policy {
namespace {

template <class Read>
auto read_model_file(const std::string& name, Read read) {
  static const std::map<std::string_view, std::string_view> texts = {
#include "model_table.inc"
  };
  return read_built_in_file(name + ".yaml", texts.at(name), read);
}

Strings field_names_in(const Value& list) {
  Strings names = texts_in(list);
  for (std::string& name : names) name = plain_field_name(name);
  return names;
}

PathPatterns path_ends_in(const Value& list) {
  return list.parse_each(
      [](std::string_view end) { return PathPattern::parse("/**" + std::string(end)); });
}

ModelApis read_model_apis(const Value& root) {
  ModelApis apis;
  apis.hosts = texts_in(root["hosts"]);
  apis.never_asked_for_usage = texts_in(root["never_asked_for_usage"]);
  for (const Value& call : root["calls"].items()) {
    apis.calls.push_back({path_ends_in(call["paths"]), field_names_in(call["limits"]),
                          call["model_after"].text().value_or(""),
                          call["streams_without_usage"].flag().value_or(false),
                          call["has_output"].flag().value_or(true)});
  }
  apis.free = path_ends_in(root["free"]);
  apis.max_output = root["max_output"].number(1, UINT32_MAX).value_or(0);
  apis.max_input = root["max_input"].number(1, UINT32_MAX).value_or(0);
  const Value request = root["request"];
  apis.prompts = field_names_in(request["prompts"]);
  apis.copies = field_names_in(request["copies"]);
  apis.references = field_names_in(request["references"]);
  apis.tiers = field_names_in(request["tiers"]);
  apis.usual_tiers = texts_in(request["usual_tiers"]);
  // In the order of `ModelApis::Field`.
  const Strings kinds = {"input",       "more_input",  "cache_read_within", "cache_write_within",
                         "cache_read",  "cache_write", "long_cache_write",  "output",
                         "more_output", "step_input",  "step_output",       "total",
                         "model"};
  apis.reply_mark = root["reply"]["mark"].text().value_or("");
  const Strings wrappers = texts_in(root["reply"]["wrappers"]);
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    for (const std::string& path : texts_in(root["reply"][kinds[kind]])) {
      const auto field = static_cast<ModelApis::Field>(kind);
      apis.reply_fields[path] = field;
      for (const std::string& wrapper : wrappers) apis.reply_fields[wrapper + "." + path] = field;
    }
  }
  return apis;
}

const std::pair<PriceTable, std::string>& own_prices() {
  static const auto prices = read_model_file("prices", [](const Value& root) {
    return std::pair(read_prices(root["prices"]), root["dated"].text().value_or(""));
  });
  return prices;
}

// With "0" for each digit.
std::string form_of(std::string_view text) {
  std::string form(text);
  std::ranges::replace_if(form, is_digit, '0');
  return form;
}

// The name, and then with more and more of what a platform or a release adds to it left out.
Strings shorter_names_of(const std::string& model) {
  Strings names = {lower(model)};
  std::string name = names[0].substr(names[0].rfind('/') + 1);
  names.push_back(name);
  // Bedrock's region and maker, as in us.anthropic.claude-opus-4-1.
  for (size_t dot = 0; (dot = name.find('.')) != std::string::npos &&
                       std::ranges::none_of(name.substr(0, dot), is_digit);)
    names.push_back(name.erase(0, dot + 1));
  for (const std::string_view end :
       {":0", "-v0", "-00000000", "@00000000", "-0000-00-00", "-000", "-latest"}) {
    if (form_of(name).ends_with(end)) names.push_back(name.erase(name.size() - end.size()));
  }
  return names;
}

// A pattern covers a tier only if it has a colon, or "gpt-*" would price the dearer tiers too.
const Price* find_in(const PriceTable& table, const Strings& names, bool has_tier) {
  for (const std::string& name : names) {
    if (const auto found = table.find(name); found != table.end()) return &found->second;
  }
  // The longest pattern is the closest.
  const PriceTable::value_type* best = nullptr;
  for (const auto& entry : table) {
    const auto fits = [&](const std::string& name) { return matches_wildcard(entry.first, name); };
    if (contains(entry.first, "*") && (!has_tier || contains(entry.first, ":")) &&
        std::ranges::any_of(names, fits) && (!best || entry.first.size() > best->first.size()))
      best = &entry;
  }
  return best ? &best->second : nullptr;
}

}  // namespace

const ModelApis::Call* ModelApis::call_at(std::string_view path) const {
  for (const Call& call : calls) {
    for (const PathPattern& pattern : call.paths) {
      const std::string_view text = pattern.text();
      if (path.ends_with(text.substr(text.rfind('*') + 1)) && pattern.matches(path, false))
        return &call;
    }
  }
  return nullptr;
}

const ModelApis::Call* ModelApis::call_in_any_reading(std::string_view path) const {
  PathReadings readings(path);
  const auto found =
      std::ranges::find_if(calls, [&](const Call& call) { return readings.touches(call.paths); });
  return found == calls.end() ? nullptr : &*found;
}

const ModelApis& model_apis() {
  static const ModelApis apis = read_model_file("apis", read_model_apis);
  return apis;
}

const Price* find_price(const PriceTable& operators, const std::string& model,
                        const std::string& tier) {
  Strings names = shorter_names_of(model);
  for (std::string& name : names) name += tier.empty() ? "" : ":" + tier;
  const Price* price = find_in(operators, names, !tier.empty());
  return price ? price : find_in(own_prices().first, names, !tier.empty());
}

const std::string& date_of_prices() { return own_prices().second; }

}  // namespace keymoat::inline policy
