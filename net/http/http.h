// HTTP messages apart from their wire format. Framing and hop-by-hop headers are never kept in
// `headers`: each side of the proxy writes its own.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/text.h"
#include "base/units.h"
#include "model/host.h"
#include "net/runtime/async.h"

namespace keymoat::inline net {

constexpr size_t max_head = 64 * kib;
constexpr size_t max_headers = 256;

struct Header {
  Header() = default;
  template <class Name = std::string, class Value = std::string>
  Header(Name&& its_name, Value&& its_value, bool is_secret = false)
      : name(std::forward<Name>(its_name)),
        value(std::forward<Value>(its_value)),
        holds_secret(is_secret) {}

  std::string name;
  std::string value;
  bool holds_secret = false;
};
using Headers = std::vector<Header>;

inline const std::string* find_header(const Headers& headers, std::string_view name) {
  for (const Header& header : headers) {
    if (iequals(header.name, name)) return &header.value;
  }
  return nullptr;
}
void remove_header(Headers& headers, std::string_view name);

// The comma-separated items of all headers of that name, in lower case.
std::vector<std::string> header_items(const Headers& headers, std::string_view name);

// False if Content-Type names any other character set.
bool is_in_utf8(const Headers& headers);

// Removes the headers that concern one connection only, and Content-Length.
void remove_hop_headers(Headers& headers);

struct Message {
  Headers headers;
  bool has_body = false;
  std::optional<uint64_t> length;  // as declared; the answer to HEAD has one, and no body
};

struct Request : Message {
  // Takes a client's message, noting what its hop-by-hop headers ask for before they are dropped.
  void take_message(Message&& message);
  // Whether it can do no harm if it arrives twice.
  bool is_repeatable() const {
    return !has_body && (method == "GET" || method == "HEAD" || method == "OPTIONS");
  }

  std::string method;
  Url url;
  bool websocket = false;  // after a 101, both bodies are the connection's raw bytes
  bool accepts_trailers = false;
  bool came_by_http2 = false;
  std::string proxy_login;  // the value of Proxy-Authorization
};

struct Response : Message {
  int status = 0;
  std::string phrase;
  bool ends_at_close = false;  // the origin marks the end only by closing its connection
};

struct BodyChunk {
  std::string_view data;
  bool last = false;
};

class BodySource {
 public:
  virtual ~BodySource() = default;

  // What has arrived, perhaps nothing. The data lasts until the caller next suspends.
  virtual Result<BodyChunk> take() = 0;
  // Waits until `take` may have more to give.
  virtual Async<> more() = 0;
  // Complete once the last chunk is taken.
  virtual Headers& trailers() = 0;
};

// A sink that is destroyed before `finish` shows its peer a failure, never a short body.
class BodySink {
 public:
  virtual ~BodySink() = default;

  virtual void put(std::string_view data) = 0;
  virtual void finish(const Headers& trailers) = 0;
  // Sends what was put, with the head if that is still waiting. This is the back-pressure.
  virtual Async<bool> flush() = 0;
};

// The client's side of one request.
class ClientStream {
 public:
  virtual ~ClientStream() = default;

  virtual BodySource& request_body() = 0;
  // Any number of 1xx responses, then a final one. Each leaves with the next flush.
  virtual void respond(const Response& response) = 0;
  virtual BodySink& response_body() = 0;
  // Ends when the client has lost interest. Nothing else may be reading the body.
  virtual Async<> gone() = 0;
  // For a response that ends at the close: closes without close_notify, as its origin did.
  virtual void close_unannounced() {}
};

// The origin's side of one request.
class OriginStream {
 public:
  virtual ~OriginStream() = default;

  virtual void send(const Request& request) = 0;
  virtual BodySink& request_body() = 0;
  // The next response head, which may be a 1xx.
  virtual Async<Result<Response>> response() = 0;
  virtual BodySource& response_body() = 0;

  // Whether the failure of `response` may only mean that a pooled connection had gone stale.
  virtual bool may_be_stale() const = 0;
  // Whether the protocol lets an origin say that it has not processed a request, as HTTP/2 does.
  virtual bool can_refuse() const { return false; }
  // Whether it is certain that the origin has not processed the request, and never will.
  virtual bool was_refused() const { return false; }
  virtual const std::string& address() const = 0;
  virtual bool closed_unannounced() { return false; }
};

// For the statuses that keymoat itself gives.
const char* phrase_for(int status);

// Sends and finishes a body in blocks, between which other work has its turn.
Async<> write_whole(BodySink& sink, std::string_view body);

// Sends a whole response that we made ourselves.
Async<> respond_whole(ClientStream& client, std::string_view method, Response response,
                      std::string body);

}  // namespace keymoat::inline net
