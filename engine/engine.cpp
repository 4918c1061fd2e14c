#include "engine/engine.h"

#include <malloc.h>

#include "audit/log_files.h"
#include "base/diagnostics.h"
#include "base/folders.h"
#include "engine/session.h"

namespace keymoat::inline engine {
namespace {

std::string audit_path(const EngineOptions& options) {
  if (options.audit_file == AuditLog::standard_output) return options.audit_file;
  if (!options.audit_file.empty()) return absolute_path(options.audit_file);
  make_folders(state_folder() + "/audit");
  return state_folder() + "/audit/" + options.attribution.run + ".jsonl";
}

void record_fetch(GrantRecorder& recorder, const std::string& name, const Result<bool>& changed) {
  if (changed && !*changed) return;
  Fields fields;
  fields.text("credential", name).text("outcome", changed ? "rotated" : "failed");
  if (!changed) {
    fields.text("error", changed.error().message);
    warn("credential " + quote(name) + ": " + changed.error().message);
  }
  recorder.note("credential", fields);
}

// As that subject's. Standard error is spared, since there may be thousands.
void record_subject_fetch(AuditLog& log, const std::string& run, const std::string& name,
                          const std::string& subject, const Result<bool>& changed) {
  if (changed && !*changed) return;
  Fields fields;
  fields.text("credential", name).text("outcome", changed ? "rotated" : "failed");
  if (!changed) fields.text("error", changed.error().message);
  GrantRecorder(log, {.run = run, .subject = subject}).note("credential", fields);
}

}  // namespace

void warn_of_unlocked_keys() {
  static std::atomic<bool> warned = false;
  if (all_secrets_are_locked() || warned.exchange(true)) return;
  warn("keys could not be locked in memory and may be swapped out; raise `ulimit -l`");
}

Engine::Engine(EngineOptions options, std::shared_ptr<const Policy> policy)
    : options_(std::move(options)),
      snapshot_(first_snapshot(std::move(policy))),
      log_(audit_path(options_), run(),
           AuditKey::open(options_.audit_key, options_.audit_key_folder)),
      own_account_(options_.attribution.task.empty()
                       ? new_account(options_.attribution)
                       : std::make_shared<Account>(log_, options_.attribution)) {
  own_account_->ledger = &ledger_;
  log_.rotate(log_must_rotate_ ? snapshot_->policy->rotation : options_.default_rotation);
  log_.mask_keys = [this](std::string& text) { key_mask_.overwrite(text); };
  record_and_mask_keys();
}

Engine::~Engine() {
  for (std::unique_ptr<Worker>& worker : workers_) {
    const LoopRef loop = worker->loop();
    if (!threads_.empty()) submit(loop, [&worker] { worker.reset(); });
  }
  threads_.clear();
  workers_.clear();
  snapshot_.reset();
  keys_.clear();  // before the log, which a fetch may write to
  wait_until_idle(ThreadPool::budgets);
  ledger_.retry_settlements();
  wait_until_idle(ThreadPool::budgets);
  wait_until_idle(ThreadPool::files);
  log_.rotate({});
}

Strings Engine::writable_folders(const Policy& policy) const {
  return options_.writable_folders ? *options_.writable_folders : policy.shared_for_writing();
}

KeyStore::Draft Engine::draft_for(const Policy& policy) const {
  return {keys_, {policy.upstream, writable_folders(policy), known_keys_}};
}

SnapshotRef Engine::first_snapshot(std::shared_ptr<const Policy> policy) {
  KeyStore::Draft keys = draft_for(*policy);
  auto snapshot =
      std::make_shared<PolicySnapshot>(std::move(policy), keys, options_.attribution.task);
  keys_.commit(std::move(keys));
  return snapshot;
}

// Before any worker has the snapshot.
void Engine::record_and_mask_keys() {
  for (const auto& [name, cache] : snapshot_->caches) {
    if (cache->on_fetch) continue;
    cache->on_fetch = std::bind_front(record_fetch, std::ref(recorder()), name);
    key_mask_.follow(cache);
  }
  for (const auto& [name, cache] : snapshot_->caller_tokens) {
    if (cache->on_fetch) continue;
    cache->on_fetch = std::bind_front(record_fetch, std::ref(recorder()), "caller " + name);
    key_mask_.follow(cache);
  }
  for (const auto& [name, caches] : snapshot_->subject_caches) {
    if (caches->on_fetch) continue;
    caches->on_fetch = std::bind_front(record_subject_fetch, std::ref(log_), run(), name);
    key_mask_.known = known_keys_.get();
  }
}

void Engine::start_workers(size_t threads) {
  // Otherwise each of a burst of pool threads leaves a heap of its own behind, up to eight a core.
  ::mallopt(M_ARENA_MAX, static_cast<int>(threads + 2));
  log_.run_rotation = [](const std::function<void()>& work) {
    try {
      submit(ThreadPool::files, work);
    } catch (const Failure&) {
      work();  // no thread can be started
    }
  };
  if (threads == 0) workers_.push_back(std::make_unique<Worker>(authority(), asks_, snapshot_));
  const auto make = [this, &signer = authority()] {
    return std::make_unique<Worker>(signer, asks_, snapshot_);
  };
  while (threads_.size() < threads)
    workers_.push_back(run_loop(run_on(threads_.emplace_back().loop(), make)));
}

Async<Engine::Draft> Engine::prepare(std::shared_ptr<const Policy> policy) {
  auto fetch = [keys = draft_for(*policy), policy, task = options_.attribution.task]() mutable {
    auto snapshot = std::make_shared<PolicySnapshot>(policy, keys, task);
    return Draft{std::move(keys), std::move(snapshot)};
  };
  Draft draft = co_await run_on(ThreadPool::keys, std::move(fetch));
  const Strings& faults = draft.keys.faults();
  // A key file that cannot be read again must not hold up new rules, but it is all that a reload of
  // the same policy can be for.
  if (!faults.empty() && policy->hash == snapshot_->policy->hash) throw Failure(join(faults, "\n"));
  for (const std::string& fault : faults) alert("reload-failed", fault + "; its earlier key stays");
  co_return std::move(draft);
}

Async<> Engine::apply(Draft draft) {
  snapshot_ = std::move(draft.snapshot);
  ++generation_;
  record_and_mask_keys();
  keys_.commit(std::move(draft.keys));
  for (const std::unique_ptr<Worker>& worker : workers_) {
    const auto renew = [&worker, snapshot = snapshot_] { worker->apply_policy(snapshot); };
    co_await run_on(worker->loop(), renew);
  }
  const std::vector<std::weak_ptr<Session>> sessions = sessions_;
  for (const std::weak_ptr<Session>& followed : sessions) {
    if (const std::shared_ptr<Session> session = followed.lock()) co_await session->apply_policy();
  }
}

void Engine::follow(const std::shared_ptr<Session>& session) {
  std::erase_if(sessions_, std::mem_fn(&std::weak_ptr<Session>::expired));
  sessions_.push_back(session);
}

std::shared_ptr<Account> Engine::new_account(const Attribution& attribution) {
  const std::lock_guard lock(counters_mutex_);
  auto account = std::make_shared<Account>(log_, attribution, &counters_[attribution.task]);
  account->ledger = &ledger_;
  account->replicas = replicas_;
  return account;
}

std::map<std::string, const Counters*> Engine::counters() const {
  const std::lock_guard lock(counters_mutex_);
  std::map<std::string, const Counters*> all;
  for (const auto& [task, counters] : counters_) all[task] = &counters;
  return all;
}

void Engine::alert(std::string_view kind, const std::string& message) {
  recorder().alert(kind, message);
  (void)log_.flush();
  for (const std::string_view line : split(message, '\n'))
    say("alert (" + std::string(kind) + "): " + std::string(line));
}

void Engine::keep_log_hidden_from(const SandboxPlan& plan) {
  const auto shows = [&](const std::string& path) {
    const std::string real = real_path(path).value_or(path);
    return plan.layout->exposes(real) || (plan.enclosure && plan.enclosure->exposes(real));
  };
  if (options_.default_rotation.size == 0 || options_.audit_file == AuditLog::standard_output ||
      !shows(parent_path(log_.path())))
    return;
  log_.rotate({});
  if (!has_stopped_rotating_.exchange(true))
    warn("the audit log " + log_.path() + " no longer rotates, since a sandbox sees its folder");
  if (std::ranges::any_of(log_files(log_.path()), shows))
    throw Conflict("the audit log rotated while the sandbox was being laid out; ask again");
}

}  // namespace keymoat::inline engine
