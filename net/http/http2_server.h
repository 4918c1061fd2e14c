// The server's side of an HTTP/2 connection: each stream is a request for the same handler.
#pragma once

#include "net/http/http1_server.h"

namespace keymoat::inline net {

Async<> serve_http2(std::unique_ptr<Stream> stream, const Destination& destination,
                    const Handler& handler, ServerTimeouts timeouts);

}  // namespace keymoat::inline net
