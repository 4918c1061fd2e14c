// Reads a task's `packages`, and a preset's `provider_tools`.
#pragma once

#include "policy/policy.h"
#include "policy/value.h"

namespace keymoat {

std::vector<PackageGate> read_package_gates(const Value& section);
ProviderGuard read_provider_guard(const Value& section);

}  // namespace keymoat
