#include "proxy/tcp/tunnel.h"

#include "policy/decide.h"
#include "proxy/gateway.h"
#include "proxy/http/refuse.h"

namespace keymoat::inline proxy {
namespace {

Async<bool> copy(Stream& from, Stream& to, const Meter& meter) {
  for (ReadResult read = ReadResult::data; read != ReadResult::broken;
       read = co_await from.fill()) {
    if (read == ReadResult::closed) {
      co_await to.end_output();
      co_return true;
    }
    if (!meter(from.input().size())) break;
    to.output().append(from.input().view());
    from.input().consume(from.input().size());
    const bool sent = co_await to.flush();
    if (!sent) break;
  }
  co_return false;
}

enum class Unread { tcp, tls, host_service };

// Where the rule that allows the connection is written.
OrRefusal<std::string> rule_for(const Task& task, const Endpoint& target, Unread kind) {
  if (kind == Unread::host_service) {
    for (const PortMapping& ports : task.sandbox.host_ports) {
      if (ports.host == target.port) return std::string("sandbox.host_ports");
    }
  } else if (kind == Unread::tls) {
    if (const Rule* rule = find_passthrough_rule(task, target)) return rule->place;
  } else if (const TcpRule* rule = find_tcp_rule(task, target); rule && rule->is_unread()) {
    return rule->place;
  }
  return explain_tcp_refusal(task, target);
}

Async<OrRefusal<std::string>> dial_unread(Dialer& dialer, Endpoint target, Unread kind,
                                          std::unique_ptr<Stream>& origin) {
  Async<OrStream> dialling = kind == Unread::host_service
                                 ? dialer.dial_operators(target, Security::none)
                                 : dialer.dial(target, Security::none);
  OrStream stream = co_await dialling;
  if (!stream) co_return stream.error();
  origin = std::move(*stream);
  co_return origin->socket().peer;
}

Async<std::optional<Refusal>> carry(Stream& client, Stream& origin, Admission& admission) {
  const bool whole = co_await splice(client, origin, admission.sent, admission.received);
  admission.response()->outcome = whole ? "complete" : "broken";
  co_return std::nullopt;
}

Async<> pass_unread(Gateway& gateway, Stream& client, Endpoint target, Unread kind,
                    bool is_tunnel) {
  CurrentGrant& current_grant = gateway.current_grant();
  const Url url{false, target, ""};
  std::unique_ptr<Stream> origin;
  Admission admission(current_grant,
                      {{"CONNECT", url, kind == Unread::tls ? "tls" : "tcp"},
                       [&](const Grant& grant) { return rule_for(grant.task(), target, kind); },
                       [&](GrantContext& context) {
                         return dial_unread(context.proxy->dialer, target, kind, origin);
                       },
                       kind == Unread::host_service});
  std::optional<Refusal> refusal = co_await gateway.admit_request();
  if (!refusal) refusal = co_await admission.unless_withdrawn(admission.open());
  if (refusal) {
    admission.refuse(*refusal);
    if (is_tunnel) co_await refuse_unread(client, *refusal);
    co_return;
  }
  const ConcurrencyLimit::Slot slot(current_grant.current()->grant->account()->requests);
  if (is_tunnel) client.output().append(tunnel_opened);
  refusal = co_await admission.unless_withdrawn(carry(client, *origin, admission));
  if (!refusal) co_return;
  admission.response()->outcome = reason_code(refusal->reason);
  client.socket().reset_on_close();
  origin->socket().reset_on_close();
}

template <Unread kind>
Async<> serve_unread(Gateway& gateway, Connection& connection) {
  co_await pass_unread(gateway, *connection.stream, connection.target, kind, connection.is_tunnel);
}

std::vector<ListenerSpec> host_service_listeners(const Task& task) {
  const Host loopback = must(Host::parse("127.0.0.1"));
  std::vector<ListenerSpec> listeners;
  for (const PortMapping& ports : task.sandbox.host_ports)
    listeners.push_back({*loopback.address(), ports.inside, {loopback, ports.host}});
  return listeners;
}

std::vector<ListenerSpec> tcp_listeners(const Task& task) {
  return listeners_for(task, [](const TcpRule& rule) { return rule.is_unread(); });
}

}  // namespace

const Protocol host_service_protocol{host_service_listeners, serve_unread<Unread::host_service>};
const Protocol tcp_protocol{tcp_listeners, serve_unread<Unread::tcp>,
                            [](const Task& task, const Endpoint& target) {
                              const TcpRule* rule = find_tcp_rule(task, target);
                              return rule && rule->is_unread();
                            }};

Async<> pass_tls_through(Gateway& gateway, Stream& client, Endpoint target) {
  return pass_unread(gateway, client, std::move(target), Unread::tls, false);
}

Async<bool> splice(Stream& one, Stream& other, const Meter& from_one, const Meter& from_other) {
  Async<bool> there = copy(one, other, from_one);
  Async<bool> back = copy(other, one, from_other);
  co_await FirstOf(there, back);
  Async<bool>& first = there.done() ? there : back;
  Async<bool>& second = there.done() ? back : there;
  bool whole = first.result();
  if (whole) whole = co_await second;
  if (whole) co_return true;
  one.socket().reset_on_close();
  other.socket().reset_on_close();
  co_return false;
}

}  // namespace keymoat::inline proxy
