// The protocols that a gateway speaks. Each has a folder, and a row in `protocols`.
#pragma once

#include "net/http/http1_server.h"
#include "proxy/listeners.h"

namespace keymoat::inline proxy {

class Gateway;

struct Connection {
  static Connection of(Tunnel tunnel) {
    return {std::move(tunnel.stream), tunnel.endpoint, true, tunnel.user_agent};
  }

  std::unique_ptr<Stream> stream;
  Endpoint target;              // that the listener or the CONNECT request stands for
  bool is_tunnel = false;       // the client waits for the answer to a CONNECT request
  std::string user_agent = {};  // of that request
};

inline constexpr const char* tunnel_opened = "HTTP/1.1 200 Connection established\r\n\r\n";

struct Protocol {
  // Where it listens inside a sandbox.
  std::vector<ListenerSpec> (*listeners)(const Task& task);
  // It may reach an origin only through an `Admission`.
  Async<> (*serve)(Gateway& gateway, Connection& connection);
  // Whether it serves a CONNECT request for that target. Null means never.
  bool (*takes_tunnel)(const Task& task, const Endpoint& target) = nullptr;
};

// For the rules among a task's `tcp` that `is_own` accepts.
std::vector<ListenerSpec> listeners_for(const Task& task, bool (*is_own)(const TcpRule&));

extern const Protocol proxy_protocol, catch_all_protocol, host_service_protocol, ssh_protocol,
    postgres_protocol, tcp_protocol, web_protocol;

// Where two want the same address and port, or the same tunnel, the first has it.
inline constexpr std::array protocols = {
    &proxy_protocol,    &catch_all_protocol, &host_service_protocol, &ssh_protocol,
    &postgres_protocol, &tcp_protocol,       &web_protocol};

}  // namespace keymoat::inline proxy
