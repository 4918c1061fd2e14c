// Headers and parameters that make some servers act on another method, path or host than the one
// in the request line, which is the one that rules look at.
#pragma once

#include "base/text.h"
#include "model/refusal.h"
#include "net/http/http.h"

namespace keymoat::inline proxy {

void remove_target_overrides(Request& request);

// The request's method and, if it names one, the method that overrides it. Rules must allow both.
OrRefusal<Strings> methods_meant(const Request& request);

// Whichever of `methods` a server takes it to have. A WebSocket may do anything.
bool only_reads_or_deletes(const Request& request, const Strings& methods);

}  // namespace keymoat::inline proxy
