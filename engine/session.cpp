#include "engine/session.h"

#include <unistd.h>

#include <csignal>

#include "base/encoding.h"
#include "engine/plan/secrecy.h"
#include "engine/port_forwarder.h"

namespace keymoat::inline engine {
namespace {

// Slowly, since this work is outside the sandbox's caps.
Async<> discard_output(Fd output) {
  static std::array<char, 16 * kib> dropped;  // sessions live on one thread
  for (FdWatcher watch(output.get());; co_await Sleep(Duration(50))) {
    co_await watch.readable();
    const ssize_t count = ::read(output.get(), dropped.data(), dropped.size());
    if (count == 0 || (count < 0 && errno != EAGAIN)) break;
  }
}

}  // namespace

struct Session::WorkerPart {
  WorkerPart(Session& owner, std::function<void(bool)> on_port_use)
      : session(*owner.worker_, owner.holder_, owner.first_grant_),
        forwarder(*owner.runtime_, owner.recorder(), std::move(on_port_use)) {
    for (const PortMapping& port : owner.request_.settings.publish)
      forwarder.publish(*Address::parse("127.0.0.1"), port);
    for (size_t i = 0; i < owner.plan_.listeners.size(); ++i)
      session.gateway.open(owner.plan_.listeners[i], std::move(owner.sockets_->at(i)));
    if (&owner.first_grant_->policy() != owner.worker_->snapshot().policy.get())
      owner.worker_->renew(session);
  }

  Async<> report_end(LoopRef home, std::weak_ptr<Session> owner) {
    SandboxEvent::Kind kind = SandboxEvent::Kind::gone;
    std::string fault = "the sandbox ended unexpectedly";
    try {
      kind = (co_await forwarder.follow_sandbox()).kind;
    } catch (const std::exception& failure) {
      fault = failure.what();
    }
    submit(home, [owner, kind, fault] {
      if (const SessionRef alive = owner.lock()) alive->on_sandbox_end(kind, fault);
    });
  }

