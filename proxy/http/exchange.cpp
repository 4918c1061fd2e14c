#include "proxy/http/exchange.h"

#include <bit>

#include "policy/decide.h"
#include "proxy/budget/metered_origin.h"
#include "proxy/http/forwarder.h"
#include "proxy/http/inspect/inspector.h"
#include "proxy/http/overrides.h"
#include "proxy/http/refuse.h"
#include "proxy/keys/aws_check.h"
#include "proxy/keys/body_check.h"
#include "proxy/keys/leak_check.h"
#include "proxy/keys/token_check.h"

namespace keymoat::inline proxy {
namespace {

constexpr size_t max_signed_body = 16 * mib;
constexpr size_t max_small_body = 64 * kib;
constexpr Duration max_wait_for_small_body(50);

using Inspectors = std::span<const Inspector>;

// A bit for each inspector that applies.
unsigned inspectors_in(const InspectionPlan& plan) {
  unsigned bits = 0;
  for (const Inspector& inspector : all_inspectors()) bits = bits * 2 + inspector.applies(plan);
  return bits;
}

class Exchange {
 public:
  static Async<> serve(CurrentGrant& current_grant, ClientStream& client, Request& request,
                       std::optional<Refusal> fault, Inspectors inspectors);

 private:
  Exchange(CurrentGrant& current_grant, ClientStream& client, Request& request)
      : current_grant_(current_grant), client_(client), request_(request) {
    if (const std::string* parent = find_header(request_.headers, "traceparent"))
      admission_.attempt().traceparent = *parent;
  }

  Async<std::optional<Refusal>> pass_stages(Inspectors inspectors);
  std::optional<Refusal> check_head();
  std::optional<Refusal> check_rules();
  OrRefusal<std::string> decide_under(const Grant& grant) const;
  bool is_signed() const;
  void note_presented(const KeyUse& use);
  Refusal note_misuse(Refusal misuse, bool is_quiet = false);
  Async<std::optional<Refusal>> check_body();
  Async<std::optional<Refusal>> check_fields();
  Async<std::optional<Refusal>> check_signature(KeyUse& use);
  Async<std::optional<Refusal>> inspect(GrantContext& context, const InspectionPlan& plan,
                                        Inspectors inspectors);
  Async<std::optional<Refusal>> check_budget(const Grant& grant);
  std::unique_ptr<OriginStream> meter(std::unique_ptr<OriginStream> origin);
  BodySource& open_frames();
  std::optional<Refusal> fault_in_body();
  Refusal leak_of(size_t key, const std::string& where);
  Refusal with_alert(Refusal refusal);

  CurrentGrant& current_grant_;
  ClientStream& client_;
  Request& request_;
  const std::shared_ptr<KeyRing> ring_ = current_grant_.current()->grant->ring();
  Account& account_ = *ring_->account();
  const Duration max_idle_ = current_grant_.current()->grant->policy().upstream.idle_timeout;
  IdleTimer idle_{max_idle_};

  // Each reads from the one before.
  LeakCheck checked_body_{client_.request_body()};
  ReadAhead first_of_body_{checked_body_};
  KeptBody body_{first_of_body_, account_.kept_body_bytes};
  HeldRequest held_{request_, client_, body_, idle_};
  // The same for a WebSocket.
  std::unique_ptr<CheckedMessages> messages_;
  std::unique_ptr<LeakCheck> checked_frames_;

