// What belongs to a grant's holder whichever thread or policy serves it: its records, and what it
// has used of its quotas.
#pragma once

#include <atomic>

#include "audit/write/recorder.h"
#include "base/fd.h"
#include "net/runtime/threads.h"
#include "policy/policy.h"
#include "proxy/keys/token_store.h"

namespace keymoat::inline proxy {

// Counts things that are open at once, and may add them to a wider count too.
class ConcurrencyLimit {
 public:
  // One of them, for as long as this lives.
  class Slot {
   public:
    explicit Slot(ConcurrencyLimit& limit) : limit_(limit), number_(++limit.count_) {
      if (limit.total_) ++limit.total_->count_;
    }
    Slot(const Slot&) = delete;
    ~Slot() {
      limit_.release();
      if (limit_.total_) limit_.total_->release();
    }
    bool is_beyond(size_t max) const { return number_ > max; }

   private:
    ConcurrencyLimit& limit_;
    size_t number_;
  };

  ConcurrencyLimit() = default;
  explicit ConcurrencyLimit(ConcurrencyLimit* total) : total_(total) {}

  size_t count() const { return count_; }
  Async<> until_none() {
    is_awaited_ = true;
    return emptied_.until([this] { return count_ == 0; });
  }
  // When the count last fell to zero, once `until_none` has been called.
  Clock::time_point emptied_at() const { return emptied_at_; }

 private:
  void release() {
    if (--count_ > 0 || !is_awaited_) return;
    emptied_at_ = Clock::now();
    emptied_.notify();
  }

  std::atomic<size_t> count_ = 0;
  ConcurrencyLimit* total_ = nullptr;
  std::atomic<bool> is_awaited_ = false;
  std::atomic<Clock::time_point> emptied_at_{};
  SharedEvent emptied_;
};

// A leaky bucket.
class RateLimiter {
 public:
  bool admits(const std::optional<Rate>& rate) { return !rate || admits(rate, Clock::now()); }
  bool admits(const std::optional<Rate>& rate, Clock::time_point now) {
    if (!rate) return true;
    Clock::time_point empty_at = empty_at_;
    for (;;) {
      const Clock::time_point next = std::max(empty_at, now) + rate->spacing;
      if ((next - now - Clock::duration(1)) / rate->spacing >= rate->burst) return false;
      if (empty_at_.compare_exchange_weak(empty_at, next)) return true;
    }
  }

 private:
  std::atomic<Clock::time_point> empty_at_{};
};

// What a person has allowed for the rest of a run, and in answer to which question.
class Approvals {
 public:
  void add(const std::string& scope, const std::string& question) {
    const std::lock_guard lock(mutex_);
    questions_.emplace(scope, question);
  }
  std::optional<std::string> find(const std::string& scope) const {
    const std::lock_guard lock(mutex_);
    return questions_.contains(scope) ? std::optional(questions_.at(scope)) : std::nullopt;
  }

 private:
  mutable std::mutex mutex_;
  std::map<std::string, std::string> questions_;
};

// What the replicas of a server share. Any thread may use it.
class Replicas {
 public:
  virtual ~Replicas() = default;

  // Refuses unless this replica knows of every revocation that is over a second old.
  virtual Async<std::optional<Refusal>> confirm_state() = 0;
  // Counts a request, and says whether it is within the rate on all replicas together.
  virtual Async<OrRefusal<bool>> admits(std::string grant, Rate rate) = 0;
  // A refusal, once the state has been out of reach for too long for open streams to go on.
  virtual std::optional<Refusal> long_outage() const = 0;
};

class Ledger;

struct Account {
  // Of the whole process, whose descriptors they share.
  static inline ConcurrencyLimit all_connections;
  static inline ConcurrencyLimit all_requests;

  Account(AuditLog& log, const Attribution& attribution, Counters* counters = nullptr)
      : recorder(log, attribution, counters) {}

  // Each connection and request takes a descriptor, and one holder may not have all that are left.
  bool has_too_many_descriptors() const {
    constexpr size_t for_other_uses = 64;
    static const size_t most = descriptor_limit();
    const size_t taken = all_connections.count() + all_requests.count() + for_other_uses;
    const size_t left = most - std::min(most, taken);
    return connections.count() + requests.count() > std::max<size_t>(3 * left, 2);
  }

  GrantRecorder recorder;
  Ledger* ledger = nullptr;
  Replicas* replicas = nullptr;  // if there are any
  ConcurrencyLimit connections{&all_connections};
  ConcurrencyLimit requests{&all_requests};
  ConcurrencyLimit questions;
  ConcurrencyLimit large_decoders;
  ConcurrencyLimit ssh_channels;
  Approvals approvals;
  TokenStore tokens;
  RateLimiter connection_rate;
  RateLimiter request_rate;
  std::atomic<size_t> kept_body_bytes = 0;
};

}  // namespace keymoat::inline proxy
