#include "sandbox/cgroup.h"

#include <sys/stat.h>
#include <unistd.h>
#include <mutex>

#include "base/fd.h"
#include "base/folders.h"
#include "sandbox/cgroup_parent.h"

namespace keymoat {
namespace {

std::mutex preparing;  // the parent group is the whole process's

constexpr uint64_t cpu_period_microseconds = 100'000;

// The number that a file holds, or the one after `key` on one of its lines.
uint64_t number_in(const std::string& file, const std::string& key = "") {
  const auto text = read_file(file);
  if (!text) return 0;
  for (const std::string_view line : split(*text, '\n')) {
    if (key.empty()) return parse_number(line).value_or(0);
    if (line.starts_with(key + " ")) return parse_number(line.substr(key.size() + 1)).value_or(0);
  }
  return 0;
}

void set(const std::string& file, const std::string& value) { must(write_existing(file, value)); }

bool machine_has_swap() {
  const auto swaps = read_file("/proc/swaps");
  return swaps && split(trim(*swaps), '\n').size() > 1;
}

void cap_memory(const std::string& folder, bool is_v2, uint64_t bytes) {
  set(folder + (is_v2 ? "/memory.max" : "/memory.limit_in_bytes"), std::to_string(bytes));
  const std::string swap = folder + (is_v2 ? "/memory.swap.max" : "/memory.memsw.limit_in_bytes");
  if (path_exists(swap)) return set(swap, is_v2 ? "0" : std::to_string(bytes));
  if (machine_has_swap())
    throw Failure("limits.memory would not cover swap; boot with swapaccount=1");
}

void cap_cpus(const std::string& folder, bool is_v2, double cpus) {
  const std::string period = std::to_string(cpu_period_microseconds);
  const std::string quota = std::to_string(static_cast<uint64_t>(cpus * cpu_period_microseconds));
  if (is_v2) return set(folder + "/cpu.max", quota + " " + period);
  set(folder + "/cpu.cfs_period_us", period);
  set(folder + "/cpu.cfs_quota_us", quota);
}

}  // namespace

void Cgroups::make_room_for(const Limits& limits) {
  const std::lock_guard lock(preparing);
  if (limits.memory) (void)prepare_cgroup_parent("memory", 0);
  if (limits.cpus) (void)prepare_cgroup_parent("cpu", 0);
  if (limits.processes) (void)prepare_cgroup_parent("pids", 0);
}

void Cgroups::give_room_back() {
  const Result<CgroupParent> parent = own_group("pids");
  if (parent) restore_cgroup_parent(parent->folder + "/" + own_cgroup_name());
}

Cgroups::Cgroups(const Limits& limits, pid_t launcher, std::string suffix)
    : suffix_(std::move(suffix)) {
  const std::lock_guard lock(preparing);
  try {
    enforce(limits, launcher);
  } catch (const Failure&) {
    remove(folders());
    throw;
  }
}

void Cgroups::enforce(const Limits& limits, pid_t launcher) {
  if (limits.memory) {
    const Group& group = make("memory", "memory", launcher);
    cap_memory(group.folder, group.is_v2, *limits.memory);
  }
  if (limits.cpus) {
    const Group& group = make("cpu", "cpus", launcher);
    cap_cpus(group.folder, group.is_v2, *limits.cpus);
  }
  if (limits.processes) {
    set(make("pids", "processes", launcher).folder + "/pids.max",
        std::to_string(*limits.processes));
  }
}

const Cgroups::Group& Cgroups::make(const std::string& controller, const std::string& cap,
                                    pid_t launcher) {
  const auto cannot = [&](const std::string& why) {
    return Failure("limits." + cap + " cannot be enforced: " + why + "; run keymoat in a cgroup " +
                   "that is delegated to you, as `systemd-run --user --scope -p Delegate=yes " +
                   "keymoat ...` does, or remove the limit");
  };
  const Result<CgroupParent> parent = prepare_cgroup_parent(controller, launcher);
  if (!parent) throw cannot(parent.error().message);
  const std::string folder = parent->folder + "/" + own_cgroup_name() + suffix_;
  if (!listed(folders(), folder)) {
    remove_abandoned_cgroups(parent->folder);
    if (::mkdir(folder.c_str(), 0755) != 0) throw cannot(with_errno("cannot create " + folder));
  }
  return groups_[controller] = {folder, parent->is_v2};
}

Strings Cgroups::folders() const {
  Strings all;
  for (const auto& entry : groups_) {
    if (!listed(all, entry.second.folder)) all.push_back(entry.second.folder);
  }
  return all;
}

Cgroups::Reading Cgroups::read() const {
  Reading reading;
  for (const auto& [controller, group] : groups_) {
    const std::string files = group.folder + "/" + controller + ".";
    if (controller == "pids") {
      reading.processes = number_in(files + "current");
      reading.refused_forks = number_in(files + "events", "max");
    } else if (controller == "cpu") {
      reading.throttled_periods = number_in(files + "stat", "nr_throttled");
    } else {
      reading.memory = number_in(files + "stat", group.is_v2 ? "anon" : "rss") +
                       number_in(files + "stat", "shmem");
      reading.oom_kills = number_in(files + (group.is_v2 ? "events" : "oom_control"), "oom_kill");
    }
  }
  return reading;
}

void Cgroups::remove(const Strings& folders) {
  for (const std::string& folder : folders) {
    // Processes that have just died leave their group a moment later.
    for (int tries = 0; ::rmdir(folder.c_str()) != 0 && errno == EBUSY && tries < 500; ++tries)
      ::usleep(2000);
    restore_cgroup_parent(folder);
  }
}

}  // namespace keymoat
