// Finds requests that would have a model's provider fetch a URL or call a remote MCP server, and
// those that use an endpoint or a tool which is not known to do neither.
#pragma once

#include "policy/policy.h"
#include "proxy/http/held_request.h"

namespace keymoat::inline proxy {

// It keeps no reference to the task, so a copy may outlive the policy, on any thread.
class ProviderCheck {
 public:
  // `guard` is one of the task's.
  ProviderCheck(const Task& task, const ProviderGuard& guard);

  // `methods` are those that servers may take the request to have.
  std::optional<Refusal> check_head(const Task& task, const Request& request,
                                    const Strings& methods) const;
  bool is_upload(const Request& request) const;
  // `then` gets JSON that has passed.
  std::optional<Refusal> check_body(const Headers& headers, std::string_view body,
                                    const JsonReader& then = {}) const;
  std::optional<Refusal> check_json(std::string_view text, const JsonReader& then = {}) const;
  Refusal unreadable(const std::string& why) const;

 private:
  class Walk;

  bool knows_endpoint(const Task& task, const Request& request) const;
  std::optional<Refusal> check_form(const Headers& headers, std::string_view form) const;
  std::optional<Refusal> refuse(const ProviderGuard::Sign& sign, const std::string& what) const;

  std::shared_ptr<const ProviderGuard> guard_;
  Strings opted_in_;
};

}  // namespace keymoat::inline proxy
