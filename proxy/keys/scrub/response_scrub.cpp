#include "proxy/keys/scrub/response_scrub.h"

#include "base/text.h"
#include "proxy/keys/scrub/delta_body.h"
#include "proxy/keys/scrub/head_scrub.h"
#include "proxy/keys/scrub/masked_keys.h"
#include "proxy/keys/scrub/rpc_messages.h"
#include "proxy/keys/scrub/searched_body.h"
#include "proxy/keys/scrub/websocket_body.h"

namespace keymoat::inline proxy {
namespace {

bool has_type(const Response& response, std::string_view part) {
  const std::string* type = find_header(response.headers, "content-type");
  return type && icontains(*type, part);
}

class ScrubbedTrailers final : public BodyFilter {
 public:
  ScrubbedTrailers(BodySource& inner, const SecretMatcher& matcher, Hits& hits)
      : BodyFilter(inner), matcher_(matcher), hits_(hits) {}

  Result<BodyChunk> take() override {
    Result<BodyChunk> chunk = inner().take();
    if (chunk && chunk->last) overwrite_head({}, trailers(), matcher_, hits_);
    return chunk;
  }

 private:
  const SecretMatcher& matcher_;
  Hits& hits_;
};

class ScrubbedBody final : public BodyFilter {
 public:
  ScrubbedBody(BodySource& inner, const SecretMatcher& matcher, Hits& hits, Scrubber::Hold hold)
      : BodyFilter(inner), scrubber_(matcher, hits, hold) {}

  void follow_messages(bool must_read) {
    messages_.emplace();
    must_read_ = must_read;
  }

  Result<BodyChunk> take() override {
    Result<BodyChunk> chunk = inner().take();
    if (!chunk) return chunk;
    if (messages_ && !messages_->pass(chunk->data) && must_read_)
      return give_up("a message is compressed");
    // The client may wait for a whole message before it sends its next, so none is held back.
    const bool whole = chunk->last || (messages_ && messages_->is_between_messages());
    return BodyChunk{scrubber_.push(chunk->data, whole), chunk->last};
  }

