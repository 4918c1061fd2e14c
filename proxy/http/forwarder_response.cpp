// The way back: the origin's response goes through the scrubber to the client.
#include "proxy/http/forwarder.h"
#include "proxy/keys/token_capture.h"

namespace keymoat::inline proxy {
namespace {

// How long a compressed body of no stated length may take to end, before it is taken for a stream.
constexpr Duration max_wait_for_preview(50);
constexpr Duration max_wait_for_token(1000);  // the same, for what may hold a token

// An origin must not speak as keymoat, nor steer the client to a port that bypasses it.
void remove_forbidden_headers(Headers& headers) {
  std::erase_if(headers, [](const Header& header) {
    return iequals(std::string_view(header.name).substr(0, 10), "x-keymoat-") ||
           iequals(header.name, "alt-svc");
  });
}

}  // namespace

Async<std::optional<Refusal>> Forwarder::download() {
  std::optional<Refusal> objection = co_await receive_head();
  if (objection || try_again_ || record().status == 101) co_return objection;
  const RelayEnd end = co_await relay(*response_body_, client_.stream.response_body(), client_.idle,
                                      received_, remove_forbidden_headers);
  if (end.kind == RelayEnd::Kind::source_failed) co_await client_.stream.response_body().flush();
  co_return conclude(end);
}

// Passes on any 1xx responses, and queues the final head.
Async<std::optional<Refusal>> Forwarder::receive_head() {
  constexpr int max_interim_responses = 32;
  for (int interim = 0; interim <= max_interim_responses; ++interim) {
    Result<Response> response = co_await origin_->response();
    if (!response) co_return origin_failed(response.error().message);
    client_.idle.touch();
    remove_forbidden_headers(response->headers);
    if (scrub_) {
      const OrRefusal<Ok> captured = TokenCapture(ring_, request_, uses_).read_head(*response);
      if (!captured) co_return captured.error();
    }
    if (response->status < 200 && response->status != 101) {
      if (scrub_) scrub_->scrub_head(*response);
      client_.stream.respond(*response);
      co_await client_.stream.response_body().flush();
      continue;
    }
    BodySource* raw = &origin_->response_body();
    if (response->status == 400 || response->status == 401 || response->status == 403) {
      if (scrub_) scrub_->scrub_head(*response);  // an echo is worth an alert even if we try again
      std::optional<Refusal> objection = co_await consider_rejection(*response, raw);
      if (objection || try_again_) co_return objection;
    }
    client_.body.release();
    OrRefusal<BodySource*> body = raw;
    if (scrub_) body = co_await open_response(*response, *raw);
    if (!body) co_return body.error();
    response_body_ = *body;
    ends_at_close_ = response->ends_at_close;
    record().status = response->status;
    client_.stream.respond(*response);
    co_return std::nullopt;
  }
  co_return origin_failed("it sent too many 1xx responses");
}

// Quarantines the tokens that the body mints, scrubs the head, and gives the scrubbed body.
Async<OrRefusal<BodySource*>> Forwarder::open_response(Response& response, BodySource& raw) {
  if (ResponseScrub::needs_large_decoder(response) &&
      decoding_.emplace(account_.large_decoders).is_beyond(Decoders::max_large))
    co_return Decoders::too_many_large();
  TokenCapture capture(ring_, request_, uses_);
  const bool may_mint = capture.wants_body(response);
  const size_t size = response.length.value_or(ResponseScrub::max_preview);
  if (size <= ResponseScrub::max_preview &&
      (may_mint || (scrub_->wants_preview(response) && preview_memory_.can_spare(size)))) {
    if (!preview_memory_.set(size)) co_return MemoryReservation::refusal();
    Async<> reading = preview_.emplace(raw).read(ResponseScrub::max_preview);
    if (response.length || capture.needs_body(response)) {
      co_await reading;
    } else {
      co_await with_timeout(may_mint ? max_wait_for_token : max_wait_for_preview,
                            std::move(reading));
    }
    preview_memory_.set(preview_->size());
  }
  const std::optional<std::string_view> whole = preview_ ? preview_->whole() : std::nullopt;
  if (may_mint) {
    if (const OrRefusal<Ok> read = capture.read_body(response, whole); !read)
      co_return read.error();
  }
  scrub_->scrub_head(response);
  co_return scrub_->open_body(response, preview_ ? *preview_ : raw, whole);
}

Async<std::optional<Refusal>> Forwarder::bridge_websocket() {
  Async<RelayEnd> down =
      relay(*response_body_, client_.stream.response_body(), client_.idle, received_);
  Async<RelayEnd> up =
      relay(client_.open_frames(), origin_->request_body(), client_.idle, admission_.sent);
  co_await FirstOf(down, up);
  if (down.done()) co_return conclude(down.result());
  if (up.result().kind == RelayEnd::Kind::over_cap) co_return account_.recorder.sent_too_much();
  co_return std::nullopt;
}

std::optional<Refusal> Forwarder::conclude(const RelayEnd& end) {
  if (end.kind == RelayEnd::Kind::complete) {
    const bool doubtful = ends_at_close_ && origin_->closed_unannounced();
    record().outcome = doubtful ? "unconfirmed" : "complete";
    if (doubtful) client_.stream.close_unannounced();
  }
  if (end.kind != RelayEnd::Kind::source_failed) return std::nullopt;
  if (!scrub_ || !scrub_->gave_up()) return origin_failed(end.fault);
  return Refusal{Reason::unscannable_response, "the response was cut off: " + end.fault};
}

Refusal Forwarder::origin_failed(const std::string& fault) const {
  return {Reason::upstream_unreachable, request_.url.endpoint.text() + " failed: " + fault};
}

void Forwarder::report_echoes() {
  if (!scrub_ || scrub_->hits().size() == reported_.size()) return;
  const std::string& host = request_.url.endpoint.host.text();
  for (const size_t index : scrub_->hits()) {
    // A host that repeats a token of its own making has given nothing away.
    if (!reported_.insert(index).second || index == KeyRing::minted_token) continue;
    const bool is_own = index != OtherKeys::index;
    const std::string name = is_own ? ring_.keys().at(index).credential->name : "";
    account_.recorder.alert("key-echoed",
                            host + " sent back " +
                                (is_own ? "the real key " + quote(name) : "a key of another's") +
                                "; the sandbox did not get it",
                            Fields()
                                .text("credential", name)
                                .text("host", host)
                                .number("request_id", record().request_id));
  }
}

}  // namespace keymoat::inline proxy
