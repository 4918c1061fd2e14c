#include "vault-adapters/fields.h"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/text.h"

namespace keymoat {
namespace {

namespace json = boost::json;

// Takes a value off the front of `rest`, with the remainder of its last line.
std::optional<std::string> take_dotenv_value(std::string_view& rest) {
  rest.remove_prefix(std::min(rest.find_first_not_of(" \t"), rest.size()));
  std::string value;
  const char quoting = !rest.empty() && listed(std::string_view("'\"`"), rest[0]) ? rest[0] : '\0';
  size_t at = quoting ? 1 : 0;
  for (; at < rest.size() && rest[at] != (quoting ? quoting : '\n'); ++at) {
    if (!quoting && rest[at] == '#' && (at == 0 || rest[at - 1] == ' ' || rest[at - 1] == '\t'))
      break;
    const bool escapes = quoting == '"' && rest[at] == '\\' && at + 1 < rest.size() &&
                         listed(std::string_view("n\"\\$"), rest[at + 1]);
    at += escapes;
    value += escapes && rest[at] == 'n' ? '\n' : rest[at];
  }
  if (quoting && at == rest.size()) return std::nullopt;
  rest.remove_prefix(std::min(rest.find('\n', at), rest.size()));
  return value;
}

// The last assignment wins, as when a shell reads the file.
Result<std::string> dotenv_field(std::string_view text, const std::string& field) {
  Result<std::string> found = Error{"has no field " + quote(field)};
  for (std::string_view rest = trim(text); !rest.empty(); rest = trim(rest)) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    const size_t equals = line.find('=');
    if (line.starts_with('#') || equals == std::string_view::npos) {
      rest.remove_prefix(line.size());
      continue;
    }
    std::string_view name = trim(line.substr(0, equals));
    if (name.starts_with("export ") || name.starts_with("export\t")) name = trim(name.substr(7));
    rest.remove_prefix(equals + 1);
    std::optional<std::string> value = take_dotenv_value(rest);
    if (!value) {
      const auto number = std::count(text.data(), line.data(), '\n') + 1;
      return Error{"has a quote on line " + std::to_string(number) + " that is not closed"};
    }
    if (name == field) found = std::move(*value);
  }
  return found;
}

}  // namespace

std::optional<json::value> parse_json(std::string_view text) {
  json::parse_options options;
  options.allow_comments = options.allow_trailing_commas = true;
  boost::system::error_code error;
  json::value value = json::parse(normalize_text_file(text) + "\n", error, {}, options);
  if (error) return std::nullopt;
  return std::optional<json::value>(std::in_place, std::move(value));
}

const json::value* json_at(const json::value& json, std::string_view path) {
  const auto child = [&](std::string_view name) -> const json::value* {
    if (json.is_object()) return json.get_object().if_contains(name);
    const auto index = parse_number(name);
    return json.is_array() && index ? json.get_array().if_contains(*index) : nullptr;
  };
  if (const json::value* whole = child(path)) return whole;
  // A name may itself have dots in it.
  for (size_t dot = path.find('.'); dot != std::string_view::npos; dot = path.find('.', dot + 1)) {
    if (const json::value* step = child(path.substr(0, dot)))
      return json_at(*step, path.substr(dot + 1));
  }
  return nullptr;
}

std::string json_text(const json::value& json, std::string_view path) {
  const json::value* value = json_at(json, path);
  if (!value || value->is_null()) return "";
  return value->is_string() ? std::string(value->get_string()) : json::serialize(*value);
}

Result<std::string> field_of(std::string_view text, const std::string& field) {
  const std::optional<json::value> json = parse_json(text);
  if (json && json->is_structured()) {
    if (!json_at(*json, field)) return Error{"has no field " + quote(field)};
    return json_text(*json, field);
  }
  const std::string clean = normalize_text_file(text);
  if (trim(clean).starts_with('{')) return Error{"is not valid JSON"};
  return dotenv_field(clean, field);
}

}  // namespace keymoat
