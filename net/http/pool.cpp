#include "net/http/pool.h"

#include "net/http/http1_origin.h"
#include "net/http/http2_origin.h"

namespace keymoat::inline net {
namespace {

OrOrigin over_http2(std::shared_ptr<Http2Session> session, bool reused) {
  return std::unique_ptr<OriginStream>(std::make_unique<Http2Origin>(std::move(session), reused));
}

}  // namespace

Async<OrOrigin> Pool::open(const Request& request, bool may_reuse) {
  // Without TLS nothing is negotiated, so the origin is spoken to as the client chose to speak.
  const bool plain_http2 = !request.url.tls && request.came_by_http2;
  const Key key{request.url.tls ? Key::Kind::tls
                : plain_http2   ? Key::Kind::plain_http2
                                : Key::Kind::tcp,
                request.websocket, request.url.endpoint.port, request.url.endpoint.host.text()};
  if (may_reuse) {
    if (auto idle = take_idle(key, !request.is_repeatable()))
      co_return over_http1(key, std::move(idle), true);
    if (auto session = find_session(key)) co_return over_http2(std::move(session), true);
  }
  const Security tls = request.websocket ? Security::tls_http1 : Security::tls;
  if (abandoned_dials() >= max_abandoned)
    co_return Refusal{Reason::limit_exceeded, "too many requests were given up while connecting"};
  OrStream stream = co_await dial(request.url.endpoint, request.url.tls ? tls : Security::none);
  if (!stream) co_return stream.error();
  if (!plain_http2 && !(*stream)->chose_http2())
    co_return over_http1(key, std::move(*stream), false);
  auto session = std::make_shared<Http2Session>(std::move(*stream));
  if (sessions_.size() < max_idle) sessions_.emplace(key, session);
  co_return over_http2(std::move(session), false);
}

Async<OrStream> Pool::dial(Endpoint endpoint, Security security) {
  struct Attempt {
    ~Attempt() {
      if (!ended) abandoned.push_back(Clock::now());
    }
    std::list<Clock::time_point>& abandoned;
    bool ended = false;
  } attempt{abandoned_};
  OrStream stream = co_await dialer_.dial(std::move(endpoint), security);
  attempt.ended = true;
  co_return std::move(stream);
}

size_t Pool::abandoned_dials() {
  constexpr Duration max_look_up = std::chrono::seconds(10);
  while (!abandoned_.empty() && Clock::now() - abandoned_.front() > max_look_up)
    abandoned_.pop_front();
  return abandoned_.size();
}

OrOrigin Pool::over_http1(const Key& key, std::unique_ptr<Stream> stream, bool reused) {
  auto recycle = [self = std::weak_ptr(self_), key](std::unique_ptr<Stream> used) {
    if (const auto pool = self.lock()) (*pool)->keep(key, std::move(used));
  };
  return std::unique_ptr<OriginStream>(
      std::make_unique<Http1Origin>(std::move(stream), reused, std::move(recycle)));
}

std::shared_ptr<Http2Session> Pool::find_session(const Key& key) const {
  for (auto [entry, end] = sessions_.equal_range(key); entry != end; ++entry) {
    if (entry->second->has_room()) return entry->second;
  }
  return nullptr;
}

std::unique_ptr<Stream> Pool::take_idle(const Key& key, bool must_be_sure) {
  const auto found = idle_.find(key);
  while (found != idle_.end() && !found->second.empty()) {
    std::unique_ptr<Stream> stream = std::move(found->second.back().stream);
    found->second.pop_back();
    --idle_count_;
    if (stream->is_quiet(must_be_sure)) return stream;
  }
  return nullptr;
}

void Pool::keep(const Key& key, std::unique_ptr<Stream> stream) {
  if (idle_count_ >= max_idle) return;
  stream->input().shrink();
  idle_[key].push_back({std::move(stream), Clock::now()});
  ++idle_count_;
}

void Pool::sweep() {
  const Clock::time_point oldest = Clock::now() - max_idle_time;
  for (auto& entry : idle_) {
    idle_count_ -=
        std::erase_if(entry.second, [&](const Idle& idle) { return idle.since < oldest; });
  }
  std::erase_if(idle_, [](const auto& entry) { return entry.second.empty(); });
  std::erase_if(sessions_, [&](const auto& entry) { return entry.second->is_spent(oldest); });
}

}  // namespace keymoat::inline net