  WorkerSession session;
  PortForwarder forwarder;
  TaskGroup tasks;
};

Session::Session(Engine& engine, std::shared_ptr<Account> account, Terms terms)
    : engine_(engine),
      terms_(std::move(terms)),
      holder_(Holder::make(*engine.snapshot(), terms_.seed.empty() ? random_bytes(32) : terms_.seed,
                           std::move(account), terms_.grant)),
      generation_(engine.generation()),
      first_grant_(holder_.grant(*engine.snapshot())),
      limits_(first_grant_->task().sandbox.limits),
      max_idle_time_(first_grant_->task().sandbox.idle) {}

Session::~Session() = default;

void Session::prepare() {
  const Grant& grant = *first_grant_;
  runtime_ = terms_.launch(request_, grant.policy());
  request_.audit_file = engine_.log().path();
  request_.audit_rotates = engine_.log_must_rotate();
  runtime_->describe_keys(grant);
  Findings findings;
  plan_ = runtime_->plan(request_, grant, engine_.authority(), findings);
  engine_.keep_log_hidden_from(plan_);

  Fields fields = policy_fields(grant.policy(), grant.task().credentials);
  fields.list("command", recorder().redacted(plan_.command.arguments));
  terms_.add_to_start_record(fields.text("folder", plan_.command.folder));
  must(recorder().milestone("start", fields));
  is_on_record_ = true;
  record_findings(findings);
}

void Session::build(const std::function<void(const Strings& cgroups)>& meanwhile) {
  meanwhile(runtime_->start_building(request_, std::exchange(plan_.spec, {})));
  sockets_ = runtime_->finish_building(plan_, *first_grant_);
}

Async<> Session::open() {
  if (!sockets_) co_return on_sandbox_end(SandboxEvent::Kind::timed_out, "");
  const auto listen = [this, home = this_loop()] {
    const auto on_use = [home, self = weak_from_this()](bool is_in_use) {
      submit(home, [self, is_in_use] {
        if (const SessionRef alive = self.lock()) alive->on_port_use(is_in_use);
      });
    };
    worker_part_ = std::make_unique<WorkerPart>(*this, on_use);
    worker_part_->tasks.spawn(worker_part_->report_end(home, weak_from_this()));
  };
  worker_ = &engine_.next_worker();
  co_await run_on(worker_->loop(), listen);
  first_grant_.reset();
  engine_.follow(shared_from_this());
  if (generation_ != engine_.generation()) co_await apply_policy();
}

Async<> Session::start() {
  const auto prepare_and_build = [this] {
    prepare();
    build([](const Strings& /*cgroups*/) {});
  };
  std::exception_ptr failure;
  try {
    co_await run_on(ThreadPool::sandboxes, prepare_and_build);
    co_await open();
    if (ending_) throw Conflict(status_.cause);
    co_return;
  } catch (const std::exception& thrown) {
    end({run_failed, thrown.what()});
    failure = std::current_exception();
  }
  co_await ended_.raised();
  std::rethrow_exception(failure);
}

void Session::hand_over(std::string trace) {
  last_used_ = Clock::now();
  trace_ = std::move(trace);
  update_trace();
  tasks_.spawn(suspend_when_idle());
}

Clock::duration Session::idle_time() const {
  return calls_.empty() && !has_port_connections_ ? Clock::now() - last_used_ : Clock::duration(0);
}

Async<> Session::suspend_when_idle() {
  while (!ending_) {
    if (idle_time() >= max_idle_time_) set_suspended(true);
    const Clock::time_point due =
        is_suspended_ ? Clock::time_point::max() : Clock::now() + max_idle_time_ - idle_time();
    co_await with_deadline(due, until(deadlines_changed_));
  }
}

void Session::require_alive() const {
  if (ending_) throw because("sandbox-ended", Conflict("the sandbox " + id() + " has ended"));
}

void Session::set_suspended(bool suspended) {
  if (ending_ || std::exchange(is_suspended_, suspended) == suspended) return;
  runtime_->signal_everything(suspended ? SIGSTOP : SIGCONT);
  recorder().note("sandbox", Fields().text("state", suspended ? "suspended" : "running"));
  deadlines_changed_.notify();
}

void Session::suspend() {
  require_alive();
  if (!calls_.empty()) throw Conflict("a call is under way in the sandbox " + id());
  set_suspended(true);
}

void Session::resume() {
  require_alive();
  last_used_ = Clock::now();
  set_suspended(false);
}

Async<uint16_t> Session::publish(Address address, PortMapping wanted) {
  require_alive();
  const auto listen = [this, address, wanted] {
    try {
      return worker_part_->forwarder.publish(address, wanted);
    } catch (const Failure&) {
      return worker_part_->forwarder.publish(address, {0, wanted.inside});
    }
  };
  co_return co_await run_on(worker_->loop(), listen);
}

Async<> Session::close_port(uint16_t host_port) {
  const auto close = [this, host_port] { worker_part_->forwarder.close(host_port); };
  if (!ending_) co_await run_on(worker_->loop(), close);
}

void Session::on_port_use(bool is_in_use) {
  has_port_connections_ = is_in_use;
  last_used_ = Clock::now();
  if (is_in_use) set_suspended(false);
  deadlines_changed_.notify();
}

Async<> Session::apply_policy() {
  const std::shared_ptr<const Policy> policy = engine_.snapshot()->policy;
  if (ending_) co_return;
  if (policy->tasks.contains(task())) {
    runtime_->apply_policy(policy->task(task()).monitor);
    max_idle_time_ = policy->task(task()).sandbox.idle;
    deadlines_changed_.notify();
    const auto check_files = [layouts = std::array{plan_.layout, plan_.enclosure}, policy,
                              never_searched = engine_.writable_folders(*policy)] {
      for (const std::optional<Layout>& layout : layouts) {
        if (layout) refuse_exposed_key_files(*layout, *policy, never_searched);
      }
    };
    try {
      holder_.fakes(*engine_.snapshot());  // throws if the task now needs a value that it lacks
      co_return co_await run_on(ThreadPool::files, check_files);
    } catch (const std::exception& failure) {
      end({run_killed, failure.what()});
    }
  }
  end({run_killed, "its task is no longer in the policy"});
  co_await ended_.raised();
}

Async<Command> Session::command_for(Strings arguments, Strings env, std::string folder) const {
  Command command = plan_.command;
  command.arguments = std::move(arguments);
  command.own_session = true;
  if (!folder.empty())
    command.folder = folder.starts_with('/') ? folder : command.folder + "/" + folder;
  for (const std::string& entry : env) {
    const std::string_view name = std::string_view(entry).substr(0, entry.find('=') + 1);
    std::erase_if(command.environment,
                  [&](const std::string& old) { return old.starts_with(name); });
    command.environment.push_back(entry);
  }
  require_alive();
  const std::shared_ptr<const Grant> grant = holder_.grant(*engine_.snapshot());
  auto check = [grant, command = std::move(command)]() mutable {
    refuse_real_keys(*grant, command);
    return std::move(command);
  };
  co_return co_await run_on(ThreadPool::files, std::move(check));
}

uint64_t Session::begin_call(const Command& command, const std::string& trace) {
  require_alive();
  if (calls_.size() >= max_calls) throw TooMany("256 calls are under way in " + id() + " already");
  set_suspended(false);
  const uint64_t number = ++last_call_;
  calls_[number] = {trace};
  update_trace();
  static const char* const kinds[] = {"exec",   "read", "write", "list",     "remove",
                                      "rename", "read", "write", "snapshot", "eval"};
  // The other arguments of the rest are keymoat's own.
  const bool shows_all = command.kind == Command::Kind::program ||
                         command.kind == Command::Kind::rename ||
                         command.kind == Command::Kind::evaluate;
  const Strings shown = shows_all
                            ? command.arguments
                            : Strings(command.kind != Command::Kind::scan, command.arguments[0]);
  Fields fields;
  fields.number("call", number).text("kind", kinds[static_cast<int>(command.kind)]);
  fields.list("command", recorder().redacted(shown));
  const Status recorded = recorder().milestone("call", fields);
  if (!recorded) finish_call(number, {});
  must(recorded);
  return number;
}

void Session::finish_call(uint64_t number, std::vector<Fd> open_outputs) {
  for (Fd& output : open_outputs) {
    if (drains_.size() >= max_calls) drains_.cancel_oldest();
    drains_.spawn(discard_output(std::move(output)));
  }
  calls_.erase(number);
  last_used_ = Clock::now();
  deadlines_changed_.notify();
  update_trace();
}

void Session::update_trace() {
  std::string newest = trace_;
  for (const auto& entry : calls_) {
    if (!entry.second.trace.empty()) newest = entry.second.trace;
  }
  recorder().set_trace(newest);
}

Async<ExitStatus> Session::status_after(SandboxEvent last) {
  if (last.out_of_memory) {
    recorder().alert("out-of-memory",
                     "a process was killed when the microVM ran out of memory; see limits.memory",
                     Fields().text("cap", "memory"));
  }
  if (last.kind == SandboxEvent::Kind::exited && !(ending_ && last.status == run_killed))
    co_return ExitStatus{last.status};
  // The sandbox's own last event, which may say more, is on its way.
  co_await with_timeout(std::chrono::seconds(5), ending_.raised());
  end({run_failed, "the sandbox ended unexpectedly"});
  co_return co_await ended();
}

void Session::on_sandbox_end(SandboxEvent::Kind kind, std::string fault) {
  if (ending_ || kind != SandboxEvent::Kind::timed_out) return end({run_failed, std::move(fault)});
  const Duration limit = limits_.time ? *limits_.time : request_.settings.limits.time.value();
  const std::string cause = "the sandbox was ended at limits.time (" + format_duration(limit) + ")";
  recorder().alert("cap-reached", cause, Fields().text("cap", "time"));
  end({run_timed_out, cause});
}

void Session::end(ExitStatus status) {
  if (ending_) return;
  status_ = std::move(status);
  ending_.raise();
  tasks_.spawn(tear_down());
}

Async<> Session::tear_down() {
  const auto stop_listening = [this] { worker_part_.reset(); };
  if (worker_) co_await run_on(worker_->loop(), stop_listening);
  const auto end_sandbox = [this] {
    try {
      if (runtime_) outcome_ = runtime_->end();
    } catch (const std::exception& failure) {
      outcome_.report.failure = failure.what();
    }
  };
  try {
    co_await run_on(ThreadPool::sandboxes, end_sandbox);
  } catch (const Failure&) {
    end_sandbox();  // no thread can be started
  }
  first_grant_.reset();

  if (outcome_.killed_for)
    status_ = {run_killed, "the monitor ended the sandbox on " + *outcome_.killed_for};
  if (const Status output = terms_.finish_output(); !output)
    status_ = {run_failed, output.error().message};
  if (!outcome_.report.failure.empty()) status_ = {run_failed, outcome_.report.failure};
  status_.kept_home = outcome_.report.kept_home;
  if (is_on_record_) {
    record_findings(outcome_.report.findings);
    record_exit(recorder(), status_, holder_.account == engine_.own_account());
  }
  ended_.raise();
}

Async<ExitStatus> Session::ended() {
  co_await ended_.raised();
  co_return status_;
}

// Raises a `host-trigger` alert for each finding that is one.
void Session::record_findings(const Findings& findings) {
  constexpr size_t max_listed = 50;
  for (auto [message, files] : findings) {
    files.resize(std::min(files.size(), max_listed));
    for (std::string& file : files) file = recorder().masked(file);
    if (!files.empty()) recorder().alert("host-trigger", message, Fields().list("files", files));
  }
}

}  // namespace keymoat::inline engine
