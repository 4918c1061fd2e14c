// Connections to origins, kept for reuse. Each grant has its own pool, so none is shared.
#pragma once

#include <list>
#include <map>
#include <tuple>

#include "net/dial/dialer.h"
#include "net/http/http.h"

namespace keymoat::inline net {

class Http2Session;

using OrOrigin = OrRefusal<std::unique_ptr<OriginStream>>;

class Pool {
 public:
  static constexpr size_t max_idle = 256;
  // A cancelled dial's DNS query stays in the resolver's table, which other pools share.
  static constexpr size_t max_abandoned = 256;
  static constexpr Duration max_idle_time = std::chrono::seconds(30);

  explicit Pool(Dialer& dialer) : dialer_(dialer) {}
  Pool(const Pool&) = delete;

  // A stream for `request`. It may outlive the pool. Nothing is sent yet.
  Async<OrOrigin> open(const Request& request, bool may_reuse = true);

  // Closes connections that have been idle too long.
  void sweep();

 private:
  // Which connections can serve a request.
  struct Key {
    enum class Kind { tcp, tls, plain_http2 };
    bool operator<(const Key& other) const {
      return std::tie(kind, websocket, port, host) <
             std::tie(other.kind, other.websocket, other.port, other.host);
    }

    Kind kind;
    // Such a connection never offered HTTP/2, so other requests must not inherit it.
    bool websocket;
    uint16_t port;
    std::string host;
  };
  struct Idle {
    std::unique_ptr<Stream> stream;
    Clock::time_point since;
  };

  Async<OrStream> dial(Endpoint endpoint, Security security);
  size_t abandoned_dials();
  OrOrigin over_http1(const Key& key, std::unique_ptr<Stream> stream, bool reused);
  std::shared_ptr<Http2Session> find_session(const Key& key) const;
  std::unique_ptr<Stream> take_idle(const Key& key, bool must_be_sure);
  void keep(const Key& key, std::unique_ptr<Stream> stream);

  Dialer& dialer_;
  std::list<Clock::time_point> abandoned_;
  std::map<Key, std::vector<Idle>> idle_;  // newest last
  size_t idle_count_ = 0;
  std::multimap<Key, std::shared_ptr<Http2Session>> sessions_;
  const std::shared_ptr<Pool*> self_ = std::make_shared<Pool*>(this);  // streams hold it weakly
};

}  // namespace keymoat::inline net
