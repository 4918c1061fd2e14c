#include "proxy/budget/model_request.h"

#include <boost/json/serialize.hpp>

#include "base/encoding.h"
#include "base/strict_json.h"
#include "policy/provider_guard.h"

namespace keymoat::inline proxy {
namespace {

// What a provider adds to a prompt, as for tools.
constexpr uint64_t hidden_prompt_tokens = 1000;
constexpr double largest_limit = 10'000'000;

// Servers differ in how they spell a name and which of two they take, so every spelling counts.
class RequestFields {
 public:
  explicit RequestFields(const ModelApis::Call& call) : call_(call) {}

  void walk(const boost::json::value& value) {
    if (const boost::json::array* items = value.if_array()) {
      for (const boost::json::value& item : *items) walk(item);
    } else if (const boost::json::object* members = value.if_object()) {
      for (const auto& [name, member] : *members) {
        const size_t size = path_.size();
        if (size) path_ += '.';
        path_ += plain_field_name(name.substr(0, 64));
        note(member);
        walk(member);
        path_.resize(size);
      }
    }
  }

  Strings models;
  Strings tiers;
  bool has_prompt = false;
  bool refers_to_input = false;
  uint64_t limit = 0;  // 0: none
  bool has_odd_limit = false;
  uint64_t copies = 1;

 private:
  // 0 for what is no number above zero, such as the NaN that Boost.JSON makes of 0e999.
  static uint64_t count_in(const boost::json::value& value) {
    const double number = value.is_number() ? value.to_number<double>()
                          : value.is_string()
                              ? static_cast<double>(parse_number(value.get_string()).value_or(0))
                              : 0;
    return number > 0 ? static_cast<uint64_t>(std::min(number, largest_limit)) : 0;
  }

  void note(const boost::json::value& value) {
    if (value.is_null()) return;
    has_prompt = has_prompt || listed(apis_.prompts, path_);
    if (listed(call_.limits, path_)) {
      limit = std::max(limit, count_in(value));
      has_odd_limit = has_odd_limit || count_in(value) == 0;
    }
    if (listed(apis_.copies, path_))
      copies = std::max(copies, std::min<uint64_t>(count_in(value), 1000));
    if (!value.is_string()) return;
    const std::string_view text = value.get_string();
    if (path_ == "model") models.emplace_back(text);
    if (listed(apis_.tiers, path_) && !listed(apis_.usual_tiers, text))
      tiers.push_back(lower(text));
    const auto ends_path = [&](const std::string& end) {
      return !path_.empty() && path_.back() == end.back() && path_.ends_with(end) &&
             (path_ == end || path_[path_.size() - end.size() - 1] == '.');
    };
    if (!text.starts_with("data:") && std::ranges::any_of(apis_.references, ends_path))
      refers_to_input = true;
  }

  const ModelApis& apis_ = model_apis();
  const ModelApis::Call& call_;
  std::string path_;
};

std::optional<std::string> asking_for_usage(boost::json::object& fields, std::string_view body) {
  const boost::json::value* stream = fields.if_contains("stream");
  if (!stream || *stream != true) return std::nullopt;
  // At the end, so that the rest of the body stays byte for byte, and where it was.
  if (!fields.contains("stream_options"))
    return std::string(body).insert(body.rfind('}'), R"(,"stream_options":{"include_usage":true})");
  boost::json::value& options = fields["stream_options"];
  if (!options.is_object()) options.emplace_object();
  boost::json::value& wanted = options.get_object()["include_usage"];
  if (wanted == true) return std::nullopt;
  wanted = true;
  return boost::json::serialize(fields);
}

}  // namespace

Result<ModelRequest> read_model_request(const ModelApis::Call& call, std::string_view body) {
  Result<boost::json::value> parsed = parse_strict_json(body);
  if (!parsed) return parsed.error();
  return read_model_request(call, body, *parsed);
}

Result<ModelRequest> read_model_request(const ModelApis::Call& call, std::string_view body,
                                        boost::json::value& parsed) {
  if (!parsed.is_object()) return Error{"it is not a JSON object"};
  RequestFields fields(call);
  fields.walk(parsed);
  if (fields.models.size() > 1 || fields.tiers.size() > 1)
    return Error{"it names more than one model or tier"};

  const ModelApis& apis = model_apis();
  ModelRequest request{fields.has_prompt, join(fields.models, ""), join(fields.tiers, "")};
  // No token is shorter than a byte.
  request.most.input =
      fields.refers_to_input ? apis.max_input : std::min<uint64_t>(body.size(), apis.max_input);
  if (call.has_output) {
    request.most.input += hidden_prompt_tokens;
    const bool is_limited = fields.limit > 0 && !fields.has_odd_limit;
    request.most.output =
        fields.copies * (is_limited ? fields.limit : std::max(fields.limit, apis.max_output));
  }
  if (call.streams_without_usage) request.with_usage = asking_for_usage(parsed.get_object(), body);
  return request;
}

std::string model_in_path(const ModelApis::Call& call, std::string_view path) {
  const size_t at = call.model_after.empty() ? std::string_view::npos : path.find(call.model_after);
  if (at == std::string_view::npos) return "";
  const std::string_view rest = path.substr(at + call.model_after.size());
  // The name ends at the next segment or, at Google, at the method that follows a colon.
  const std::string name = percent_decode(rest.substr(0, rest.find('/')));
  return contains(rest, "/") ? name : name.substr(0, name.rfind(':'));
}

}  // namespace keymoat::inline proxy
