#include "control/serve/service.h"

namespace keymoat {

Fields edition_fields(const Edition& edition) {
  std::vector<std::shared_ptr<const Credential>> credentials;
  for (const auto& entry : edition.supplies)
    credentials.push_back(edition.policy->credentials.at(entry.first));
  return policy_fields(*edition.policy, credentials);
}

EditionRef Service::reload() {
  const std::lock_guard lock(reloading_);
  EditionRef edition;
  try {
    edition = site.reload();
  } catch (const Failure& failure) {
    site.policy_is_current = false;
    site.alert("reload-failed", std::string(failure.what()) + "\nthe old policy stays in force");
    throw;
  }
  site.policy_is_current = true;
  lanes.tell([](Reception& reception) { reception.adopt(); });
  tenants.adopt(*edition->policy);
  fleet.adopt(edition);
  (void)site.trail.milestone("reload", edition_fields(*edition));
  say("reloaded " + edition->policy->file);
  return edition;
}

void Service::revoke(const std::string& id) {
  site.revoke(id, "the control API");
  lanes.tell([](Reception& reception) { reception.sweep(); });
}

}  // namespace keymoat
