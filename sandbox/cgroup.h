// The control groups that cap a sandbox's memory, CPU and processes, on cgroup v2 or v1. They are
// made beneath keymoat's own group, and only when one of those caps is asked for.
#pragma once

#include <map>

#include "policy/policy.h"

namespace keymoat {

class Cgroups {
 public:
  struct Reading {
    uint64_t memory = 0;  // without the cache that the kernel can drop
    uint64_t processes = 0;
    uint64_t oom_kills = 0;
    uint64_t refused_forks = 0;
    uint64_t throttled_periods = 0;
  };

  // Throws, with the remedy, if a cap cannot be enforced. `launcher` is our one sandbox's, or 0. A
  // `suffix` tells one of many sandboxes' groups from the others, and then `make_room_for` must
  // come first.
  Cgroups(const Limits& limits, pid_t launcher, std::string suffix = "");
  Cgroups(const Cgroups&) = delete;
  ~Cgroups() { remove(folders()); }

  // Before any sandbox is started. Failures come to light with the first one that has these caps.
  static void make_room_for(const Limits& limits);
  static void give_room_back();

  // For the command to join.
  Strings folders() const;
  Reading read() const;

  // The launcher calls this too, so that nothing stays behind when keymoat is killed.
  static void remove(const Strings& folders);

 private:
  struct Group {
    std::string folder;
    bool is_v2 = false;
  };

  void enforce(const Limits& limits, pid_t launcher);
  const Group& make(const std::string& controller, const std::string& cap, pid_t launcher);

  std::string suffix_;
  std::map<std::string, Group> groups_;  // by controller
};

}  // namespace keymoat
