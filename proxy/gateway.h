// Serves one grant's connections on one thread: accepts them, holds them to the quotas and hands
// each to its `Protocol`. Destroying it closes them all.
#pragma once

#include "net/runtime/task_group.h"
#include "proxy/current_grant.h"
#include "proxy/fair_share.h"
#include "proxy/protocol.h"

namespace keymoat::inline proxy {

class Gateway {
 public:
  explicit Gateway(std::shared_ptr<GrantContext> context);

  CurrentGrant& current_grant() { return current_grant_; }
  const Grant& grant() const { return *current_grant_.current()->grant; }
  Account& account() const { return *account_; }

  // `socket` is bound at `spec` inside the grant's sandbox, so its clients need no token. It is
  // empty if the sandbox had no need of that listener.
  void open(const ListenerSpec& spec, Fd socket);

  // For outside clients, who have shown the grant's token.
  void take_tunnel(Tunnel tunnel);
  Async<> serve_request(ClientStream& client, Request& request, std::optional<Refusal> fault);
  // Why a new connection, which holds `slot`, is over the quota.
  Async<std::optional<Refusal>> admit_connection(const ConcurrencyLimit::Slot& slot);

  // Asks clients to go elsewhere once their requests are answered.
  void drain() { draining_.raise(); }
  bool has_connections() const { return connections_.size() > 0; }

  // For protocols. Each request, and each connection that is not read, must pass this.
  Async<std::optional<Refusal>> admit_request();
  const Protocol& protocol_for(const Endpoint& target) const;
  const NameTable& names() const { return names_; }
  ServerTimeouts timeouts();
  const Handler handler = std::bind_front(&Gateway::serve_request, this);

 private:
  Async<> accept_at(ListenerSpec spec, Fd socket);
  Async<bool> let_in(const ConcurrencyLimit::Slot& slot, Connection& connection);
  Async<> serve_connection(const Protocol& protocol, Connection connection);
  Async<> run_maintenance();

  CurrentGrant current_grant_;
  std::shared_ptr<Account> account_;
  std::shared_ptr<FairShare> share_;
  NameTable names_;
  Flag draining_;
  TaskGroup connections_;  // after what they use, so that they go first
  TaskGroup services_;
};

}  // namespace keymoat::inline proxy
