// The parts of a server, and the operations that concern them all.
#pragma once

#include "control/serve/fleet.h"

namespace keymoat {

class Service {
 public:
  explicit Service(Site& shared) : site(shared) {}

  // Throws if the new policy cannot be had; the old one then stays.
  EditionRef reload();
  void revoke(const std::string& id);

  std::atomic<size_t> open_calls = 0;  // in sandboxes
  Gauge calls{open_calls};
  Site& site;
  Tenants tenants{site};
  Lanes lanes{site, tenants};
  Fleet fleet{site, lanes};
  std::optional<Endpoint> advertised;  // set before any call is served

 private:
  std::mutex reloading_;
};

// The policy and its keys, for the records of a start or a reload.
Fields edition_fields(const Edition& edition);

}  // namespace keymoat
