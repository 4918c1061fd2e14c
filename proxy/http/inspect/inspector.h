// What looks into a request that the rules allow: the gates, the judge and a person. An inspector
// can refuse the request or answer it, but can neither change it nor reach a key of the grant.
#pragma once

#include "proxy/http/held_request.h"
#include "proxy/http/inspect/ask_queue.h"
#include "proxy/http/inspect/checked_messages.h"
#include "proxy/http/inspect/judge/judge.h"
#include "proxy/http/inspect/packages.h"

namespace keymoat::inline proxy {

class Approvals;
class ConcurrencyLimit;

// All that an inspector gets. Never add a `Grant`, `KeyRing`, `Key`, `KeyUse` or `Account`: each
// leads to real keys or tokens.
struct Inspection {
  HeldRequest& held;
  const Strings& methods;      // that servers may take the request to have
  const Strings& credentials;  // the names of those whose fakes it carries
  const Task& task;
  const std::string& policy_hash;
  const InspectionPlan& plan;

  GrantRecorder& recorder;
  uint64_t& request_id;  // 0 until a record needs it
  std::atomic<size_t>& kept_body_bytes;
  KnownDates& release_dates;
  const Judges& judges;
  std::map<std::string, JudgeLine>& judge_lines;
  AskQueue& asks;
  Approvals& approvals;
  ConcurrencyLimit& questions;

  // Makes another request for the agent. It passes the rules and the inspectors after this one.
  std::function<Async<>(Request&, ClientStream&)> fetch = {};
  // For an inspector to call with the body, if it has parsed it and found no fault.
  JsonReader read_json = {};
  // If an inspector sets this, each message of a WebSocket must pass it.
  CheckedMessages::Check check_message = {};
};

struct Inspector {
  bool (*applies)(const InspectionPlan& plan);
  Async<std::optional<Refusal>> (*inspect)(Inspection& inspection);
};

// In the order in which they run.
std::span<const Inspector> all_inspectors();

constexpr size_t max_inspected_body = 64 * mib;

}  // namespace keymoat::inline proxy
