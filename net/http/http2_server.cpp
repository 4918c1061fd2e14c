#include "net/http/http2_server.h"

#include "base/text.h"
#include "net/http/http2_session.h"

namespace keymoat::inline net {
namespace {

class Http2Client final : public ClientStream {
 public:
  explicit Http2Client(Http2Stream& stream) : stream_(stream) {}

  BodySource& request_body() override { return stream_; }
  BodySink& response_body() override { return stream_; }
  Async<> gone() override { return stream_.failure(); }
  void respond(const Response& response) override {
    const Decimal status(response.status);
    const HeaderView first[] = {{":status", status}};
    stream_.send_head(first, response, response.status < 200);
  }

 private:
  Http2Stream& stream_;
};

// HTTP/1.1 origins expect one Cookie header.
void join_cookies(Headers& headers) {
  Strings cookies;
  for (const Header& header : headers) {
    if (header.name == "cookie") cookies.push_back(header.value);
  }
  if (cookies.size() < 2) return;
  remove_header(headers, "cookie");
  headers.push_back({"cookie", join(cookies, "; ")});
}

OrRefusal<Ok> locate(const Http2Head& head, const Destination& destination, Url& url) {
  if (head.too_large) return Refusal{Reason::malformed_request, "the head is larger than 64 KiB"};
  if (!head.path.starts_with('/') || head.scheme != (destination.tls ? "https" : "http")) {
    return Refusal{Reason::malformed_request, ":path or :scheme does not fit this connection"};
  }
  const std::string* authority = head.authority.empty() ? nullptr : &head.authority;
  const std::string* host = find_header(head.headers, "host");
  auto located = destination.locate(head.path, authority ? authority : host, url);
  if (!located || !authority || !host) return located;
  const auto named = Endpoint::parse(*host, url.endpoint.port);
  if (named && *named == url.endpoint) return located;
  return Refusal{Reason::host_mismatch, "the Host header and :authority differ"};
}

Async<> serve_stream(std::unique_ptr<Http2Stream> stream, const Destination& destination,
                     const Handler& handler, Duration head_time) {
  std::unique_ptr<Http2Head> head =
      (co_await with_timeout(head_time, stream->next_head())).value_or(nullptr);
  Request request;
  Http2Client client(*stream);
  if (!head && stream->broke_the_rules()) {
    // The stream is reset already, so this is for the record.
    request.url.endpoint = {
        destination.tunnel_host.value_or(destination.server_name.value_or(Host())),
        destination.port};
    request.url.tls = destination.tls;
    const Refusal refusal{Reason::malformed_request, stream->fault()};
    co_await handler(client, request, refusal);
    co_return;
  }
  if (!head) co_return;
  std::optional<Refusal> fault;
  if (const auto located = locate(*head, destination, request.url); !located)
    fault = located.error();
  if (head->has_invalid_header)
    fault = {Reason::malformed_request, "a header holds a line break or another forbidden byte"};
  request.method = std::move(head->method);
  request.came_by_http2 = true;
  request.take_message(std::move(*head));
  head.reset();
  join_cookies(request.headers);
  // A reset cancels the work at once, even a dial, so resets cannot pile work up.
  Async<> reset = stream->failure();
  Async<> work = handler(client, request, std::move(fault));
  co_await FirstOf(reset, work);
}

}  // namespace

Async<> serve_http2(std::unique_ptr<Stream> stream, const Destination& destination,
                    const Handler& handler, ServerTimeouts timeouts) {
  std::optional<Http2Session> session;
  TaskGroup requests;
  session.emplace(std::move(stream), [&](std::unique_ptr<Http2Stream> opened) {
    requests.spawn(serve_stream(std::move(opened), destination, handler, timeouts.head));
  });
  Async<> ended = session->ended(timeouts.idle);
  Async<> draining = timeouts.draining.raised();
  co_await FirstOf(ended, draining);
  if (!ended.done()) session->take_no_more();
  co_await ended;
}

}  // namespace keymoat::inline net
