// The way of one request, whatever its HTTP version: the leak check, the rules, the check of its
// fakes, each `Inspector`, and then the `Forwarder`.
#pragma once

#include "proxy/current_grant.h"

namespace keymoat::inline proxy {

// Serves the request, or refuses it. A request that was already found faulty comes with `fault`.
Async<> serve_exchange(CurrentGrant& current_grant, ClientStream& client, Request& request,
                       std::optional<Refusal> fault);

}  // namespace keymoat::inline proxy
