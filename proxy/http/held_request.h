// A request that is held back while its body is looked at. What was read is what is then sent.
#pragma once

#include <boost/json/fwd.hpp>

#include "proxy/http/kept_body.h"

namespace keymoat::inline proxy {

// The bytes that `encoded` stands for under the message's Content-Encoding; nothing beyond `limit`.
Result<std::optional<std::string>> decode_whole(std::string_view encoded, const Headers& headers,
                                                size_t limit);

// Gets a body that has been parsed, and its text, perhaps on another thread. It may be empty.
using JsonReader = std::function<void(boost::json::value& parsed, std::string_view text)>;

class HeldRequest {
 public:
  // Nothing if the body is larger than the limit.
  using Body = OrRefusal<std::optional<Rope>>;
  // May run on another thread, so it must own what it uses. It gets no body if that is too large.
  using Check = std::function<std::optional<Refusal>(const Headers&, std::optional<std::string>)>;

  HeldRequest(const Request& held, ClientStream& client, KeptBody& body, IdleTimer& idle)
      : request(held), client_(client), body_(body), idle_(idle) {}

  Async<Body> raw_body(size_t limit);
  // All of it, or at least `size` bytes of its start.
  Async<OrRefusal<Rope>> start_of_body(size_t size);
  // For a client that reads no answer until it has sent all.
  Async<> discard_body();
  // These two decode a compressed body, and refuse it for `reason` if that fails.
  Async<Body> plain_body(size_t limit, Reason reason);
  Async<std::optional<Refusal>> check_body(size_t limit, Reason reason, Check check);

  // Nothing if the client leaves first. The wait does not count towards the idle time-out.
  template <class T>
  Async<std::optional<T>> wait_for(Async<T> decision) {
    Async<> left = client_.gone();
    is_waiting_ = true;
    co_await FirstOf(decision, left);
    is_waiting_ = false;
    idle_.touch();
    co_return decision.done() ? std::optional<T>(decision.result()) : std::nullopt;
  }
  bool is_waiting() const { return is_waiting_; }

  // Responds in the origin's place, so the request goes no further.
  Async<> answer(const Response& head, std::string body);
  bool is_answered() const { return is_answered_; }

  const Request& request;

 private:
  Async<Body> read_body(size_t limit);

  ClientStream& client_;
  KeptBody& body_;
  IdleTimer& idle_;
  bool asked_for_body_ = false;
  bool is_waiting_ = false;
  bool is_answered_ = false;
};

}  // namespace keymoat::inline proxy
