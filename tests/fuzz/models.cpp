// The calls and replies of models' APIs, as budgets read them.
#include "base/strict_json.h"
#include "proxy/budget/model_request.h"
#include "proxy/budget/usage_event_filter.h"
#include "proxy/budget/usage_reader.h"
#include "tests/fuzz/fuzz.h"

namespace keymoat::fuzz {

// The first line is the type of the content.
void model_reply(std::string_view input) {
  const auto [type, body] = first_line_and_rest(input);
  const auto read = [type = std::string(type)](const Pieces& pieces) {
    UsageReader reader({{"Content-Type", type}});
    UsageEventFilter filter;
    std::string passed;
    for (const std::string_view piece : pieces) {
      reader.push(piece);
      passed += filter.push(piece, false);
    }
    const Usage usage = reader.usage().value_or(Usage());
    return std::tuple(usage.input, usage.output, reader.model(),
                      passed.append(filter.push("", true)));
  };
  const auto whole = read({body});
  // What comes after a fault is passed over, and the parser may meet the fault sooner or later.
  const auto in_pieces = read(cut(body));
  if (parse_strict_json(body))
    require(whole == in_pieces, "a reply is read alike however it is cut");
  require(std::get<3>(whole) == std::get<3>(in_pieces), "and filtered alike");
  require(contains(body, "usage") || std::get<3>(whole) == body, "only usage is taken out");
}

// The first line is the path.
void model_request(std::string_view input) {
  const auto [path, body] = first_line_and_rest(input);
  const ModelApis::Call* call =
      path.starts_with('/') ? model_apis().call_in_any_reading(path) : nullptr;
  if (!call) return;
  model_in_path(*call, path);
  const Result<ModelRequest> request = read_model_request(*call, body);
  if (!request) return;
  require(!call->has_output || request->most.output > 0, "a call may always write something");
  if (!request->with_usage) return;
  const Result<ModelRequest> again = read_model_request(*call, *request->with_usage);
  require(again && !again->with_usage && again->model == request->model &&
              again->most.output == request->most.output,
          "asking for usage changes nothing else");
}

}  // namespace keymoat::fuzz
