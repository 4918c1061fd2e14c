#include "proxy/scrub/response_scrub.h"

#include "base/text.h"
#include "proxy/scrub/decoded_body.h"
#include "proxy/scrub/rpc_messages.h"
#include "proxy/scrub/scrubber.h"
#include "proxy/scrub/websocket_body.h"

namespace keymoat {
namespace {

constexpr size_t most_encodings = 2;

void scrub_headers(Headers& headers, const Needles& needles, Hits& hits) {
  for (Header& header : headers) {
    needles.overwrite(header.name, hits);
    needles.overwrite(header.value, hits);
  }
}

bool carries_rpc_messages(const Response& response) {
  const std::string* header = find_header(response.headers, "content-type");
  const std::string type = header ? lower(*header) : "";
  return type.starts_with("application/connect+") ||
         (type.starts_with("application/grpc") && !contains(type, "web-text"));
}

class ScrubbedBody final : public BodyFilter {
 public:
  ScrubbedBody(BodySource& inner, const Needles& needles, Hits& hits, bool is_rpc)
      : BodyFilter(inner), needles_(needles), hits_(hits), scrubber_(needles, hits) {
    if (is_rpc) messages_.emplace();
  }

  Result<Piece> take() override {
    Result<Piece> piece = inner().take();
    if (!piece) return piece;
    if (piece->last) scrub_headers(trailers(), needles_, hits_);
    if (messages_ && !messages_->pass(piece->data)) return give_up("a message is compressed");
    // The client may wait for a whole message before it sends its next, so none is held back.
    const bool whole = piece->last || (messages_ && messages_->is_between_messages());
    return Piece{scrubber_.push(piece->data, whole), piece->last};
  }

 private:
  const Needles& needles_;
  Hits& hits_;
  Scrubber scrubber_;
  std::optional<RpcMessages> messages_;
};

Refusal unscannable(const std::string& what) {
  return {Reason::unscannable_response, what + " cannot be searched for keys"};
}

}  // namespace

void ResponseScrub::prepare(Request& request) {
  // Part of a compressed body cannot be decoded, and gzip needs the least memory.
  const bool wants_part = find_header(request.headers, "range") != nullptr;
  for (Header& header : request.headers) {
    if (iequals(header.name, "accept-encoding")) {
      header.value = !wants_part && contains(lower(header.value), "gzip") ? "gzip" : "identity";
    } else if (iequals(header.name, "grpc-accept-encoding") ||
               iequals(header.name, "connect-accept-encoding")) {
      header.value = "identity";
    }
  }
  if (request.websocket) remove_header(request.headers, "sec-websocket-extensions");
}

bool ResponseScrub::needs_large_decoder(const Response& response) {
  const Strings encodings = header_items(response.headers, "content-encoding");
  return response.has_body && (listed(encodings, "br") || listed(encodings, "zstd"));
}

void ResponseScrub::scrub_head(Response& response) {
  needles_.overwrite(response.phrase, hits_);
  scrub_headers(response.headers, needles_, hits_);
}

OrRefusal<BodySource*> ResponseScrub::open_body(Response& response, BodySource& body) {
  if (response.status == 101) {
    if (find_header(response.headers, "sec-websocket-extensions")) {
      return unscannable("a WebSocket with extensions");
    }
    return filters_.emplace_back(std::make_unique<WebSocketBody>(body, needles_, hits_)).get();
  }
  for (const char* name : {"grpc-encoding", "connect-content-encoding"}) {
    const std::string* encoding = find_header(response.headers, name);
    if (encoding && !iequals(*encoding, "identity")) return unscannable("compressed RPC messages");
  }
  OrRefusal<BodySource*> decoded = decode(response, body);
  if (!decoded) return decoded;
  return filters_
      .emplace_back(std::make_unique<ScrubbedBody>(**decoded, needles_, hits_,
                                                   carries_rpc_messages(response)))
      .get();
}

// The client gets the body decoded: compressing it again would cost more than loopback saves.
OrRefusal<BodySource*> ResponseScrub::decode(Response& response, BodySource& body) {
  Strings encodings = header_items(response.headers, "content-encoding");
  std::erase(encodings, "identity");
  BodySource* source = &body;
  if (encodings.empty()) return source;
  if (encodings.size() > most_encodings) return unscannable("a body with more than two encodings");
  if (response.status == 206) return unscannable("a part of a compressed body");
  const DecodedBody* outer = nullptr;
  for (; response.has_body && !encodings.empty(); encodings.pop_back()) {
    auto decoder = Decoder::make(encodings.back());
    if (!decoder) return decoder.error();
    auto decoded = std::make_unique<DecodedBody>(*source, std::move(*decoder));
    if (outer) decoded->measure_against(*outer);
    outer = decoded.get();
    source = filters_.emplace_back(std::move(decoded)).get();
  }
  response.length.reset();
  response.ends_at_close = false;  // the decoder knows where it ends, and the client no longer can
  for (const char* name : {"content-encoding", "content-md5", "content-digest", "repr-digest"}) {
    remove_header(response.headers, name);
  }
  return source;
}

bool ResponseScrub::gave_up() const {
  return std::any_of(filters_.begin(), filters_.end(),
                     [](const auto& filter) { return filter->gave_up(); });
}

}  // namespace keymoat
