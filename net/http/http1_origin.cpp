#include "net/http/http1_origin.h"

namespace keymoat::inline net {

Http1Origin::~Http1Origin() {
  if (keep_alive_ && wire_.read_whole_message() && wire_.wrote_whole_message()) {
    recycle_(wire_.release());
  }
}

void Http1Origin::send(const Request& request) {
  using Framing = Http1Wire::Framing;
  if (request.method == "HEAD") expect_ = Http1Parser::Expect::response_without_body;
  Buffer& out = wire_.stream().output();
  out.append(request.method, " ", request.url.target,
             " HTTP/1.1\r\nHost: ", request.url.authority(), "\r\n");
  websocket_ = request.websocket;
  if (websocket_) {
    out.append("Connection: Upgrade\r\nUpgrade: websocket\r\n");
  } else if (request.accepts_trailers) {
    out.append("Connection: TE\r\nTE: trailers\r\n");
  }
  const Framing framing = request.length ? Framing::length : Framing::chunks;
  wire_.end_head(request, request.has_body ? framing : Framing::none);
}

Async<Result<Response>> Http1Origin::response() {
  Http1Head head;
  const Result<bool> read = co_await wire_.read_head(expect_, head);
  if (read && !*read) co_return Error{"it closed the connection without answering"};
  heard_ = true;
  if (!read) co_return Error{"its response is malformed: " + read.error().message};
  if (head.status == 101) {
    if (!websocket_ || header_items(head.headers, "upgrade") != Strings{"websocket"}) {
      co_return Error{"it switched protocols without being asked"};
    }
    wire_.go_raw();
  }
  if (head.status < 200 || head.status == 204) head.length.reset();
  keep_alive_ = head.status >= 200 && head.keep_alive;
  remove_hop_headers(head.headers);
  const bool ends_at_close = head.has_body && head.ends_at_close;
  Response response{{std::move(head.headers), head.has_body, head.length},
                    head.status,
                    std::move(head.phrase),
                    ends_at_close};
  co_return std::move(response);
}

}  // namespace keymoat::inline net
