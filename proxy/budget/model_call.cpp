#include "proxy/budget/model_call.h"

#include "base/encoding.h"
#include "proxy/http/inspect/inspector.h"

namespace keymoat::inline proxy {
namespace {

Refusal uncountable(const std::string& why,
                    std::string remedy = "use a task with no budget for it") {
  return {Reason::budget_exceeded, "the task has a budget, and " + why, std::move(remedy)};
}

// Such a path could lead to a dearer endpoint than the one that it ends as.
bool has_odd_segments(std::string_view path) {
  const std::string plain = percent_decode(path);
  return contains(plain, "/.") || contains(plain, "//") ||
         plain.find_first_of(std::string_view(";\\?#%\0", 6)) != std::string::npos;
}

// A subject's count outlives any grant.
std::pair<std::string, Duration> payer_of(const Attribution& whose, const Budget& budget) {
  if (budget.payer == Budget::Payer::grant || whose.subject.empty())
    return {whose.task + " grant " + whose.grant, std::chrono::hours(721)};
  return {whose.task + " subject " + whose.subject, std::chrono::years(100)};
}

// Each token of input may be written to the dearest cache.
uint64_t greatest_cost(const Price* price, Usage most) {
  if (!price) return 0;
  if (price->usual.cache_write > price->usual.input)
    most.cache_write = most.long_cache_write = most.input;
  return price->cost_of(most);
}

Async<OrRefusal<ModelRequest>> read_call(BudgetedRequest& asked, const ModelApis::Call& api) {
  std::optional<Result<ModelRequest>> request = std::exchange(asked.read_already, std::nullopt);
  if (!request) {
    const HeldRequest::Body body =
        co_await asked.held.plain_body(max_inspected_body, Reason::budget_exceeded);
    if (!body) co_return body.error();
    if (!*body) co_return uncountable("a call's body may be at most 64MiB");
    auto read = [&api, whole = **body] { return read_model_request(api, whole.joined()); };
    request = co_await offload((*body)->size(), std::move(read));
  }
  if (!*request)
    co_return uncountable("this call's body cannot be read: " + request->error().message, "");
  co_return std::move(**request);
}

void ask_for_usage(BudgetedRequest& asked, const std::string& body) {
  asked.body.replace(Rope(body));
  asked.request.length = body.size();
  for (const char* name : {"content-encoding", "content-md5", "content-digest", "repr-digest"})
    remove_header(asked.request.headers, name);
}

}  // namespace

std::optional<uint64_t> ModelCall::cost_of(const Usage& usage,
                                           const std::string& replying_model) const {
  const Price* price = replying_model.empty() ? nullptr : find_price(*prices, replying_model, tier);
  if (!price && !model.empty()) price = find_price(*prices, model, tier);
  return price ? std::optional(price->cost_of(usage)) : std::nullopt;
}

JsonReader EarlyReading::reader() const {
  if (!api_) return {};
  return [api = api_, read = read_](boost::json::value& parsed, std::string_view text) {
    *read = read_model_request(*api, text, parsed);
  };
}

std::shared_ptr<ModelCall> notice_model_call(const Grant& grant, const Request& request) {
  const ModelApis::Call* api =
      request.method == "POST" ? model_apis().call_at(request.url.path()) : nullptr;
  if (!api) return nullptr;
  return std::make_shared<ModelCall>(
      ModelCall{grant.account(), grant.policy().prices, model_in_path(*api, request.url.path())});
}

Async<OrRefusal<std::shared_ptr<ModelCall>>> admit_model_call(const Grant& grant,
                                                              BudgetedRequest& asked) {
  std::shared_ptr<ModelCall> call;
  const ModelApis& apis = model_apis();
  const std::string& host = asked.request.url.endpoint.host.text();
  const std::string_view path = asked.request.url.path();
  const bool is_provider = matches_any(apis.hosts, host);
  const ModelApis::Call* api = apis.call_in_any_reading(path);
  if (!api && !is_provider) co_return call;
  if (asked.request.websocket)
    co_return uncountable("a WebSocket's tokens cannot be counted; use HTTP");
  if (is_provider && has_odd_segments(path))
    co_return uncountable("servers read the path " + quote(path) + " in several ways", "");
  if (!api) {
    if (PathReadings(path).covered_by(apis.free) == PathReadings::Match::all) co_return call;
    co_return uncountable("what " + quote(path) + " spends cannot be counted");
  }

  OrRefusal<ModelRequest> request = co_await read_call(asked, *api);
  if (!request) co_return request.error();
  const std::string in_path = model_in_path(*api, path);
  const std::string model = in_path.empty() ? request->model : in_path;
  if (model.empty() && is_provider) co_return uncountable("this call names no model", "");
  if (model.empty() && !request->has_prompt) co_return call;

  const Budget budget = *grant.task().budget;
  const std::string priced_as = model + (request->tier.empty() ? "" : ":" + request->tier);
  const Price* price = find_price(*grant.policy().prices, model, request->tier);
  if (budget.cost && !price)
    co_return uncountable("the price of the model " + quote(priced_as) + " is not known",
                          "add it under 'prices' in the policy");
  call = std::make_shared<ModelCall>();
  *call = {grant.account(), grant.policy().prices, model.substr(0, 200), request->tier, {},
           request->most};
  if (request->with_usage && !asked.is_body_fixed &&
      !matches_any(apis.never_asked_for_usage, host)) {
    ask_for_usage(asked, *request->with_usage);
    call->hides_usage = true;
  }
  request->with_usage.reset();
  remove_header(asked.request.headers, "range");
  for (Header& header : asked.request.headers) {
    if (iequals(header.name, "accept-encoding")) header.value = "identity";
  }

  const auto [payer, keep_for] = payer_of(grant.recorder().attribution(), budget);
  const Spend most{call->most.input + call->most.output, greatest_cost(price, call->most)};
  const auto held =
      co_await asked.held.wait_for(call->account->ledger->hold(payer, budget, most, keep_for));
  if (!held)
    co_return Refusal{Reason::limit_exceeded, "the client left while it waited for the budget"};
  if (!*held) co_return held->error();
  call->hold = **held;
  co_return call;
}

}  // namespace keymoat::inline proxy
