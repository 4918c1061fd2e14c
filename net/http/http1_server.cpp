#include "net/http/http1_server.h"

namespace keymoat::inline net {
namespace {

using Framing = Http1Wire::Framing;

// A client that has only closed its sending half still gets an answer that comes this soon.
constexpr Duration half_close_grace = std::chrono::seconds(2);
constexpr Duration max_linger = std::chrono::seconds(10);

class Http1Client final : public ClientStream {
 public:
  Http1Client(Http1Wire& wire, bool is_head, bool is_1_0, bool keep_alive)
      : wire_(wire), is_head_(is_head), is_1_0_(is_1_0), keep_alive_(keep_alive) {}

  BodySource& request_body() override { return wire_; }
  BodySink& response_body() override { return wire_; }

  void respond(const Response& response) override {
    if (response.status < 200 && response.status != 101 && is_1_0_) return;
    Buffer& out = wire_.stream().output();
    out.append("HTTP/1.1 ", Decimal(response.status), " ", response.phrase, "\r\n");
    if (response.status == 101) return switch_to_websocket(response);
    if (response.status < 200) return wire_.end_head(Message{response.headers}, Framing::none);
    // Where the origin ends a body by closing, so do we: the client can then judge the close.
    framing_ = !response.has_body                  ? Framing::none
               : response.length                   ? Framing::length
               : is_1_0_ || response.ends_at_close ? Framing::close
                                                   : Framing::chunks;
    keep_alive_ = keep_alive_ && framing_ != Framing::close && wire_.read_whole_message();
    if (!keep_alive_ || is_1_0_) {
      out.append(keep_alive_ ? "Connection: keep-alive\r\n" : "Connection: close\r\n");
    }
    // HTTP/2 can end an empty response without declaring a length.
    if (!response.has_body && !response.length && !is_head_ && response.status != 204 &&
        response.status != 304) {
      out.append("Content-Length: 0\r\n");
    }
    wire_.end_head(response, *framing_);
  }

  Async<> gone() override {
    Stream& stream = wire_.stream();
    while (stream.input().size() < max_head) {
      const ReadResult read = co_await stream.fill();
      if (read == ReadResult::data) continue;
      if (stream.socket().receive() == ReadResult::closed || read == ReadResult::closed)
        co_await Sleep(half_close_grace);
      co_return;
    }
    co_await std::suspend_always();  // it has pipelined all that we will hold, so it is there
  }

  void close_unannounced() override { unannounced_ = ends_by_closing(); }

  bool closes_unannounced() const { return unannounced_; }
  bool answered() const { return framing_ && wire_.wrote_whole_message(); }
  bool ends_by_closing() const { return framing_ == Framing::close; }
  bool keep_alive() const { return keep_alive_; }

 private:
  void switch_to_websocket(const Response& response) {
    wire_.stream().output().append("Connection: Upgrade\r\nUpgrade: websocket\r\n");
    wire_.end_head(response, Framing::none);
    wire_.go_raw();
    framing_ = Framing::none;
    keep_alive_ = false;
  }

  Http1Wire& wire_;
  bool is_head_;
  bool is_1_0_;
  bool keep_alive_;
  bool unannounced_ = false;
  std::optional<Framing> framing_;  // of the final response
};

// Closing with unread input would reset the connection, and could wipe out our response.
Async<bool> close_gently(Stream& stream) {
  co_await stream.end_output();
  Socket& socket = stream.socket();
  for (ReadResult read = ReadResult::data; read == ReadResult::data;
       read = co_await socket.fill()) {
    socket.input().consume(socket.input().size());
  }
  co_return true;
}

// Fills in `request` as far as the head allows.
std::optional<Refusal> to_request(Http1Head& head, const Destination& destination,
                                  Request& request) {
  const auto located =
      destination.locate(head.target, find_header(head.headers, "host"), request.url);
  request.method = std::move(head.method);
  request.take_message(std::move(head));
  return located ? std::nullopt : std::optional(located.error());
}

enum class Afterwards { keep_alive, close, drop };

// Serves the next request or, if that is a CONNECT, fills in `tunnel`. It is apart from
// `serve_http1` so that an idle connection has no room set aside for a request.
Async<Afterwards> serve_next(Http1Wire& wire, const Destination& destination,
                             const Handler& handler, ServerTimeouts timeouts,
                             std::unique_ptr<Tunnel>& tunnel) {
  Http1Head head;
  const std::optional<Result<bool>> read =
      co_await with_timeout(timeouts.head, wire.read_head(Http1Parser::Expect::request, head));
  if (read && *read && !**read) co_return Afterwards::drop;
  Request request;
  std::optional<Refusal> fault;
  if (!read) {
    fault = Refusal{Reason::limit_exceeded,
                    "the request's head took longer than " + format_duration(timeouts.head)};
  } else if (!*read) {
    fault = Refusal{Reason::malformed_request, read->error().message};
  } else if (head.method == "CONNECT" && destination.is_open() && !head.has_body) {
    auto endpoint = Endpoint::parse(head.target);
    request.take_message(std::move(static_cast<Message&>(head)));
    const std::string* agent = find_header(request.headers, "user-agent");
    if (endpoint) {
      tunnel = std::make_unique<Tunnel>(
          Tunnel{wire.release(), std::move(*endpoint), request.proxy_login, agent ? *agent : ""});
      co_return Afterwards::drop;
    }
    fault = Refusal{Reason::malformed_request, endpoint.error().message};
  } else {
    fault = to_request(head, destination, request);
  }
  Http1Client client(wire, request.method == "HEAD", read && *read && head.is_1_0,
                     !fault && head.keep_alive && !timeouts.draining);
  co_await handler(client, request, std::move(fault));
  if (!client.answered()) {
    if (client.ends_by_closing() && !destination.tls) wire.stream().socket().reset_on_close();
    co_return Afterwards::drop;
  }
  if (client.closes_unannounced()) co_return Afterwards::drop;
  co_return client.keep_alive() ? Afterwards::keep_alive : Afterwards::close;
}

}  // namespace

Async<std::unique_ptr<Tunnel>> serve_http1(std::unique_ptr<Stream> stream,
                                           const Destination& destination, const Handler& handler,
                                           ServerTimeouts timeouts) {
  Http1Wire wire(std::move(stream));
  std::unique_ptr<Tunnel> tunnel;
  Afterwards next = Afterwards::keep_alive;
  while (next == Afterwards::keep_alive) {
    if (wire.stream().input().empty()) {
      const auto read = co_await with_timeout(timeouts.idle, wire.stream().fill());
      if (read != ReadResult::data) co_return nullptr;
      co_await InStep();
    }
    next = co_await serve_next(wire, destination, handler, timeouts, tunnel);
  }
  if (next == Afterwards::close) co_await with_timeout(max_linger, close_gently(wire.stream()));
  co_return std::move(tunnel);
}

}  // namespace keymoat::inline net
