// The web's protocols: the proxy port, tunnels and TLS, down to the HTTP server that hands each
// request to the gateway.
#include <set>

#include "net/http/http2_server.h"
#include "policy/decide.h"
#include "proxy/gateway.h"
#include "proxy/tcp/tunnel.h"

namespace keymoat::inline proxy {
namespace {

constexpr char tls_handshake_record = 0x16;

// The host, if a rule exempts the connection from interception. `name` is the TLS server name.
std::optional<Host> exempt_host(const Task& task, const Destination& destination,
                                const std::string& name) {
  // Clients send no name for an address.
  const std::optional<Host>& asked = destination.tunnel_host;
  const Result<Host> host =
      name.empty() && asked && asked->address() ? Result<Host>(*asked) : Host::parse(name);
  if (!host || *host != asked.value_or(*host)) return std::nullopt;
  return find_passthrough_rule(task, {*host, destination.port}) ? std::optional(*host)
                                                                : std::nullopt;
}

// Null if the handshake fails.
Async<std::unique_ptr<TlsStream>> terminate_tls(Gateway& gateway, Connection& connection,
                                                Destination& destination) {
  destination.tls = true;
  const std::shared_ptr<WorkerContext> proxy = gateway.current_grant().current()->proxy;
  const auto named_host = [&] {
    return destination.server_name ? destination.server_name : destination.tunnel_host;
  };
  TlsServer::ChooseIdentity choose = [&](std::string_view name) -> std::optional<Identity> {
    if (auto host = Host::parse(name)) destination.server_name = std::move(*host);
    if (!named_host() || (!name.empty() && !destination.server_name)) return std::nullopt;
    return proxy->authority.leaf(*named_host());
  };
  // Over HTTP/2, git with libcurl 7.88 sometimes waits for ever at the end of a large push. Outside
  // clients of `serve` lack the git configuration that turns it off in a sandbox.
  TlsServer& server = connection.user_agent.starts_with("git/") ? proxy->tls_http1 : proxy->tls;
  auto secure = co_await with_timeout(gateway.timeouts().head,
                                      server.accept(std::move(connection.stream), choose));
  if (secure && *secure) co_return std::move(**secure);
  const Url url{true, {named_host().value_or(Host()), destination.port}};
  const std::string fault = secure ? secure->error().message : "it took too long";
  const Refusal refusal{Reason::malformed_request, "the client's TLS handshake failed: " + fault,
                        named_host() ? "have the client trust the bundle in $SSL_CERT_FILE"
                                     : "have the client send a server name, or use $HTTPS_PROXY"};
  gateway.account().recorder.denied({"", url}, refusal);
  co_return nullptr;
}

// A tunnel is accepted with nothing dialled. The verdict comes with each request inside, where
// clients show its explanation; they hide the body of a failed CONNECT.
//
// Gives whether HTTP is to be spoken on the connection's stream.
Async<bool> open_for_http(Gateway& gateway, Connection& connection, Destination& destination) {
  std::unique_ptr<Stream>& stream = connection.stream;
  const Duration head_time = gateway.timeouts().head;
  if (connection.is_tunnel || connection.target.host.address())
    destination.tunnel_host = connection.target.host;
  if (connection.is_tunnel) {
    stream->output().append(tunnel_opened);
    co_await with_timeout(head_time, stream->flush());
  }
  if (stream->input().empty()) {
    const auto read = co_await with_timeout(head_time, stream->fill());
    if (read != ReadResult::data) co_return false;
  }
  const bool is_tls = stream->input().view()[0] == tls_handshake_record;
  if (is_tls && !gateway.grant().task().intercepts_everything) {
    const auto name = co_await with_timeout(head_time, peek_server_name(*stream));
    if (!name) co_return false;
    if (const auto host = exempt_host(gateway.grant().task(), destination, *name)) {
      const Endpoint target{*host, destination.port};
      co_await pass_tls_through(gateway, *stream, target);
      co_return false;
    }
  }
  if (is_tls) stream = co_await terminate_tls(gateway, connection, destination);
  co_return stream != nullptr;
}

Async<> serve_web(Gateway& gateway, Connection& connection) {
  Destination destination{.port = connection.target.port};
  const bool is_http = co_await open_for_http(gateway, connection, destination);
  if (!is_http) co_return;
  std::unique_ptr<Stream>& stream = connection.stream;
  if (stream->chose_http2() || stream->input().view().starts_with("PRI * HTTP/2.0")) {
    co_await serve_http2(std::move(stream), destination, gateway.handler, gateway.timeouts());
  } else {
    co_await serve_http1(std::move(stream), destination, gateway.handler, gateway.timeouts());
  }
}

// Gives whether the connection has become a tunnel.
Async<bool> serve_until_tunnel(Gateway& gateway, Connection& connection) {
  const Destination any;
  const std::unique_ptr<Tunnel> tunnel =
      co_await serve_http1(std::move(connection.stream), any, gateway.handler, gateway.timeouts());
  if (tunnel) connection = Connection::of(std::move(*tunnel));
  co_return tunnel != nullptr;
}

Async<> serve_proxy_port(Gateway& gateway, Connection& connection) {
  const bool is_tunnel = co_await serve_until_tunnel(gateway, connection);
  if (!is_tunnel) co_return;
  Async<> serving = gateway.protocol_for(connection.target).serve(gateway, connection);
  co_await serving;
}

// For clients that ignore HTTP_PROXY, look a name up and connect to it.
std::vector<ListenerSpec> web_listeners(const Task& task) {
  std::set<uint16_t> ports = {80, 443};
  for (const Rule& rule : task.allow.all()) {
    if (rule.host.port()) ports.insert(rule.host.port());
  }
  std::vector<ListenerSpec> listeners;
  for (const uint16_t port : ports) {
    listeners.push_back({shared_address(), port, {Host(), port}});
    // A name with a tcp rule has an address of its own, and may serve the web as well.
    for (const TcpRule& rule : task.tcp) {
      if (rule.endpoint.host.address() || task.allow.for_host(rule.endpoint.host).empty()) continue;
      listeners.push_back({address_for(task.tcp, rule.endpoint.host), port, {Host(), port}});
    }
  }
  for (const Rule& rule : task.allow.all()) {
    const Host& host = rule.host.host();
    if (!host.address() || !host.address()->is_v4() || host.is_loopback()) continue;
    for (const uint16_t port : ports) {
      if (rule.opens_port(port)) listeners.push_back({*host.address(), port, {host, port}});
    }
  }
  return listeners;
}

}  // namespace

const Protocol proxy_protocol{[](const Task&) {
                                return std::vector<ListenerSpec>{{gateway_address(), proxy_port}};
                              },
                              serve_proxy_port};
const Protocol web_protocol{web_listeners, serve_web,
                            [](const Task&, const Endpoint&) { return true; }};

}  // namespace keymoat::inline proxy
