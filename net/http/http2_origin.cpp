#include "net/http/http2_origin.h"

namespace keymoat::inline net {

void Http2Origin::send(const Request& request) {
  is_head_ = request.method == "HEAD";
  const std::string authority = request.url.authority();
  const HeaderView first[] = {{":path", request.url.target, true},  // the query may hold a key
                              {":method", request.method},
                              {":scheme", request.url.tls ? "https" : "http"},
                              {":authority", authority},
                              {"te", "trailers"}};
  stream_.send_head(std::span(first).first(request.accepts_trailers ? 5 : 4), request);
}

Async<Result<Response>> Http2Origin::response() {
  const std::unique_ptr<Http2Head> head = co_await stream_.next_head();
  if (!head) co_return Error{"it did not answer: " + stream_.fault()};
  heard_ = true;
  Response response;
  response.status = head->status;
  if (head->too_large || response.status < 100 || response.status == 101 || response.status > 599) {
    co_return Error{"its response is malformed"};
  }
  static_cast<Message&>(response) = std::move(*head);
  remove_hop_headers(response.headers);
  if (is_head_ || response.status == 204 || response.status == 304) {
    response.has_body = false;
  }
  co_return std::move(response);
}

}  // namespace keymoat::inline net
