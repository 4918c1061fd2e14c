// The bodies that the gates for tools read.
#include <boost/json/serialize.hpp>

#include "base/strict_json.h"
#include "policy/load.h"
#include "proxy/gates/mcp.h"
#include "proxy/gates/provider_tools.h"
#include "tests/fuzz/fuzz.h"

namespace keymoat::fuzz {
namespace {

namespace json = boost::json;

constexpr std::string_view gated_policy = R"(
version: 1
tasks:
  default:
    allow: [{preset: openai}, {host: mcp.example.test, tools: [search, "get_*"]}]
)";

std::span<const json::value> items_of(const json::value& value) {
  if (!value.is_array()) return {&value, 1};
  return {value.get_array().data(), value.get_array().size()};
}

const json::value& field_of(const json::value& value, std::string_view name) {
  static const json::value absent;
  const json::value* field = value.is_object() ? value.get_object().if_contains(name) : nullptr;
  return field ? *field : absent;
}

void pass_mcp_gate(const Task& task, std::string_view body) {
  const Url url = must(Url::parse("https://mcp.example.test/mcp"));
  const auto refusal = check_mcp_body(body, url, scrutiny_for(task, {"POST"}, url));
  if (refusal && !refusal->own_answer.empty())
    require(static_cast<bool>(parse_strict_json(refusal->own_answer)), "our answer is JSON");
  if (refusal || body.empty()) return;
  const json::value value = must(parse_strict_json(body));
  for (const json::value& message : items_of(value)) {
    const std::string_view tool = string_at(field_of(message, "params"), "name");
    require(string_at(message, "method") != "tools/call" || tool == "search" ||
                tool.starts_with("get_"),
            "only listed tools are called");
  }
}

void pass_provider_gate(const Task& task, std::string_view body) {
  const ProviderCheck gate(*task.provider_guards.at(0), task);
  Request request;
  request.url.target = "/v1/images/edits";
  if (body.starts_with("--")) request.headers = {{"Content-Type", "multipart/form-data"}};
  if (gate.check_body(request, body) || body.empty() || body.starts_with("--")) return;
  const json::value value = must(parse_strict_json(body));
  for (const json::value& tool : items_of(field_of(value, "tools"))) {
    const std::string_view type = string_at(tool, "type");
    require(type != "mcp" && type != "web_search_preview", "no provider-side tool is asked for");
  }
  const json::value as_field = json::object{{"url", "https://example.test/"}, {"input", value}};
  require(gate.check_json(json::serialize(as_field)).has_value(), "nothing hides a URL beside it");
}

}  // namespace

// A request's body: a form if it starts with "--", else JSON.
void gates(std::string_view input) {
  static const auto gated = compile_policy(gated_policy, "/policy.yaml").policy;
  pass_mcp_gate(gated->task("default"), input);
  pass_provider_gate(gated->task("default"), input);
}

}  // namespace keymoat::fuzz
