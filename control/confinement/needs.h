// What `run` and `serve` still need once they are confined.
#pragma once

#include "control/blueprint.h"
#include "control/confinement/confinement.h"
#include "control/serve/site.h"

namespace keymoat {

// Once its sandbox has been ordered. `cgroups` are that sandbox's.
void confine_run(Confinement& confinement, const Grant& grant, const SandboxRequest& request,
                 const Blueprint& blueprint, const Strings& cgroups);

void confine_server(Confinement& confinement, Site& site);

}  // namespace keymoat