  Strings methods_;  // that servers may take it to have
  std::vector<KeyUse> uses_;
  std::optional<unsigned> inspected_by_;
  std::optional<EarlyReading> call_reading_;
  std::shared_ptr<ModelCall> model_call_;
  Admission admission_{current_grant_,
                       {{request_.method, request_.url},
                        [this](const Grant& grant) { return decide_under(grant); },
                        [this](GrantContext& context) { return forwarder_->dial(context.pool); }}};
  std::optional<Forwarder> forwarder_;
};

Async<> Exchange::serve(CurrentGrant& current_grant, ClientStream& client, Request& request,
                        std::optional<Refusal> fault, Inspectors inspectors) {
  Exchange self(current_grant, client, request);
  // This comes first, so that no record or message has the key.
  if (const SecretMatcher* matcher = self.ring_->matcher()) {
    if (const std::optional<size_t> key = remove_leaks_from_head(self.request_, *matcher))
      fault = self.leak_of(*key, "the request's target or headers hold");
  }
  if (!fault) {
    Async<std::optional<Refusal>> stages =
        self.admission_.unless_withdrawn(self.pass_stages(inspectors));
    do {
      self.idle_.touch();
      Async<> silence = self.idle_.expired();
      co_await FirstOf(stages, silence);
    } while (!stages.done() && self.held_.is_waiting());
    fault = stages.done() ? stages.result()
                          : Refusal{Reason::upstream_timeout,
                                    "nothing moved for " + format_duration(self.max_idle_),
                                    "raise upstream.idle_timeout"};
    if (std::optional<Refusal> cause = self.fault_in_body()) fault = std::move(cause);
  }
  if (!fault) co_return;
  self.admission_.refuse(*fault);
  // Once a response has begun, leaving it unfinished is the only way to show the failure.
  if (self.held_.is_answered() || (self.forwarder_ && self.forwarder_->has_responded())) co_return;
  self.forwarder_.reset();
  Async<> refusing = send_refusal(client, self.request_, std::move(*fault));
  co_await with_timeout(self.max_idle_, std::move(refusing));
}

Async<std::optional<Refusal>> Exchange::pass_stages(Inspectors inspectors) {
  std::optional<Refusal> refusal = check_head();
  if (refusal) co_return refusal;
  // A subject's key is fetched now even if it is not used, since this host could send it back.
  for (const Key& key : ring_->keys()) {
    if (key.cache->changes() == 0 && key.credential->names(request_.url.endpoint.host))
      co_await key.cache->obtain();
  }
  {  // The policy is kept only this long, however long the stream lasts.
    const std::shared_ptr<GrantContext> context = current_grant_.current();
    const InspectionPlan plan = inspection_plan_for(context->grant->task(), methods_, request_.url);
    inspected_by_ = inspectors_in(plan);
    if (request_.has_body || is_signed()) refusal = co_await check_body();
    if (refusal) co_return refusal;
    if (ring_->matcher_for(request_.url.endpoint.host)) ResponseScrub::prepare(request_);
    // Other inspectors may wait, and what the budget reads must not be held that long.
    if (context->grant->task().budget && plan.provider && std::has_single_bit(*inspected_by_))
      call_reading_.emplace(request_);
    if (inspected_by_ != 0U) refusal = co_await inspect(*context, plan, inspectors);
    if (refusal || held_.is_answered()) co_return refusal;
    if (!context->grant->task().budget) {
      model_call_ = notice_model_call(*context->grant, request_);
    } else if (!only_reads_or_deletes(request_, methods_)) {
      refusal = co_await check_budget(*context->grant);
      if (refusal) co_return refusal;
    }
  }
  forwarder_.emplace(
      request_, uses_, *ring_, admission_,
      Forwarder::Client{client_, body_, idle_, [this]() -> BodySource& { return open_frames(); },
                        [this](auto origin) { return meter(std::move(origin)); }});
  co_return co_await forwarder_->run();
}

std::optional<Refusal> Exchange::check_head() {
  std::optional<Refusal> refusal = check_rules();
  // A rule with a fake in its path would be of no use in the next run.
  for (const Key& key : ring_->keys()) {
    if (refusal) refusal->remedy = replace_all(refusal->remedy, key.fake, "*");
  }
  std::string advice;
  // Even for a denied request, since where a fake was headed is worth an alert.
  OrRefusal<std::vector<KeyUse>> uses =
      check_keys(ring_->keys(), request_, methods_, &ring_->tokens(), &advice);
  if (uses) {
    if (!advice.empty() && !refusal)
      account_.recorder.alert("unswapped-key", advice,
                              Fields().text("host", request_.url.endpoint.host.text()));
    uses_ = std::move(*uses);
    for (const KeyUse& use : uses_) note_presented(use);
    return refusal;
  }
  const Refusal misuse = note_misuse(uses.error(), refusal && admission_.is_quiet(*refusal));
  return refusal.value_or(misuse);
}

Refusal Exchange::note_misuse(Refusal misuse, bool is_quiet) {
  admission_.attempt().misplaced = !misuse.credential.empty();
  if (!misuse.credential.empty()) admission_.attempt().presented = {misuse.credential};
  return is_quiet ? misuse : with_alert(std::move(misuse));
}

std::optional<Refusal> Exchange::check_rules() {
  const OrRefusal<Ok> line = check_request_line(request_.method, request_.url.target);
  if (!line) return line.error();
  remove_target_overrides(request_);
  OrRefusal<Strings> methods = methods_meant(request_);
  if (!methods) return methods.error();
  methods_ = std::move(*methods);
  return admission_.decide();
}

// A newer grant must also bind the keys in use, and want no inspector that the request has missed.
OrRefusal<std::string> Exchange::decide_under(const Grant& grant) const {
  const Url& url = request_.url;
  OrRefusal<const Rule*> rule = decide(grant.task(), methods_.front(), url);
  if (rule && methods_.size() > 1) rule = decide(grant.task(), methods_.back(), url);
  if (!rule) return rule.error();
  for (const KeyUse& use : uses_) {
    const std::string& name = use.key->credential->name;
    const auto binds = [&](const Key& key) {
      return key.credential->name == name &&
             (use.token ? may_carry(*use.token, *key.credential, methods_.front(), url)
                        : may_carry(*key.credential, methods_.front(), url));
    };
    if (std::none_of(grant.keys().begin(), grant.keys().end(), binds))
      return Refusal{Reason::misplaced_credential,
                     "the key " + quote(name) + " is no longer bound here"};
  }
  if (inspected_by_ &&
      (inspectors_in(inspection_plan_for(grant.task(), methods_, url)) & ~*inspected_by_))
    return Refusal{Reason::denied_by_rule,
                   "the policy has changed, and now looks into such requests; send it again"};
  return (*rule)->place;
}

bool Exchange::is_signed() const {
  return std::ranges::count(uses_, KeyUse::Encoding::signature, &KeyUse::encoding) > 0;
}

void Exchange::note_presented(const KeyUse& use) {
  Strings& names = admission_.attempt().presented;
  if (!listed(names, use.key->credential->name)) names.push_back(use.key->credential->name);
}

// Starts the leak check, and reads the body if it may hold a key or a token, or is signed.
Async<std::optional<Refusal>> Exchange::check_body() {
  const SecretMatcher* matcher = request_.has_body ? ring_->matcher() : nullptr;
  if (matcher) {
    const auto watching = checked_body_.watch_body(request_, *matcher, account_.large_decoders);
    if (!watching) co_return watching.error();
    // A small body mostly comes with its head, and then a leak is refused before any dial.
    if (request_.length && *request_.length <= max_small_body &&
        !find_header(request_.headers, "expect"))
      co_await with_timeout(max_wait_for_small_body, first_of_body_.read(max_small_body));
    if (checked_body_.leaked()) co_return Refusal{Reason::leaked_credential};
  }
  if (matcher &&
      (may_hold_key_field(ring_->keys(), request_) || may_refresh(ring_->tokens(), request_))) {
    std::optional<Refusal> refusal = co_await check_fields();
    if (refusal) co_return refusal;
  }
  for (KeyUse& use : uses_) {
    if (use.encoding != KeyUse::Encoding::signature) continue;
    std::optional<Refusal> refusal = co_await check_signature(use);
    if (refusal) co_return with_alert(std::move(*refusal));
  }
  co_return std::nullopt;
}

Async<std::optional<Refusal>> Exchange::check_fields() {
  OrRefusal<std::vector<KeyUse>> found = std::vector<KeyUse>();
  if (may_hold_key_field(ring_->keys(), request_))
    found = co_await check_body_keys(ring_->keys(), held_, methods_, ring_->tokens(), uses_);
  if (!found) co_return note_misuse(found.error());
  if (may_refresh(ring_->tokens(), request_)) {
    const HeldRequest::Body body = co_await held_.raw_body(max_small_body);
    if (!body) co_return body.error();
    std::optional<KeyUse> use;
    if (*body) use = check_refresh(ring_->keys(), ring_->tokens(), request_, (*body)->joined());
    if (use) found->push_back(std::move(*use));
  }
  if (found->empty()) co_return std::nullopt;
  std::ranges::sort(*found, {}, &KeyUse::start);
  for (KeyUse& use : *found) note_presented(uses_.emplace_back(std::move(use)));
  // The body has been read whole, so its length is known even if it came in chunks.
  const HeldRequest::Body whole = co_await held_.raw_body(SIZE_MAX);
  if (!whole) co_return whole.error();
  request_.length = (*whole)->size();
  for (const char* name : {"content-md5", "content-digest", "repr-digest"})
    remove_header(request_.headers, name);
  co_return std::nullopt;
}

Async<std::optional<Refusal>> Exchange::check_signature(KeyUse& use) {
  OrRefusal<SigningTerms> terms = read_aws_terms(request_, *use.key);
  if (!terms) co_return terms.error();
  HeldRequest::Body body = std::optional(Rope());
  if (needs_whole_body(*terms)) body = co_await held_.raw_body(max_signed_body);
  if (!body) co_return body.error();
  if (!*body)
    co_return Refusal{Reason::limit_exceeded,
                      "a body that must be read whole may be " + format_size(max_signed_body)};
  const Key fakes{use.key->credential, use.key->fake, use.key->fake_id};
  auto verify = [request = request_, whole = **body, fakes, read = *terms]() mutable {
    const OrRefusal<Ok> verdict = verify_aws_request(request, whole.joined(), fakes, read);
    return verdict ? OrRefusal<SigningTerms>(read) : verdict.error();
  };
  terms = co_await offload((*body)->size(), std::move(verify));
  if (!terms) co_return terms.error();
  use.terms = std::make_shared<SigningTerms>(std::move(*terms));
  co_return std::nullopt;
}

Async<std::optional<Refusal>> Exchange::inspect(GrantContext& context, const InspectionPlan& plan,
                                                Inspectors inspectors) {
  Inspection inspection{.held = held_,
                        .methods = methods_,
                        .credentials = admission_.attempt().presented,
                        .task = context.grant->task(),
                        .policy_hash = context.grant->policy().hash,
                        .plan = plan,
                        .recorder = account_.recorder,
                        .request_id = admission_.attempt().id,
                        .kept_body_bytes = account_.kept_body_bytes,
                        .release_dates = context.release_dates,
                        .judges = context.proxy->judges,
                        .judge_lines = context.proxy->judge_lines,
                        .asks = context.proxy->asks,
                        .approvals = account_.approvals,
                        .questions = account_.questions};
  if (call_reading_) inspection.read_json = call_reading_->reader();
  inspection.fetch = [&](Request& request, ClientStream& client) {
    return serve(current_grant_, client, request, std::nullopt, inspectors);
  };
  while (!inspectors.empty()) {
    const Inspector& next = inspectors.front();
    inspectors = inspectors.subspan(1);
    if (!next.applies(plan)) continue;
    std::optional<Refusal> refusal = co_await next.inspect(inspection);
    if (refusal || held_.is_answered()) co_return refusal;
  }
  if (!inspection.check_message) co_return std::nullopt;
  remove_header(request_.headers, "sec-websocket-extensions");
  messages_ = std::make_unique<CheckedMessages>(client_.request_body(), max_inspected_body,
                                                account_.kept_body_bytes, inspection.check_message);
  co_return std::nullopt;
}

Async<std::optional<Refusal>> Exchange::check_budget(const Grant& grant) {
  const bool is_body_fixed = is_signed() || std::ranges::any_of(uses_, &KeyUse::in_body);
  BudgetedRequest asked{held_, request_, body_, is_body_fixed};
  if (call_reading_) asked.read_already = call_reading_->take();
  OrRefusal<std::shared_ptr<ModelCall>> call = co_await admit_model_call(grant, asked);
  if (!call) co_return call.error();
  model_call_ = std::move(*call);
  co_return std::nullopt;
}

std::unique_ptr<OriginStream> Exchange::meter(std::unique_ptr<OriginStream> origin) {
  if (!model_call_) return origin;
  return metered(std::move(origin), model_call_, admission_.response(), current_grant_);
}

BodySource& Exchange::open_frames() {
  checked_frames_ = std::make_unique<LeakCheck>(messages_ ? *messages_ : client_.request_body());
  if (const SecretMatcher* matcher = ring_->matcher()) checked_frames_->watch_frames(*matcher);
  return *checked_frames_;
}

// The stage that was reading the body or the frames knows only that they failed.
std::optional<Refusal> Exchange::fault_in_body() {
  std::optional<Refusal> fault = messages_ ? messages_->refusal() : std::nullopt;
  if (const std::optional<size_t> key = checked_body_.leaked()) {
    fault = leak_of(*key, "the request's body holds");
  } else if (checked_frames_ && checked_frames_->leaked()) {
    fault = leak_of(*checked_frames_->leaked(), "a WebSocket message holds");
  }
  // If the request is on record as allowed, the denial needs a record of its own.
  if (fault && admission_.response())
    account_.recorder.denied({request_.method, request_.url}, *fault);
  return fault;
}

Refusal Exchange::leak_of(size_t key, const std::string& where) {
  const std::string& host = request_.url.endpoint.host.text();
  Fields fields;
  std::string what = "a real token that a bound host minted";
  if (key != KeyRing::minted_token) {
    const std::string& name = ring_->keys().at(key).credential->name;
    fields.text("credential", name);
    what = "the real key " + quote(name);
  }
  account_.recorder.alert("leaked-credential",
                          "the sandbox has " + what + ", and tried to send it to " + host,
                          fields.text("host", host));
  return {Reason::leaked_credential, where + " " + what,
          "find the copy that the sandbox can read, and replace the key"};
}

Refusal Exchange::with_alert(Refusal refusal) {
  if (refusal.reason == Reason::misplaced_credential) {
    account_.recorder.alert("misplaced-credential", refusal.message,
                            Fields().text("host", request_.url.endpoint.host.text()));
  }
  return refusal;
}

}  // namespace

Async<> serve_exchange(CurrentGrant& current_grant, ClientStream& client, Request& request,
                       std::optional<Refusal> fault) {
  return Exchange::serve(current_grant, client, request, std::move(fault), all_inspectors());
}

}  // namespace keymoat::inline proxy
