// One worker's outside clients: asks each for its token, and hands it to its grant's gateway.
#pragma once

#include "engine/serve/options.h"
#include "engine/serve/tenants.h"

namespace keymoat::inline engine {

class ClientAuthenticator {
 public:
  ClientAuthenticator(Engine& engine, Worker& worker, Tenants& tenants,
                      const ServeOptions& options);

  bool has_clients() const { return !unauthenticated_.empty() || !authenticated_.empty(); }
  // `listener` is the name in the listener's certificate, if that is ours to make.
  void take(Fd connection, const Host& listener);
  void drain();
  // Closes the connections of grants that have lapsed, and of clients too slow to show a token.
  void sweep();

  // The operator's certificate for the listener, if there is one.
  std::optional<Identity> identity;

 private:
  // A grant's place on this worker, for as long as it is in use.
  struct TenantSession : WorkerSession {
    TenantSession(Worker& worker, const std::shared_ptr<Tenant>& given)
        : WorkerSession(worker, given->holder, given->holder.grant(worker.snapshot())),
          tenant(given) {}

    std::shared_ptr<Tenant> tenant;
    Clock::time_point last_used = Clock::now();
    Clock::time_point close_at = Clock::time_point::max();
  };
  // A connection that is not a tunnel yet. A load balancer may use it for one grant after another.
  struct ClientConnection : boost::intrusive::list_base_hook<UnlinkOnDestruction> {
    Clock::time_point began = Clock::now();
    std::shared_ptr<TenantSession> session;
    std::optional<ConcurrencyLimit::Slot> slot;
    Flag dismissed;
  };
  using ClientConnections =
      boost::intrusive::list<ClientConnection, boost::intrusive::constant_time_size<false>>;

  Async<> serve(Fd socket, Host listener);
  Async<> converse(ClientConnection& connection, std::unique_ptr<Stream> stream, Host listener);
  Async<> serve_request(ClientConnection& connection, ClientStream& client, Request& request,
                        std::optional<Refusal> fault);
  OrRefusal<std::shared_ptr<TenantSession>> find_session(std::string_view proxy_login);
  void dismiss_unauthenticated();
  void clear_idle_sessions();
  Async<> run_maintenance();

  Engine& engine_;
  Worker& worker_;
  Tenants& tenants_;
  const ServeOptions& options_;
  TlsServer tls_{false};
  Flag draining_;
  std::map<std::string, std::shared_ptr<TenantSession>> sessions_;  // by grant
  size_t sessions_made_ = 0;
  ClientConnections unauthenticated_;  // oldest first
  ClientConnections authenticated_;
  TaskGroup tasks_;
};

}  // namespace keymoat::inline engine
