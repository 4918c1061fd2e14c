#include "audit/record.h"

#include "base/encoding.h"

namespace keymoat::inline audit {

Fields& Fields::field(std::string_view name, std::string_view value) {
  json_.append(",\"", name, "\":", value);
  return *this;
}

void Fields::append_text(std::string_view value) {
  if (value.size() <= max_text && is_plain_in_json(value)) return json_.append("\"", value, "\"");
  std::string escaped;
  append_json_string(
      escaped, std::string(value.substr(0, max_text)) + (value.size() > max_text ? "..." : ""));
  json_.append(escaped);
}

Fields& Fields::text(std::string_view name, std::string_view value) {
  field(name, "").append_text(value);
  return *this;
}

Fields& Fields::number(std::string_view name, uint64_t value) {
  return field(name, Decimal(value));
}

Fields& Fields::flag(std::string_view name, bool value) {
  return field(name, value ? "true" : "false");
}

Fields& Fields::millionths(std::string_view name, uint64_t value) {
  constexpr uint64_t million = 1'000'000;
  return field(name, std::to_string(value / million) + "." +
                         std::to_string(million + value % million).substr(1));
}

Fields& Fields::map(std::string_view name, const std::map<std::string, std::string>& values) {
  field(name, "{");
  for (const auto& [key, value] : values) {
    if (!json().ends_with('{')) json_.append(",");
    append_text(key);
    json_.append(":");
    append_text(value);
  }
  json_.append("}");
  return *this;
}

Fields& Fields::add(const Fields& more) {
  json_.append(more.json());
  return *this;
}

Fields& Fields::list(std::string_view name, const Strings& values) {
  field(name, "[");
  for (size_t i = 0; i < values.size(); ++i) {
    if (i) json_.append(",");
    append_text(values[i]);
  }
  json_.append("]");
  return *this;
}

}  // namespace keymoat::inline audit
