#include "engine/serve/client_authenticator.h"

#include "proxy/http/refuse.h"

namespace keymoat::inline engine {
namespace {

constexpr Duration max_login_time = std::chrono::seconds(10);
// An idle session holds pooled connections and the scrubber's tables.
constexpr size_t max_idle_sessions = 128;
// For the requests of a lapsed grant to be told why.
constexpr Duration time_to_leave(100);

}  // namespace

ClientAuthenticator::ClientAuthenticator(Engine& engine, Worker& worker, Tenants& tenants,
                                         const ServeOptions& options)
    : engine_(engine), worker_(worker), tenants_(tenants), options_(options) {
  tasks_.spawn_service("the ending of lapsed grants", run_maintenance());
}

void ClientAuthenticator::drain() {
  draining_.raise();
  for (const auto& entry : sessions_) entry.second->gateway.drain();
}

void ClientAuthenticator::take(Fd connection, const Host& listener) {
  tasks_.spawn(serve(std::move(connection), listener));
}

Async<> ClientAuthenticator::serve(Fd socket, Host listener) {
  ClientConnection connection;
  unauthenticated_.push_back(connection);
  Async<> work = converse(connection, std::make_unique<Socket>(std::move(socket)), listener);
  Async<> dismissal = connection.dismissed.raised();
  if (!work.start() && connection.is_linked()) dismiss_unauthenticated();
  co_await FirstOf(work, dismissal);
}

Async<> ClientAuthenticator::converse(ClientConnection& connection, std::unique_ptr<Stream> stream,
                                      Host listener) {
  if (options_.tls) {
    const TlsServer::ChooseIdentity choose = [&](std::string_view /*name*/) {
      return identity ? *identity : engine_.authority().leaf(listener);
    };
    OrTlsStream secure = co_await tls_.accept(std::move(stream), choose);
    if (!secure) co_return;
    stream = std::move(*secure);
  }
  const Handler handler = [&](ClientStream& client, Request& request,
                              std::optional<Refusal> fault) {
    return serve_request(connection, client, request, std::move(fault));
  };
  const ServerTimeouts timeouts{worker_.snapshot().policy->upstream.idle_timeout, max_login_time,
                                draining_};
  const Destination destination;
  const std::unique_ptr<Tunnel> tunnel =
      co_await serve_http1(std::move(stream), destination, handler, timeouts);
  if (!tunnel) co_return;
  const OrRefusal<std::shared_ptr<TenantSession>> session = find_session(tunnel->proxy_login);
  if (session) co_return (*session)->gateway.take_tunnel(std::move(*tunnel));
  engine_.recorder().denied({"CONNECT", Url{true, tunnel->endpoint}}, session.error());
  co_await with_timeout(max_login_time, refuse_unread(*tunnel->stream, session.error()));
}

Async<> ClientAuthenticator::serve_request(ClientConnection& connection, ClientStream& client,
                                           Request& request, std::optional<Refusal> fault) {
  const OrRefusal<std::shared_ptr<TenantSession>> session = find_session(request.proxy_login);
  if (!session) {
    const Refusal refusal = fault.value_or(session.error());
    engine_.recorder().denied({request.method, request.url}, refusal);
    co_await with_timeout(max_login_time, send_refusal(client, request, refusal));
    co_return;
  }
  Gateway& gateway = (*session)->gateway;
  if (connection.session != *session) {
    connection.slot.reset();
    connection.session.reset();
    connection.unlink();
    authenticated_.push_back(connection);
    const std::optional<Refusal> refusal =
        co_await gateway.admit_connection(connection.slot.emplace(gateway.account().connections));
    if (refusal) {
      connection.slot.reset();
      gateway.account().recorder.denied({request.method, request.url}, *refusal);
      co_await with_timeout(time_to_leave, send_refusal(client, request, *refusal));
      co_return connection.dismissed.raise();
    }
    connection.session = *session;
  }
  co_await gateway.serve_request(client, request, std::move(fault));
}

OrRefusal<std::shared_ptr<ClientAuthenticator::TenantSession>> ClientAuthenticator::find_session(
    std::string_view proxy_login) {
  const auto tenant = tenants_.admit(proxy_login, *worker_.snapshot().policy);
  if (!tenant) return tenant.error();
  const std::string& id = (*tenant)->claims.id;
  if (const auto found = sessions_.find(id); found != sessions_.end()) {
    if (found->second->gateway.current_grant().ended())
      return Refusal{Reason::grant_invalid, "the grant " + id + " has lapsed"};
    found->second->last_used = Clock::now();
    return found->second;
  }
  if (++sessions_made_ % max_idle_sessions == 0) clear_idle_sessions();
  try {
    const auto session = std::make_shared<TenantSession>(worker_, *tenant);
    return sessions_[id] = session;
  } catch (const Failure& failure) {
    return Refusal{Reason::grant_invalid,
                   "the grant " + id + " no longer fits the policy: " + failure.what()};
  }
}

void ClientAuthenticator::dismiss_unauthenticated() {
  static const size_t descriptors = descriptor_limit();
  const size_t max_unauthenticated = std::clamp<size_t>(descriptors / 4 / options_.threads, 1, 512);
  const Clock::time_point too_old = Clock::now() - max_login_time;
  for (size_t count = unauthenticated_.size();
       count > max_unauthenticated || (count > 0 && unauthenticated_.front().began < too_old);
       --count) {
    unauthenticated_.front().dismissed.raise();
    unauthenticated_.pop_front();
  }
}

void ClientAuthenticator::sweep() {
  dismiss_unauthenticated();
  const Clock::time_point now = Clock::now();
  for (ClientConnection& connection : authenticated_) {
    if (connection.session && connection.session->close_at <= now) connection.dismissed.raise();
  }
  std::erase_if(sessions_, [&](const auto& entry) { return entry.second->close_at <= now; });
  for (const auto& [id, session] : sessions_) {
    CurrentGrant& grant = session->gateway.current_grant();
    const auto why = tenants_.lapse(session->tenant->claims, *worker_.snapshot().policy);
    if (why) grant.end(*why);
    if (grant.ended()) session->close_at = std::min(session->close_at, now + time_to_leave);
  }
  clear_idle_sessions();
}

void ClientAuthenticator::clear_idle_sessions() {
  const Clock::time_point now = Clock::now();
  std::multimap<Clock::time_point, std::string> idle;
  for (const auto& [id, session] : sessions_) {
    if (session.use_count() > 1 || session->gateway.has_connections()) session->last_used = now;
    if (session->last_used != now) idle.emplace(session->last_used, id);
  }
  for (size_t count = idle.size(); const auto& [since, id] : idle) {
    if (count-- <= max_idle_sessions && now - since < Pool::max_idle_time) break;
    sessions_.at(id)->gateway.account().recorder.close_window();
    sessions_.erase(id);
  }
}

Async<> ClientAuthenticator::run_maintenance() {
  for (;;) {
    co_await Sleep(Duration(250));
    sweep();
  }
}

}  // namespace keymoat::inline engine
