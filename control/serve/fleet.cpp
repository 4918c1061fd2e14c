#include "control/serve/fleet.h"

#include <csignal>

namespace keymoat {
namespace {

constexpr Duration round_interval(100);
constexpr Duration pause_after_failure = std::chrono::seconds(30);

void make_room_for_caps(const Policy& policy) {
  for (const auto& entry : policy.tasks) Cgroups::make_room_for(entry.second.sandbox.limits);
}

}  // namespace

Fleet::Fleet(Site& site, Lanes& lanes) : site_(site), lanes_(lanes) {
  if (site.options.no_sandboxes) return;
  ChangeStore::discard_empty_ones();
  make_room_for_caps(*site.edition()->policy);
  const auto forever = [this](void (Fleet::*step)()) {
    return [this, step] {
      try {
        (this->*step)();
      } catch (const std::exception& failure) {
        site_.alert("sandbox-failed", failure.what());
      }
      return true;
    };
  };
  keeper_.emplace(-1, round_interval, forever(&Fleet::look_after));
  warmer_.emplace(-1, round_interval, forever(&Fleet::warm_up));
}

SandboxRef Fleet::take_warm(const std::string& task) {
  const std::lock_guard lock(mutex_);
  const auto found = warm_.lower_bound(task);
  if (found == warm_.end() || found->first != task) return nullptr;
  return std::move(warm_.extract(found).mapped());
}

bool Fleet::reserve_room() {
  const std::lock_guard lock(mutex_);
  if (ended_ || in_use_.size() + warm_.size() + being_built_ >= most_sandboxes) return false;
  ++being_built_;
  return true;
}

SandboxRef Fleet::build(const SandboxOrder& order) {
  if (!reserve_room()) return nullptr;
  const std::shared_ptr<void> reservation(nullptr, [this](void*) {
    const std::lock_guard lock(mutex_);
    --being_built_;
  });
  return std::make_shared<HostedSandbox>(site_, lanes_.next(), order);
}

SandboxRef Fleet::create(const SandboxOrder& order) {
  const std::shared_lock building(building_);
  SandboxRef sandbox = order.suits_a_warm_one() ? take_warm(order.task) : nullptr;
  if (!sandbox) sandbox = build(order);
  if (!sandbox) return nullptr;
  sandbox->hand_over(order);
  const std::lock_guard lock(mutex_);
  return in_use_[sandbox->id()] = sandbox;
}

SandboxRef Fleet::find(const std::string& id) const {
  const std::lock_guard lock(mutex_);
  return in_use_.contains(id) ? in_use_.at(id) : nullptr;
}

void Fleet::remove(const SandboxRef& sandbox) {
  sandbox->end({run_killed, "the sandbox was removed"});
  const std::lock_guard lock(mutex_);
  in_use_.erase(sandbox->id());
  std::erase_if(warm_, [&](const auto& entry) { return entry.second == sandbox; });
}

std::vector<SandboxRef> Fleet::in_use() const {
  const std::lock_guard lock(mutex_);
  std::vector<SandboxRef> all;
  for (const auto& entry : in_use_) all.push_back(entry.second);
  return all;
}

size_t Fleet::warm_count() const {
  const std::lock_guard lock(mutex_);
  return warm_.size();
}

void Fleet::adopt(const EditionRef& edition) {
  if (site_.options.no_sandboxes) return;
  // Those in use first, so that a slow build cannot delay a narrower policy.
  for (const SandboxRef& sandbox : in_use()) sandbox->adopt(edition);
  std::multimap<std::string, SandboxRef> outdated;
  const std::lock_guard building(building_);
  make_room_for_caps(*edition->policy);
  for (const SandboxRef& sandbox : in_use()) {
    sandbox->adopt(edition);
    if (!sandbox->look_after()) remove(sandbox);
  }
  const std::lock_guard lock(mutex_);
  outdated.swap(warm_);
  warm_again_at_.clear();
}

void Fleet::look_after() {
  std::vector<SandboxRef> all = in_use();
  std::unique_lock lock(mutex_);
  for (const auto& entry : warm_) all.push_back(entry.second);
  lock.unlock();
  for (const SandboxRef& sandbox : all) {
    if (!sandbox->look_after()) remove(sandbox);
  }
}

void Fleet::warm_up() {
  if (site_.draining) return;
  const EditionRef edition = site_.edition();
  for (const auto& [name, task] : edition->policy->tasks) {
    for (size_t tries = 0; tries < std::min<size_t>(task.sandbox.warm, 8); ++tries) {
      const std::shared_lock building(building_);
      std::unique_lock lock(mutex_);
      if (warm_.count(name) >= task.sandbox.warm || edition != site_.edition() ||
          Clock::now() < warm_again_at_[name])
        break;
      warm_again_at_[name] = Clock::now() + pause_after_failure;
      lock.unlock();
      SandboxRef sandbox = build({name});
      lock.lock();
      warm_again_at_.erase(name);
      if (sandbox) warm_.emplace(name, std::move(sandbox));
    }
  }
}

void Fleet::end_all() {
  warmer_.reset();
  keeper_.reset();
  const std::lock_guard building(building_);
  for (const SandboxRef& sandbox : in_use()) sandbox->end({run_killed, "the server stopped"});
  const std::lock_guard lock(mutex_);
  ended_ = true;
  in_use_.clear();
  warm_.clear();
}

}  // namespace keymoat
