#include "proxy/gateway.h"

#include "base/diagnostics.h"
#include "proxy/http/exchange.h"
#include "proxy/http/refuse.h"
#include "proxy/stub_dns.h"

namespace keymoat::inline proxy {
namespace {

constexpr Duration max_head_time = std::chrono::seconds(30);

// A client that is over its rate waits this long to hear so, or it would only ask faster.
constexpr Duration rate_penalty(250);

Refusal over_quota(const std::string& what, const std::string& setting,
                   Clock::duration wait = std::chrono::seconds(1)) {
  return {.reason = Reason::limit_exceeded,
          .message = what,
          .remedy = "raise the task's quota." + setting,
          .retry_after = std::chrono::ceil<Duration>(wait)};
}

std::string tenant_of(const Attribution& whose) {
  return whose.subject.empty() ? whose.grant : "subject " + whose.subject;
}

Refusal out_of_descriptors() {
  return {Reason::limit_exceeded, "this holder has its share of keymoat's descriptors",
          "raise `ulimit -Hn` for keymoat"};
}

}  // namespace

std::vector<ListenerSpec> listeners_for(const Task& task, bool (*is_own)(const TcpRule&)) {
  std::vector<ListenerSpec> listeners;
  for (const TcpRule& rule : task.tcp) {
    const Endpoint& target = rule.endpoint;
    if (is_own(rule))
      listeners.push_back({address_for(task.tcp, target.host), target.port, target});
  }
  return listeners;
}

Gateway::Gateway(std::shared_ptr<GrantContext> context)
    : current_grant_(std::move(context)),
      account_(grant().account()),
      share_(FairShare::of(tenant_of(account_->recorder.attribution()))),
      names_(grant().task().tcp) {
  services_.spawn_service("a gateway's maintenance", run_maintenance());
}

ServerTimeouts Gateway::timeouts() {
  const Duration idle = grant().policy().upstream.idle_timeout;
  return {idle, std::min(idle, max_head_time), draining_};
}

void Gateway::open(const ListenerSpec& spec, Fd socket) {
  if (!socket) return;
  if (spec.kind == ListenerSpec::Kind::catch_all) names_.give_each_an_address();
  if (spec.kind != ListenerSpec::Kind::dns)
    return services_.spawn_service("a sandbox's listener", accept_at(spec, std::move(socket)));
  const auto address_of = [this](const Host& host) {
    account_->recorder.name_looked_up(host.text());
    return names_.address_of(host);
  };
  Zone zone{address_of, std::bind_front(&NameTable::name_at, &names_)};
  services_.spawn_service("a sandbox's DNS", serve_dns(std::move(socket), std::move(zone)));
}

Async<> Gateway::accept_at(ListenerSpec spec, Fd socket) {
  Listener listener(std::move(socket));
  for (;;) {
    Fd client = co_await listener.accept_fd();
    try {
      connections_.spawn(serve_connection(
          *spec.protocol, {std::make_unique<Socket>(std::move(client)), spec.target}));
    } catch (const std::exception& failure) {
      warn(std::string("a connection was dropped: ") + failure.what());
    }
  }
}

void Gateway::take_tunnel(Tunnel tunnel) {
  const Protocol& protocol = protocol_for(tunnel.endpoint);
  connections_.spawn(serve_connection(protocol, Connection::of(std::move(tunnel))));
}

// The last protocol takes any.
const Protocol& Gateway::protocol_for(const Endpoint& target) const {
  return **std::find_if(protocols.begin(), protocols.end(), [&](const Protocol* protocol) {
    return protocol->takes_tunnel && protocol->takes_tunnel(grant().task(), target);
  });
}

Async<std::optional<Refusal>> Gateway::admit_connection(const ConcurrencyLimit::Slot& slot) {
  const Quota& quota = grant().task().quota;
  if (slot.is_beyond(quota.connections)) {
    co_return over_quota(std::to_string(quota.connections) + " connections are open already",
                         "connections");
  }
  if (account_->has_too_many_descriptors()) co_return out_of_descriptors();
  // It is only slowed. Its requests are refused, since clients show and obey that answer, and take
  // a failed CONNECT for a broken proxy.
  if (!account_->connection_rate.admits(quota.rate)) co_await Sleep(rate_penalty);
  if (!share_->take(FairShare::handshake)) co_await share_->wait(FairShare::handshake);
  co_return std::nullopt;
}

Async<std::optional<Refusal>> Gateway::admit_request() {
  if (!share_->take(FairShare::request)) co_await share_->wait(FairShare::request);
  const std::optional<Rate> rate = grant().task().quota.rate;
  OrRefusal<bool> is_within_rate = account_->request_rate.admits(rate);
  if (Replicas* replicas = account_->replicas) {
    std::optional<Refusal> unknown = co_await replicas->confirm_state();
    if (unknown) co_return unknown;
    current_grant_.set_pause(std::nullopt);
    if (rate && *is_within_rate)
      is_within_rate = co_await replicas->admits(account_->recorder.attribution().grant, *rate);
    if (!is_within_rate) co_return is_within_rate.error();
  }
  if (*is_within_rate) co_return std::nullopt;
  co_await Sleep(rate_penalty);
  co_return over_quota("requests are coming too fast", "rate", rate->spacing);
}

// False if it is refused. That does not wait for the request, since there is no room for a waiting
// connection.
Async<bool> Gateway::let_in(const ConcurrencyLimit::Slot& slot, Connection& connection) {
  const std::optional<Refusal> refusal = co_await admit_connection(slot);
  if (!refusal) co_return true;
  const Url url{false, connection.is_tunnel ? connection.target : Endpoint()};
  account_->recorder.denied({"", url}, *refusal);
  connection.stream->receive();
  co_await with_timeout(rate_penalty, refuse_unread(*connection.stream, *refusal));
  co_return false;
}

// This and the coroutines that it waits for last as long as an idle connection, so they keep
// little.
Async<> Gateway::serve_connection(const Protocol& protocol, Connection connection) {
  const ConcurrencyLimit::Slot slot(account_->connections);
  const bool is_admitted = co_await let_in(slot, connection);
  if (!is_admitted) co_return;
  Async<> serving = protocol.serve(*this, connection);
  co_await serving;
}

// HTTP/2 carries many requests on a connection, so they have a limit of their own.
Async<> Gateway::serve_request(ClientStream& client, Request& request,
                               std::optional<Refusal> fault) {
  const Quota quota = grant().task().quota;
  const ConcurrencyLimit::Slot slot(account_->requests);
  // Refusals wait for the client too, so far over the limit a request is only dropped.
  if (slot.is_beyond(quota.requests + 256)) co_return;
  if (!fault && slot.is_beyond(quota.requests)) {
    fault =
        over_quota(std::to_string(quota.requests) + " requests are under way already", "requests");
  } else if (!fault && account_->has_too_many_descriptors()) {
    fault = out_of_descriptors();
  } else {
    std::optional<Refusal> refusal = co_await admit_request();
    if (refusal) fault = std::move(refusal);
  }
  co_await serve_exchange(current_grant_, client, request, std::move(fault));
}

Async<> Gateway::run_maintenance() {
  for (;;) {
    co_await Sleep(Duration(250));
    current_grant_.current()->pool.sweep();
    for (auto& entry : current_grant_.current()->proxy->judge_lines) entry.second.pool.sweep();
    if (account_->replicas) current_grant_.set_pause(account_->replicas->long_outage());
    account_->recorder.tick();
  }
}

}  // namespace keymoat::inline proxy
