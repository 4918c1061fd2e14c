// Turns a grant into the description of its sandbox: files, sockets and environment.
#pragma once

#include <functional>
#include <map>

#include "ca/authority.h"
#include "proxy/grant.h"
#include "proxy/listeners.h"
#include "sandbox/plan/layout.h"
#include "sandbox/workspace/messages.h"

namespace keymoat::inline engine {

// Files of the host's that this process depends on, beyond those that the policy names.
struct OwnFiles {
  Strings secret;
  Strings replaced;  // secret too, and replaced while sandboxes run
  Strings trusted;
};

// Where a sandbox keeps its home, and a fresh workspace, if not in memory; see
// sandbox/snapshots/layer_store.h.
struct Volume {
  std::string store;
  std::string name;
  Strings layers;  // the lowest first
};

struct SandboxRequest {
  // The real paths of what the sandbox can change on the host.
  Strings writable_folders() const;

  std::string workspace;     // empty: a fresh one
  SandboxSettings settings;  // the task's, with what the flags add
  std::string overlay_layers;
  Strings env;  // NAME=VALUE, or NAME to pass the host's value
  Strings arguments;
  std::string audit_file;
  bool audit_rotates = false;
  FetchSettings fetching;
  OwnFiles own_files;
  std::string folder;  // to start in, if the sandbox has it
  std::optional<Volume> volume;
  std::shared_ptr<const Fd> lease;  // a timer, at which the sandbox ends
};

struct SandboxPlan {
  SandboxSpec spec;
  std::vector<ListenerSpec> listeners;  // one for each of the spec's sockets
  Command command;
  WatchRequest watch;
  WatchedPaths watched;
  std::optional<Layout> layout;
  std::optional<Layout> enclosure;
};

using WayOutFinder = std::function<PathSet(const SharedPlaces&)>;

// Throws rather than let a real key in, by any file, variable or argument.
SandboxPlan plan_sandbox(const Grant& grant, const Authority& authority,
                         const SandboxRequest& request, const Survey& survey,
                         const WayOutFinder& find_ways_out);

}  // namespace keymoat::inline engine
