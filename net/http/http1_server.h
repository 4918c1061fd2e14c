// The server's side of an HTTP/1.1 connection: one request after another.
#pragma once

#include <functional>

#include "net/http/destination.h"
#include "net/http/http1_wire.h"

namespace keymoat::inline net {

// Answers one request. `fault` is set if it is malformed, and then only a refusal is in order.
using Handler = std::function<Async<>(ClientStream&, Request&, std::optional<Refusal> fault)>;

struct ServerTimeouts {
  Duration idle;   // between requests
  Duration head;   // from a request's first byte to the end of its head
  Flag& draining;  // once raised, no connection is kept for another request
};

// A CONNECT request that has been read and not answered yet.
struct Tunnel {
  std::unique_ptr<Stream> stream;
  Endpoint endpoint;
  std::string proxy_login = {};
  std::string user_agent = {};
};

// Serves requests until the connection ends or, at the proxy port, asks to become a tunnel.
Async<std::unique_ptr<Tunnel>> serve_http1(std::unique_ptr<Stream> stream,
                                           const Destination& destination, const Handler& handler,
                                           ServerTimeouts timeouts);

}  // namespace keymoat::inline net
