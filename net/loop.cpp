#include "net/loop.h"

#include <sys/epoll.h>

#include <array>
#include <span>

#include <algorithm>
#include <boost/intrusive/set.hpp>
#include "base/fd.h"

namespace keymoat {
namespace {

struct Loop {
  // In milliseconds, as epoll takes it.
  int time_to_next_sleeper() const {
    if (sleepers.empty()) return -1;
    const auto left = std::chrono::ceil<Duration>(sleepers.begin()->until - Clock::now());
    return static_cast<int>(std::clamp<int64_t>(left.count(), 0, INT32_MAX));
  }

  void wake_sleepers() {
    for (const auto now = Clock::now(); !sleepers.empty() && sleepers.begin()->until <= now;) {
      ready.push_back(sleepers.begin()->waiter);
      sleepers.erase(sleepers.begin());
    }
  }

  Fd epoll{check(::epoll_create1(EPOLL_CLOEXEC), "start an event loop")};
  Waiters ready;
  boost::intrusive::multiset<Sleep, boost::intrusive::constant_time_size<false>> sleepers;
};

Loop& loop() {
  thread_local Loop instance;
  return instance;
}

}  // namespace

void Event::notify() {
  if (!waiters_.empty()) loop().ready.splice(loop().ready.end(), waiters_);
}

void Sleep::await_suspend(std::coroutine_handle<> coroutine) {
  waiter.coroutine = coroutine;
  loop().sleepers.insert(*this);
}

Async<> pause_for(Clock::duration duration) { co_await Sleep(duration); }

Async<> until(Event& event) { co_await event.wait(); }

Async<> until_readable(Watch& watch) { co_await watch.readable(); }

Async<bool> within(Duration limit, Async<> work) {
  if (work.start()) {
    work.rethrow();
    co_return true;
  }
  Async<> timer = pause_for(limit);
  co_await Either(work, timer);
  co_return work.done();
}

Event::Wait next_turn() { return Event::Wait(loop().ready); }

bool has_ready_work() { return !loop().ready.empty(); }

Async<> IdleTimer::expired() {
  while (Clock::now() < last_ + limit_) co_await Sleep(last_ + limit_ - Clock::now());
}

Watch::~Watch() {
  if (interest_) ::epoll_ctl(loop().epoll.get(), EPOLL_CTL_DEL, fd_, nullptr);
}

// Only changes are reported, but this makes the kernel report the present state once more.
void Watch::ask_again(uint32_t more) {
  epoll_event wanted{interest_ | more | EPOLLIN | EPOLLPRI | EPOLLRDHUP | EPOLLET, {this}};
  check(::epoll_ctl(loop().epoll.get(), interest_ ? EPOLL_CTL_MOD : EPOLL_CTL_ADD, fd_, &wanted),
        "watch a descriptor");
  interest_ = wanted.events;
}

Event::Wait Watch::readable() {
  if (may_read_ || !interest_) ask_again(0);
  return input_.wait();
}

Event::Wait Watch::writable() {
  ask_again(EPOLLOUT);
  return output_.wait();
}

void Watch::report(uint32_t events) {
  constexpr uint32_t trouble = EPOLLERR | EPOLLHUP;
  // A short read stops before an end or urgent data, and neither is reported a second time.
  if (events & (trouble | EPOLLRDHUP | EPOLLPRI)) never_drained_ = may_read_ = true;
  if (events & (trouble | EPOLLOUT)) output_.notify();
  if (!(events & (trouble | EPOLLRDHUP | EPOLLIN))) return;
  may_read_ = true;
  input_.notify();
}

void turn_loop() {
  Loop& own = loop();
  Waiters& ready = own.ready;
  if (ready.empty()) {
    std::array<epoll_event, 128> events;
    const int count =
        ::epoll_wait(own.epoll.get(), events.data(), events.size(), own.time_to_next_sleeper());
    // No coroutine runs until all are told, so none of these can have been destroyed.
    for (const epoll_event& event : std::span(events).first(std::max(count, 0)))
      static_cast<Watch*>(event.data.ptr)->report(event.events);
    own.wake_sleepers();
  }
  while (!ready.empty()) {
    const std::coroutine_handle<> coroutine = ready.front().coroutine;
    ready.pop_front();
    coroutine.resume();
  }
}

}  // namespace keymoat
