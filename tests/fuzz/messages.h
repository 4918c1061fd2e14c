// Whole HTTP messages, and a server and an origin that exchange them with no socket.
#pragma once

#include "net/http/http1_origin.h"
#include "net/http/http1_server.h"
#include "policy/decide.h"
#include "proxy/http/refuse.h"
#include "proxy/keys/swap.h"
#include "tests/fuzz/fuzz.h"

namespace keymoat::fuzz {

inline constexpr Duration never = std::chrono::hours(1);

// Gives its pieces one at a time, and then closes.
class ScriptedStream final : public Stream {
 public:
  ScriptedStream(Pieces pieces, std::string& sent) : pieces_(std::move(pieces)), sent_(sent) {}

  ReadResult receive() override {
    if (next_ == pieces_.size()) return ReadResult::closed;
    input().append(pieces_[next_++]);
    return ReadResult::data;
  }
  SendResult send() override {
    sent_ += output().view();
    output().consume(output().size());
    return SendResult::sent;
  }
  Async<> end_output() override { co_await flush(); }
  Socket& socket() override {
    if (!closed_socket_) closed_socket_.emplace(std::move(socket_pair()[0]));
    return *closed_socket_;
  }

 private:
  Pieces pieces_;
  size_t next_ = 0;
  std::string& sent_;
  std::optional<Socket> closed_socket_;
};

inline std::unique_ptr<Stream> scripted(Pieces pieces, std::string& sent) {
  std::erase(pieces, "");
  return std::make_unique<ScriptedStream>(std::move(pieces), sent);
}

template <class Head>
struct Whole {
  Head head;
  std::optional<std::string> body = {};  // nothing if it failed
  Headers trailers = {};
};
using WholeRequest = Whole<Request>;
using WholeResponse = Whole<Response>;

inline std::string text_of(const Headers& headers) {
  std::string text;
  for (const Header& header : headers) {
    require(is_token(header.name), "a header's name is a token");
    require(header.value.find_first_of("\r\n\0", 0, 3) == std::string::npos,
            "a header's value is one line");
    text += header.name + ": " + header.value + "\n";
  }
  return text;
}

template <class Head>
std::string rest_of(const Whole<Head>& message) {
  return text_of(message.head.headers) + "\n" +
         (message.body ? *message.body + "\n" + text_of(message.trailers) : "(failed)");
}

inline std::string text_of(const WholeRequest& request) {
  const Request& head = request.head;
  return head.method + " " + head.url.endpoint.text() + head.url.target +
         (head.websocket ? " websocket\n" : "\n") + rest_of(request);
}

inline std::string text_of(const WholeResponse& response) {
  return std::to_string(response.head.status) + " " + response.head.phrase + "\n" +
         rest_of(response);
}

// Writing a message adds framing, which may take it over a limit.
template <class Head>
bool is_near_a_limit(const Whole<Head>& message) {
  return message.head.headers.size() > max_headers - 8 ||
         text_of(message).size() - message.body.value_or("").size() > 8 * kib;
}

template <class Head>
Async<> read_body(BodySource& source, Whole<Head>& message) {
  const Head& head = message.head;
  std::string body;
  for (;;) {
    const Result<BodyChunk> chunk = source.take();
    if (!chunk) co_return;
    body += chunk->data;
    require(!head.has_body || body.size() <= head.length.value_or(body.size()),
            "a body is no longer than was declared");
    if (chunk->last) break;
    co_await source.more();
  }
  require(!head.has_body || body.size() == head.length.value_or(body.size()),
          "a body is as long as was declared");
  message.body = std::move(body);
  message.trailers = source.trailers();
}

template <class Head>
Async<> write_body(BodySink& sink, const Whole<Head>& message) {
  sink.put(message.body.value_or(""));
  sink.finish(message.trailers);
  co_await sink.flush();
}

// Notes each request, and answers with `answer` or else an echo.
struct Server {
  Async<> handle(ClientStream& client, Request request, std::optional<Refusal> fault) {
    const auto line = check_request_line(request.method, request.url.target);
    if (!fault && !line) fault = line.error();
    if (fault) {
      story += std::string(reason_code(fault->reason)) + "\n";
      if (request.has_body) settled = std::min(settled, story.size());
      co_await send_refusal(client, request, std::move(*fault));
      co_return;
    }
    require(request.has_body || request.length.value_or(0) == 0, "a declared body is there");
    WholeRequest whole{std::move(request)};
    co_await read_body(client.request_body(), whole);
    story += text_of(whole);
    if (!whole.body) co_return;
    accepted.push_back(whole);
    const WholeResponse response = answer ? *answer : echo_of(whole);
    client.respond(response.head);
    co_await write_body(client.response_body(), response);
  }

  static WholeResponse echo_of(const WholeRequest& request) {
    Response head;
    head.status = request.head.websocket && !request.head.came_by_http2 ? 101 : 200;
    head.has_body = request.head.method != "HEAD" && head.status == 200;
    head.length = request.head.length;
    return {head, request.body, request.trailers};
  }

  // As the gateway does: at the proxy port if the first request names a whole URL.
  void serve_http1(const Pieces& pieces, bool at_proxy_port) {
    const Destination first{.port = static_cast<uint16_t>(at_proxy_port ? 0 : 80)};
    std::unique_ptr<Tunnel> tunnel =
        run_loop(keymoat::serve_http1(scripted(pieces, sent), first, handler, timeouts()));
    if (!tunnel) return;
    story += "tunnel to " + tunnel->endpoint.text() + "\n";
    const size_t before = accepted.size();
    const Destination inner{.port = tunnel->endpoint.port, .tunnel_host = tunnel->endpoint.host};
    require(!run_loop(keymoat::serve_http1(std::move(tunnel->stream), inner, handler, timeouts())),
            "a tunnel holds no tunnel");
    for (size_t i = before; i < accepted.size(); ++i)
      require(accepted[i].head.url.endpoint == tunnel->endpoint, "a tunnel leads to one place");
  }

  ServerTimeouts timeouts() { return {never, never, draining}; }

  std::optional<WholeResponse> answer;
  std::vector<WholeRequest> accepted;
  std::string story;
  // After a refusal, a connection goes on only if the body has arrived already.
  size_t settled = std::string::npos;
  std::string sent;
  Flag draining;
  Handler handler = [this](ClientStream& client, Request& request, std::optional<Refusal> fault) {
    return handle(client, std::move(request), std::move(fault));
  };
};

inline Http1Origin origin_on(std::unique_ptr<Stream> stream) {
  return {std::move(stream), false, [](std::unique_ptr<Stream> /*spare*/) {}};
}

inline std::string wire_of(WholeRequest& request, const std::vector<Swap>& swaps) {
  std::string wire;
  Http1Origin origin = origin_on(scripted({}, wire));
  send_with_real_keys(origin, request.head, swaps);
  run_loop(write_body(origin.request_body(), request));
  return wire;
}

// What an HTTP/1.1 origin makes of the request.
inline WholeRequest as_received(WholeRequest& request, const std::vector<Swap>& swaps = {}) {
  const std::string wire = wire_of(request, swaps);
  const Destination there{.port = request.head.url.endpoint.port, .tls = request.head.url.tls};
  Server origin;
  run_loop(serve_http1(scripted({wire}, origin.sent), there, origin.handler, origin.timeouts()));
  require(origin.accepted.size() == 1 && origin.story == text_of(origin.accepted[0]),
          "one request is forwarded as one request");
  return origin.accepted[0];
}

}  // namespace keymoat::fuzz
