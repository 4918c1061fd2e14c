#include "net/runtime/loop.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/intrusive/set.hpp>

#include "base/result.h"

namespace keymoat::inline net {

namespace asio = boost::asio;
using boost::system::error_code;

class Loop {
 public:
  // Handlers only make coroutines ready. All of them run before any coroutine does, so a wait never
  // ends on news that is older than the coroutine's last read.
  void wait() {
    ++turns;
    const Clock::time_point now = Clock::now();
    const auto next = sleepers.empty() ? Clock::time_point::max() : sleepers.begin()->until;
    if (next > now) {
      if (!sleepers.empty() && (next < alarm_at_ || alarm_at_ <= now)) set_alarm(next, now);
      context.run_one();
    }
    context.poll();
    for (const auto then = Clock::now(); !sleepers.empty() && sleepers.begin()->until <= then;) {
      ready.push_back(sleepers.begin()->waiter);
      sleepers.erase(sleepers.begin());
    }
  }

  // Other threads post to it, but never touch its descriptors.
  asio::io_context context{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  uint64_t turns = 0;
  Waiters ready;
  // Each request sets and cancels several time-outs. They share one timer, which is set only for
  // the earliest.
  boost::intrusive::multiset<Sleep, boost::intrusive::constant_time_size<false>> sleepers;

 private:
  void set_alarm(Clock::time_point time, Clock::time_point now) {
    const Duration left = std::chrono::ceil<Duration>(time - now);
    alarm_at_ = time;
    timer_.expires_after(left);
    timer_.async_wait([](const error_code&) {});
  }

  asio::executor_work_guard<asio::io_context::executor_type> guard_{context.get_executor()};
  asio::steady_timer timer_{context};
  Clock::time_point alarm_at_ = {};
};

LoopRef make_loop() try {
  return std::make_shared<Loop>();
} catch (const boost::system::system_error& error) {
  throw Failure("cannot start an event loop: " + error.code().message());
}

namespace {
thread_local LoopRef own_loop;
constinit thread_local Loop* own_loop_pointer = nullptr;  // quicker, since it needs no destructor

Loop& current_loop() { return own_loop_pointer ? *own_loop_pointer : *this_loop(); }
}

const LoopRef& this_loop() {
  if (!own_loop) use_loop(make_loop());
  return own_loop;
}

void use_loop(LoopRef loop) {
  own_loop_pointer = loop.get();
  own_loop = std::move(loop);
}

void post(Loop& loop, std::function<void()> work) { asio::post(loop.context, std::move(work)); }

void Event::notify() {
  if (waiters_.empty()) return;
  Waiters& ready = current_loop().ready;
  ready.splice(ready.end(), waiters_);
}

void Sleep::await_suspend(std::coroutine_handle<> coroutine) {
  waiter.coroutine = coroutine;
  current_loop().sleepers.insert(*this);
}

Async<> pause_for(Clock::duration duration) { co_await Sleep(duration); }

Async<> until(Event& event) { co_await event.wait(); }

Async<> until_readable(FdWatcher& watch) { co_await watch.readable(); }

Async<bool> with_timeout(Duration limit, Async<> work) {
  if (work.start()) {
    work.rethrow();
    co_return true;
  }
  Async<> timer = pause_for(limit);
  co_await FirstOf(work, timer);
  co_return work.done();
}

Async<bool> with_deadline(Clock::time_point deadline, Async<> work) {
  const Clock::duration left =
      std::min<Clock::duration>(deadline - Clock::now(), std::chrono::years(10));
  return with_timeout(std::chrono::ceil<Duration>(left), std::move(work));
}

Event::Wait next_turn() { return Event::Wait(current_loop().ready); }

bool has_ready_work() { return !current_loop().ready.empty(); }

uint64_t loop_turns() { return current_loop().turns; }

Async<> IdleTimer::expired() {
  for (Clock::time_point seen; std::exchange(seen, last_) != last_;) co_await Sleep(last_ + limit_);
}

// Shared with Asio's handlers, which may run after the watcher has gone. A cancelled coroutine
// leaves Asio's wait in place for the next one.
struct FdWatcher::Registration {
  using Descriptor = asio::posix::basic_stream_descriptor<asio::io_context::executor_type>;

  Descriptor descriptor{current_loop().context};
  FdWatcher* watcher = nullptr;
  std::array<bool, 3> is_pending{};  // by `Condition`
  std::array<Event, 3> events;
};

FdWatcher::~FdWatcher() {
  if (!registration_) return;
  registration_->watcher = nullptr;
  registration_->descriptor.release();  // or Asio would close it
}

Event::Wait FdWatcher::wait_for(Condition condition) {
  using Descriptor = Registration::Descriptor;
  constexpr Descriptor::wait_type types[] = {Descriptor::wait_read, Descriptor::wait_write,
                                             Descriptor::wait_error};
  if (!registration_) {
    auto made = std::make_shared<Registration>();
    if (error_code error; made->descriptor.assign(fd_, error))
      throw Failure("cannot watch a descriptor: " + error.message());
    made->watcher = this;
    registration_ = std::move(made);
  }
  if (!std::exchange(registration_->is_pending[condition], true)) {
    registration_->descriptor.async_wait(types[condition],
                                         [shared = registration_, condition](const error_code&) {
                                           if (!shared->watcher) return;
                                           if (condition == input)
                                             shared->watcher->may_read_ = true;
                                           shared->is_pending[condition] = false;
                                           shared->events[condition].notify();
                                         });
  }
  return registration_->events[condition].wait();
}

Event::Wait FdWatcher::readable() { return wait_for(input); }

Event::Wait FdWatcher::writable() { return wait_for(output); }

Event::Wait FdWatcher::hung_up() { return wait_for(hang_up); }

void FdWatcher::drained() {
  may_read_ = false;
  (void)wait_for(input);
}

void turn_loop() {
  Loop& loop = *this_loop();
  if (loop.ready.empty()) loop.wait();
  while (!loop.ready.empty()) {
    const std::coroutine_handle<> coroutine = loop.ready.front().coroutine;
    loop.ready.pop_front();
    coroutine.resume();
  }
}

}  // namespace keymoat::inline net
