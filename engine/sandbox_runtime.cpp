#include "engine/sandbox_runtime.h"

#include <csignal>
#include <shared_mutex>

#include "base/diagnostics.h"
#include "base/folders.h"
#include "engine/plan/key_prints.h"
#include "engine/plan/scopes.h"
#include "sandbox/changes/change_store.h"
#include "sandbox/monitor/monitor.h"
#include "sandbox/spec/backend.h"

namespace keymoat::inline engine {
namespace {

class LocalRuntime final : public SandboxRuntime {
 public:
  LocalRuntime(std::unique_ptr<Sandbox> sandbox, std::string run, bool is_served)
      : run_(std::move(run)), is_served_(is_served), sandbox_(std::move(sandbox)) {}
  ~LocalRuntime() override { release(); }

  void request_survey(SandboxRequest& request, const Policy& policy) {
    if (request.settings.workspace == WorkspaceMode::overlay && !request.workspace.empty()) {
      const bool goes_on =
          request.volume && path_exists(ChangeStore::all_stores() + "/" + run_ + "/workspace");
      overlay_ = goes_on ? ChangeStore::open(run_) : ChangeStore::create(run_, request.workspace);
      request.overlay_layers = overlay_->layers();
    }
    has_volume_ = request.volume.has_value();
    if (is_served_) request.settings.caches = false;  // its sandboxes are other people's
    sandbox_->request_survey(survey_request(request, policy, run_, is_served_));
  }

  void describe_keys(const Grant& grant) override {
    sandbox_->send_key_prints(key_prints(grant.keys(), grant.policy()));
  }

  SandboxPlan plan(const SandboxRequest& request, const Grant& grant, const Authority& authority,
                   Findings& findings) override {
    const Survey survey = sandbox_->take_survey();
    const auto report = [&](const Findings& more) {
      for (const Finding& finding : more) say(findings.emplace_back(finding).message);
    };
    report(survey.findings);
    return plan_sandbox(grant, authority, request, survey, [&](const SharedPlaces& places) {
      WaysOut found = sandbox_->find_ways_out(places);
      report(found.findings);
      return std::move(found.paths);
    });
  }

  Strings start_building(const SandboxRequest& request, SandboxSpec spec) override {
    if (is_served_) spec.time_limit_ms = 0;  // its life starts when it is handed over
    const std::vector<pid_t> helpers = is_served_ ? std::vector<pid_t>() : sandbox_->helpers();
    sandbox_->start_building(spec, request.lease ? duplicate(request.lease->get()) : Fd());
    cgroups_.emplace(request.settings, helpers, is_served_ ? "-" + run_ : "");
    if (is_served_ && !backend_for(spec).has_guest) cgroups_->add_freezer();
    sandbox_->use_cgroups(cgroups_->folders());
    return cgroups_->folders();
  }

  std::optional<std::vector<Fd>> finish_building(const SandboxPlan& plan,
                                                 const Grant& grant) override {
    Sandbox::Built built = sandbox_->finish_building(plan.watch);
    monitored_.monitor = grant.task().monitor;
    monitored_.sandbox = grant.task().sandbox;
    std::optional<uint64_t>& disk = monitored_.sandbox.limits.disk;
    if (has_volume_ && !disk) disk = Limits::default_scratch;
    monitor_.emplace(std::move(built.probes), *cgroups_, plan.watched, monitored_,
                     grant.recorder());
    if (!sandbox_->wait_until_ready()) return std::nullopt;
    return std::move(built.sockets);
  }

  std::unique_ptr<Process> start(const Command& command, StandardFds fds,
                                 const std::function<void(Fd)>& connect) override {
    const std::shared_lock in_use(release_mutex_);
    if (!sandbox_) throw Conflict("the sandbox " + run_ + " has ended");
    return sandbox_->start(command, std::move(fds), connect);
  }

  void signal_everything(int signal) override {
    const std::shared_lock in_use(release_mutex_, std::try_to_lock);
    if (!in_use || !sandbox_) return;
    const bool is_pause = signal == SIGSTOP || signal == SIGCONT;
    if (!is_pause || !cgroups_->freeze(signal == SIGSTOP)) sandbox_->signal_everything(signal);
  }
  bool freeze() override {
    const std::shared_lock in_use(release_mutex_);
    if (!sandbox_ || !cgroups_->freeze(true)) return false;
    cgroups_->wait_until_frozen();
    return true;
  }
  void connect_inside(uint16_t port) override { sandbox_->connect_inside(port); }
  int event_fd() const override { return sandbox_->event_fd(); }
  SandboxEvent next_event() override { return sandbox_->next_event(); }
  void apply_policy(const MonitorSettings& settings) override { monitor_->apply_policy(settings); }

  Outcome end() override {
    Outcome outcome;
    if (monitor_) {
      outcome.killed_for = monitor_->killed_for();
      sandbox_->signal_everything(SIGKILL);
      monitor_.reset();
    }
    outcome.report = sandbox_->end();
    // A run leaves this to the destructor, so that its launcher and its broker exit side by side.
    if (is_served_) outcome.kept_changes = release();
    return outcome;
  }

 private:
  // Returns whether an overlay's store is kept, which it is only if something was written.
  bool release() try {
    const std::lock_guard unused(release_mutex_);
    monitor_.reset();
    sandbox_.reset();
    cgroups_.reset();
    std::optional<ChangeStore> store = std::exchange(overlay_, std::nullopt);
    if (!store) return false;
    if (store->is_empty()) {
      store->discard();
      return false;
    }
    say("the workspace is untouched; see `keymoat changes diff " + run_ +
        "`, then apply or discard");
    return true;
  } catch (const Failure& failure) {
    warn(failure.what());
    return true;
  }

  const std::string run_;
  const bool is_served_;
  bool has_volume_ = false;
  std::shared_mutex release_mutex_;
  std::optional<ChangeStore> overlay_;
  std::optional<Cgroups> cgroups_;
  std::unique_ptr<Sandbox> sandbox_;
  Task monitored_;  // what the monitor needs of the task, so that the policy can go
  std::optional<Monitor> monitor_;
};

}  // namespace

std::shared_ptr<SandboxRuntime> make_runtime(std::unique_ptr<Sandbox> sandbox,
                                             SandboxRequest& request, const Policy& policy,
                                             const std::string& run, bool is_served) {
  const auto runtime = std::make_shared<LocalRuntime>(std::move(sandbox), run, is_served);
  runtime->request_survey(request, policy);
  return runtime;
}

}  // namespace keymoat::inline engine
