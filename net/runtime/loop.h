// What a coroutine can wait for: an event, a time or a descriptor. Each thread has one loop,
// which is an Asio `io_context`. Asio only reports readiness, and is never lent a buffer.
#pragma once

#include <boost/intrusive/list.hpp>
#include <boost/intrusive/set_hook.hpp>
#include <functional>
#include <memory>

#include "base/units.h"
#include "net/runtime/async.h"

namespace keymoat::inline net {

using UnlinkOnDestruction = boost::intrusive::link_mode<boost::intrusive::auto_unlink>;

struct Waiter : boost::intrusive::list_base_hook<UnlinkOnDestruction> {
  std::coroutine_handle<> coroutine;
};
using Waiters = boost::intrusive::list<Waiter, boost::intrusive::constant_time_size<false>>;

// Like a condition variable: wait in a loop that tests the condition.
class Event {
 public:
  class [[nodiscard]] Wait : public std::suspend_always {
   public:
    explicit Wait(Waiters& waiters) : waiters_(waiters) {}
    void await_suspend(std::coroutine_handle<> coroutine) {
      waiter_.coroutine = coroutine;
      waiters_.push_back(waiter_);
    }

   private:
    Waiters& waiters_;
    Waiter waiter_;
  };

  Wait wait() { return Wait(waiters_); }

  // Makes the waiters ready. None of them runs before the caller suspends.
  void notify();

 private:
  Waiters waiters_;
};

// Something that happens once.
class Flag {
 public:
  explicit operator bool() const { return raised_; }
  void raise() {
    raised_ = true;
    event_.notify();
  }
  Async<> raised() {
    if (!raised_) co_await event_.wait();
  }

 private:
  bool raised_ = false;
  Event event_;
};

// `co_await Sleep(Duration(0))` lets all other work have a turn.
struct [[nodiscard]] Sleep : std::suspend_always,
                             boost::intrusive::set_base_hook<UnlinkOnDestruction> {
  explicit Sleep(Clock::duration duration) : until(Clock::now() + duration) {}
  explicit Sleep(Clock::time_point time) : until(time) {}
  void await_suspend(std::coroutine_handle<> coroutine);
  bool operator<(const Sleep& other) const { return until < other.until; }

  Clock::time_point until;
  Waiter waiter;
};

Async<> pause_for(Clock::duration duration);
Async<> until(Event& event);

// Continues once the ready work ahead of it has run.
Event::Wait next_turn();
bool has_ready_work();
// Like `next_turn`, if there is such work. Requests that arrive together then pass each stage
// together, while its code is in the processor's cache, and wake a peer once for all of them.
struct [[nodiscard]] InStep : Event::Wait {
  InStep() : Event::Wait(next_turn()) {}
  bool await_ready() { return !has_ready_work(); }
};
// How often this thread's loop has asked the kernel for news.
uint64_t loop_turns();

// The result of `work`, or nothing if it took longer than `limit` and was cancelled.
template <class T>
Async<std::optional<T>> with_timeout(Duration limit, Async<T> work) {
  if (work.start()) co_return work.result();
  Async<> timer = pause_for(limit);
  co_await FirstOf(work, timer);
  if (!work.done()) co_return std::nullopt;
  co_return work.result();
}

// Whether `work` was done within `limit`.
Async<bool> with_timeout(Duration limit, Async<> work);
// The same, by a time that may be `time_point::max()`.
Async<bool> with_deadline(Clock::time_point deadline, Async<> work);

// Ends when there has been no `touch` for a while.
class IdleTimer {
 public:
  explicit IdleTimer(Duration limit) : limit_(limit) {}
  void touch() { last_ = Clock::now(); }
  Async<> expired();

 private:
  Duration limit_;
  Clock::time_point last_ = Clock::now();
};

// Readiness of a descriptor that someone else owns, and must keep open for as long. Waiting makes
// it non-blocking, so never watch one that is shared with another program.
class FdWatcher {
 public:
  explicit FdWatcher(int fd) : fd_(fd) {}
  FdWatcher(const FdWatcher&) = delete;
  ~FdWatcher();

  Event::Wait readable();
  Event::Wait writable();
  // Both directions are closed. The end of the input alone does not count.
  Event::Wait hung_up();

  // False after a short read, until the kernel reports more input. Saves a `recv` that would give
  // EAGAIN.
  bool may_read() const { return may_read_; }
  void drained();
  void assume_readable() { may_read_ = true; }

 private:
  enum Condition { input, output, hang_up };
  struct Registration;

  Event::Wait wait_for(Condition condition);

  int fd_;
  bool may_read_ = true;
  std::shared_ptr<Registration> registration_;  // made by the first wait
};

Async<> until_readable(FdWatcher& watch);

class Loop;
using LoopRef = std::shared_ptr<Loop>;

LoopRef make_loop();
// Made on first use, unless `use_loop` came before.
const LoopRef& this_loop();
void use_loop(LoopRef loop);
// From any thread: has `loop` call `work`, which must not throw, between two of its coroutines.
void post(Loop& loop, std::function<void()> work);

// Resumes what is ready or, if nothing is, waits for the kernel once.
void turn_loop();

// Runs this thread's loop until `work` is done.
template <class T>
T run_loop(Async<T> work) {
  while (!work.start()) turn_loop();
  return work.result();
}

}  // namespace keymoat::inline net