 private:
  Scrubber scrubber_;
  std::optional<RpcMessages> messages_;
  bool must_read_ = false;
};

// Whether a key is in the first 16 MiB that `whole` stands for.
bool decodes_to_key(std::string_view whole, const Strings& encodings,
                    const SecretMatcher& matcher) {
  constexpr size_t max_searched = 16 * mib;
  GivenBody given({whole, true});
  Decoders decoders;
  if (!decoders.open(given, encodings)) return false;
  KeySearch search(matcher);
  for (size_t searched = 0; searched < max_searched;) {
    const Result<BodyChunk> chunk = decoders.plain().take();
    if (!chunk) break;
    if (search.push(chunk->data)) return true;
    if (chunk->last) break;
    searched += std::max(chunk->data.size(), kib);
  }
  return false;
}

Refusal unscannable(const std::string& what) {
  return {Reason::unscannable_response, what + " cannot be searched for keys"};
}

}  // namespace

void ResponseScrub::prepare(Request& request) {
  // Part of a compressed body cannot be decoded, and gzip needs the least memory.
  const bool wants_part = find_header(request.headers, "range") != nullptr;
  for (Header& header : request.headers) {
    if (iequals(header.name, "accept-encoding")) {
      header.value = !wants_part && icontains(header.value, "gzip") ? "gzip" : "identity";
    } else if (is_any_of(header.name, "grpc-accept-encoding", "connect-accept-encoding")) {
      header.value = "identity";
    }
  }
  if (request.websocket) remove_header(request.headers, "sec-websocket-extensions");
}

bool ResponseScrub::needs_large_decoder(const Response& response) {
  return response.has_body && Decoders::are_large(encodings_of(response.headers));
}

template <class Filter, class... Arguments>
Filter& ResponseScrub::add(Arguments&&... arguments) {
  filters_.reserve(4);
  filters_.push_back(std::make_unique<Filter>(std::forward<Arguments>(arguments)...));
  return static_cast<Filter&>(*filters_.back());
}

Scrubber::Hold ResponseScrub::hold() const {
  return terms_.is_bound ? Scrubber::Hold::from_first_character
                         : Scrubber::Hold::from_fourth_character;
}

bool ResponseScrub::may_quote_key(const Response& response) const {
  return response.status >= 400 && !terms_.fake_sent.empty();
}

void ResponseScrub::scrub_head(Response& response) {
  // To accept a subprotocol is to repeat it, which is worth no alert.
  for (Header& header : response.headers) {
    Hits expected;
    if (response.status == 101 && iequals(header.name, "sec-websocket-protocol"))
      matcher_.overwrite(header.value, expected);
  }
  overwrite_head({&response.phrase}, response.headers, matcher_, hits_);
  if (!may_quote_key(response)) return;
  overwrite_masked_keys(response.phrase, matcher_, terms_.fake_sent);
  for (Header& header : response.headers)
    overwrite_masked_keys(header.value, matcher_, terms_.fake_sent);
}

// Events, and JSON of no stated length, are compressed as they are made: nobody has their checksum.
bool ResponseScrub::wants_preview(const Response& response) const {
  if (!response.has_body || encodings_of(response.headers).empty() || may_quote_key(response) ||
      find_unreadable(response) || has_type(response, "text/event-stream"))
    return false;
  static const Strings archives = {"*gz", "*.br", "*.zst"};
  return response.length || !has_type(response, "json") || matches_any(archives, terms_.path);
}

std::optional<Refusal> ResponseScrub::find_unreadable(const Response& response) const {
  for (const auto& [name, value, is_secret] : response.headers) {
    if (is_any_of(name, "grpc-encoding", "connect-content-encoding") && !iequals(value, "identity"))
      return unscannable("compressed RPC messages");
  }
  const Strings encodings = encodings_of(response.headers);
  if (encodings.empty()) return std::nullopt;
  if (response.status == 206) return unscannable("a part of a compressed body");
  if (encodings.size() > 2) return unscannable("a body with more than two encodings");
  for (const std::string& encoding : encodings) {
    if (response.has_body && !Decoder::knows(encoding))
      return unscannable("the response's encoding " + quote(encoding));
  }
  return std::nullopt;
}

OrRefusal<BodySource*> ResponseScrub::open_body(Response& response, BodySource& body,
                                                std::optional<std::string_view> whole) {
  if (response.status == 101) {
    if (find_header(response.headers, "sec-websocket-extensions")) {
      return unscannable("a WebSocket with extensions");
    }
    return &add<WebSocketBody>(body, matcher_, hits_);
  }
  const std::optional<Refusal> unreadable = find_unreadable(response);
  if (unreadable && terms_.is_bound) return *unreadable;
  BodySource& raw = add<ScrubbedTrailers>(body, matcher_, hits_);
  const Strings encodings = encodings_of(response.headers);
  if (unreadable || encodings.empty() || !response.has_body) return scrub(response, raw);
  if (!wants_preview(response) || (whole && decodes_to_key(*whole, encodings, matcher_)))
    return decode(response, raw);
  const SearchedBody::Terms terms{.must_decode = terms_.is_bound, .holds_beginnings = true};
  auto& searched = add<SearchedBody>(raw, matcher_, hits_, terms);
  if (const OrRefusal<Ok> opened = searched.open(encodings); !opened) return opened.error();
  if (terms.must_decode) response.ends_at_close = false;  // the decoder knows where it ends
  return &searched;
}

// The client gets the body decoded: compressing it again would cost more than loopback saves.
OrRefusal<BodySource*> ResponseScrub::decode(Response& response, BodySource& body) {
  const OrRefusal<Ok> opened = decoders_.open(body, encodings_of(response.headers));
  if (!opened) return opened.error();
  response.length.reset();
  response.ends_at_close = false;  // the decoder knows where it ends, and the client no longer can
  for (const char* name : {"content-encoding", "content-md5", "content-digest", "repr-digest"}) {
    remove_header(response.headers, name);
  }
  return scrub(response, decoders_.plain());
}

BodySource* ResponseScrub::scrub(const Response& response, BodySource& body) {
  auto& scrubbed = add<ScrubbedBody>(body, matcher_, hits_, hold());
  if (carries_rpc_messages(response.headers)) scrubbed.follow_messages(terms_.is_bound);
  if (may_quote_key(response)) return &add<MaskedKeysBody>(scrubbed, matcher_, terms_.fake_sent);
  if (has_type(response, "text/event-stream") && encodings_of(response.headers).empty())
    return &add<DeltaBody>(scrubbed, matcher_, hits_);
  return &scrubbed;
}

bool ResponseScrub::gave_up() const {
  return decoders_.gave_up() || std::any_of(filters_.begin(), filters_.end(),
                                            [](const auto& filter) { return filter->gave_up(); });
}

}  // namespace keymoat::inline proxy
