// PID 1 of a sandbox: builds it, then supervises its commands.
#pragma once

#include "sandbox/root.h"
#include "sandbox/spec_json.h"

namespace keymoat {

[[noreturn]] void run_init(Channel& channel, const SandboxSpec& spec, const Users& users,
                           HostTrees trees, std::vector<Fd> cgroups);

}  // namespace keymoat
