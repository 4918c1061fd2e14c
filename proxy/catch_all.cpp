// Connections that the kernel leads to the gateway from any address and port. The address that the
// client dialled gives the host, and each goes on to the protocol that suits it.
#include "model/local_address.h"
#include "proxy/gateway.h"

namespace keymoat::inline proxy {
namespace {

// A client of a protocol in which the server speaks first waits this long for its refusal.
constexpr Duration max_silence(1000);

bool is_for_the_web(const Task& task, const Endpoint& target) {
  if (!target.host.address() && (target.port == 80 || target.port == 443)) return true;
  return std::ranges::any_of(task.allow.for_host(target.host),
                             [&](const Rule* rule) { return rule->opens_port(target.port); });
}

// A TLS handshake, or a method and the start of a target.
bool opens_like_the_web(std::string_view bytes) {
  const size_t method = std::ranges::find_if_not(bytes, is_upper) - bytes.begin();
  const std::string_view after = bytes.substr(method, 2);
  return bytes.starts_with("\x16\x03") || (method > 0 && (after == " /" || after == " *"));
}

Async<> serve_caught(Gateway& gateway, Connection& connection) {
  Stream& client = *connection.stream;
  const auto dialled = local_address(client.socket().fd());
  if (!dialled) co_return;
  Endpoint& target = connection.target;
  target = {gateway.names().host_at(dialled->first), dialled->second};
  const Protocol* protocol = &gateway.protocol_for(target);
  if (protocol == &web_protocol && !is_for_the_web(gateway.grant().task(), target)) {
    // It will be refused. Only a client of the web can be told why.
    co_await with_timeout(max_silence, client.fill());
    protocol = &gateway.protocol_for(target);  // the rules may have changed meanwhile
    if (protocol == &web_protocol && !opens_like_the_web(client.input().view())) {
      protocol = &tcp_protocol;
      if (target.host == Host()) target.host = Host(dialled->first);
    }
  }
  Async<> serving = protocol->serve(gateway, connection);
  co_await serving;
}

std::vector<ListenerSpec> catch_all_listeners(const Task& /*task*/) {
  return {{gateway_address(), catch_all_port, {}, ListenerSpec::Kind::catch_all}};
}

}  // namespace

const Protocol catch_all_protocol{catch_all_listeners, serve_caught};

}  // namespace keymoat::inline proxy
