// The stage that knows a call to a model, and holds it to the task's budget.
#pragma once

#include "proxy/budget/ledger.h"
#include "proxy/budget/model_request.h"
#include "proxy/grant.h"
#include "proxy/http/held_request.h"

namespace keymoat::inline proxy {

struct ModelCall {
  // Nothing if neither the reply's model nor the request's has a price.
  std::optional<uint64_t> cost_of(const Usage& usage, const std::string& replying_model) const;

  std::shared_ptr<Account> account;
  std::shared_ptr<const PriceTable> prices;
  std::string model = {};
  std::string tier = {};
  // The rest is set only under a budget.
  std::shared_ptr<Ledger::Hold> hold = {};
  Usage most = {};
  bool hides_usage = false;  // we asked for it, and the client did not
};

// For a task with no budget, whose calls are only counted. Null if it is no call.
std::shared_ptr<ModelCall> notice_model_call(const Grant& grant, const Request& request);

// Reads a call's body when the provider gate has parsed it, so that it is parsed only once.
class EarlyReading {
 public:
  explicit EarlyReading(const Request& request)
      : api_(model_apis().call_in_any_reading(request.url.path())) {}

  JsonReader reader() const;
  // Nothing if the reader has not been called.
  std::optional<Result<ModelRequest>> take() { return std::exchange(*read_, std::nullopt); }

 private:
  using Read = std::optional<Result<ModelRequest>>;

  const ModelApis::Call* api_;
  std::shared_ptr<Read> read_ = std::make_shared<Read>();
};

struct BudgetedRequest {
  HeldRequest& held;
  Request& request;
  KeptBody& body;
  bool is_body_fixed;  // it is signed, or holds a key
  std::optional<Result<ModelRequest>> read_already = {};
};

// For a request that does more than read or delete. Null if it is no call, and spends nothing that
// we know of. It may wait for other calls to end.
Async<OrRefusal<std::shared_ptr<ModelCall>>> admit_model_call(const Grant& grant,
                                                              BudgetedRequest& asked);

}  // namespace keymoat::inline proxy
