#include "control/recorded_run.h"

#include "audit/diagnostics.h"
#include "control/foreground.h"

#include "control/confinement/needs.h"
#include "sandbox/triggers.h"

namespace keymoat {
namespace {

void summarize(const std::vector<DenialTally>& denials, const std::string& log) {
  constexpr size_t most_shown = 5;
  if (denials.empty()) return;
  for (size_t i = 0; i < std::min(denials.size(), most_shown); ++i) {
    const auto& [example, refusal, count] = denials[i];
    const std::string more = count > 1 ? " and " + std::to_string(count - 1) + " more" : "";
    say("refused " + example + more + " (" + std::string(reason_code(refusal.reason)) + ")");
    say("  " + refusal.message + (refusal.remedy.empty() ? "" : "; " + refusal.remedy));
  }
  const size_t rest = denials.size() - std::min(denials.size(), most_shown);
  say((rest ? std::to_string(rest) + " other kinds of refusal are in " : "the audit log is ") +
      log);
}

}  // namespace

int run_on_record(std::unique_ptr<Sandbox> sandbox, const SandboxRequest& request,
                  const Strings& added_rules, const std::shared_ptr<Grant>& grant,
                  Confinement& confinement) {
  Authority authority;
  const Blueprint blueprint = draw_blueprint(*grant, authority, request);
  Judges judges;
  open_judge_for(grant->task(), grant->policy(), request.fetching, judges);
  const auto proxy = std::make_shared<Proxy>(authority, grant->policy().upstream,
                                             fetch_proxy_login(request.fetching), judges);
  Trail& trail = grant->trail();
  must(trail.milestone("start",
                       start_fields(*grant, blueprint.command).list("added_rules", added_rules)));
  const timespec start = file_time_now();
  try {
    const Confine confine = [&](const Strings& cgroups) {
      confine_run(confinement, *grant, request, blueprint, cgroups);
    };
    const Ending ending = run_in_foreground(std::move(sandbox), blueprint,
                                            std::make_shared<Footing>(proxy, grant), confine);
    report_triggers(blueprint.writable_folders, start, trail);
    record_exit(trail, ending);
    for (const auto& [kind, message] : trail.alerts()) {
      if (message != ending.cause) say("alert (" + kind + "): " + message);
    }
    summarize(trail.denials(), request.audit_file);
    if (!ending.cause.empty()) say(ending.cause);
    return ending.status;
  } catch (const Failure& failure) {
    record_exit(trail, {run_failed, failure.what()});
    throw;
  }
}

}  // namespace keymoat
