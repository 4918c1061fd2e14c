#include "control/serve/reception.h"

#include "proxy/refuse.h"

namespace keymoat {
namespace {

constexpr Duration longest_introduction = std::chrono::seconds(10);
// An idle seat holds pooled connections and the scrubber's tables.
constexpr size_t most_idle_seats = 128;
// For the requests of a lapsed grant to be told why.
constexpr Duration time_to_leave(100);

}  // namespace

Reception::Reception(Site& site, Tenants& tenants) : site_(site), tenants_(tenants) {
  adopt();
  jobs_.spawn(keep_house());
}

std::shared_ptr<Proxy> Reception::proxy_for(const EditionRef& edition) const {
  if (edition == edition_) return proxy_;
  return std::make_shared<Proxy>(site_.authority, edition->policy->upstream, edition->proxy_login,
                                 edition->judges);
}

void Reception::adopt() {
  const EditionRef newest = site_.edition();
  if (newest == edition_) return;
  proxy_ = proxy_for(newest);
  edition_ = newest;
  for (const auto& entry : seats_) {
    if (auto footing = footing_for(*entry.second->tenant))
      entry.second->gateway.tenure().renew(std::move(footing));
  }
  sweep();
}

std::shared_ptr<Footing> Reception::footing_for(const Tenant& tenant) const {
  const Claims& claims = tenant.claims;
  auto grant =
      edition_->grant(claims.task, claims.shapes, site_.signer.seed_for(claims.id), tenant.account);
  return grant ? std::make_shared<Footing>(proxy_, std::move(grant)) : nullptr;
}

void Reception::drain() {
  draining_.raise();
  for (const auto& entry : seats_) entry.second->gateway.drain();
}

void Reception::take(Fd connection, const Host& listener) {
  jobs_.spawn(serve(std::move(connection), listener));
}

Async<> Reception::serve(Fd connection, Host listener) {
  Visit visit;
  strangers_.push_back(visit);
  Async<> work = converse(visit, std::make_unique<Socket>(std::move(connection)), listener);
  Async<> dismissal = visit.dismissed.raised();
  if (!work.start() && visit.is_linked()) dismiss_strangers();
  co_await Either(work, dismissal);
}

Async<> Reception::converse(Visit& visit, std::unique_ptr<Stream> stream, Host listener) {
  if (site_.options.tls) {
    const TlsServer::ChooseIdentity choose = [&](std::string_view /*name*/) {
      return edition_->listener_identity ? *edition_->listener_identity
                                         : site_.authority.leaf(listener);
    };
    OrTlsStream secure = co_await tls_.accept(std::move(stream), choose);
    if (!secure) co_return;
    stream = std::move(*secure);
  }
  const Handler handler = [&](ClientStream& client, Request request, std::optional<Refusal> fault) {
    return serve_request(visit, client, std::move(request), std::move(fault));
  };
  const ServerTimeouts timeouts{edition_->policy->upstream.idle_timeout, longest_introduction,
                                draining_};
  const Destination destination;
  std::optional<Tunnel> tunnel =
      co_await serve_http1(std::move(stream), destination, handler, timeouts);
  if (!tunnel) co_return;
  const OrRefusal<std::shared_ptr<Seat>> seat = find_seat(tunnel->proxy_login);
  if (seat) co_return (*seat)->gateway.take_tunnel(std::move(*tunnel));
  site_.trail.denied({"CONNECT", Url{true, tunnel->endpoint}}, seat.error());
  co_await within(longest_introduction, refuse_unread(*tunnel->stream, seat.error().reason));
}

Async<> Reception::serve_request(Visit& visit, ClientStream& client, Request request,
                                 std::optional<Refusal> fault) {
  const OrRefusal<std::shared_ptr<Seat>> seat = find_seat(request.proxy_login);
  if (!seat) {
    const Refusal refusal = fault.value_or(seat.error());
    site_.trail.denied({request.method, request.url}, refusal);
    co_await within(longest_introduction, send_refusal(client, request, refusal));
    co_return;
  }
  Gateway& gateway = (*seat)->gateway;
  if (visit.seat != *seat) {
    visit.slot.reset();
    visit.seat.reset();
    visit.unlink();
    guests_.push_back(visit);
    const std::optional<Refusal> refusal =
        co_await gateway.admit_connection(visit.slot.emplace(gateway.account().connections));
    if (refusal) {
      visit.slot.reset();
      gateway.account().trail.denied({request.method, request.url}, *refusal);
      co_await within(time_to_leave, send_refusal(client, request, *refusal));
      co_return visit.dismissed.raise();
    }
    visit.seat = *seat;
  }
  co_await gateway.serve_request(client, std::move(request), std::move(fault));
}

OrRefusal<std::shared_ptr<Reception::Seat>> Reception::find_seat(std::string_view proxy_login) {
  const OrRefusal<std::shared_ptr<Tenant>> tenant = tenants_.admit(proxy_login);
  if (!tenant) return tenant.error();
  const std::string& id = (*tenant)->claims.id;
  if (const auto found = seats_.find(id);
      found != seats_.end() && !found->second->gateway.tenure().ended()) {
    found->second->last_used = Clock::now();
    return found->second;
  }
  adopt();
  if (++seats_made_ % most_idle_seats == 0) clear_idle_seats();
  std::shared_ptr<Footing> footing = footing_for(**tenant);
  if (!footing || seats_.contains(id))
    return Refusal{Reason::grant_invalid, "the grant " + id + " has lapsed"};
  return seats_[id] = std::make_shared<Seat>(*tenant, std::move(footing));
}

void Reception::dismiss_strangers() {
  static const size_t descriptors = descriptor_limit();
  const size_t most_strangers = std::clamp<size_t>(descriptors / 4 / site_.options.threads, 1, 512);
  const Clock::time_point too_old = Clock::now() - longest_introduction;
  for (size_t count = strangers_.size();
       count > most_strangers || (count > 0 && strangers_.front().began < too_old); --count) {
    strangers_.front().dismissed.raise();
    strangers_.pop_front();
  }
}

void Reception::sweep() {
  dismiss_strangers();
  const Clock::time_point now = Clock::now();
  for (Visit& visit : guests_) {
    if (visit.seat && visit.seat->close_at <= now) visit.dismissed.raise();
  }
  std::erase_if(seats_, [&](const auto& entry) { return entry.second->close_at <= now; });
  for (const auto& [id, seat] : seats_) {
    const auto why =
        seat->gateway.tenure().ended() ? std::nullopt : tenants_.lapse(seat->tenant->claims);
    if (!why) continue;
    seat->gateway.tenure().end(*why);
    seat->close_at = now + time_to_leave;
  }
  clear_idle_seats();
}

void Reception::clear_idle_seats() {
  const Clock::time_point now = Clock::now();
  std::multimap<Clock::time_point, std::string> idle;
  for (const auto& [id, seat] : seats_) {
    if (seat.use_count() > 1 || seat->gateway.has_connections()) seat->last_used = now;
    if (seat->last_used != now) idle.emplace(seat->last_used, id);
  }
  for (size_t count = idle.size(); const auto& [since, id] : idle) {
    if (count-- <= most_idle_seats && now - since < Pool::longest_idle) break;
    seats_.at(id)->gateway.account().trail.close_window();
    seats_.erase(id);
  }
}

Async<> Reception::keep_house() {
  for (;;) {
    co_await Sleep(Duration(250));
    sweep();
  }
}

}  // namespace keymoat
