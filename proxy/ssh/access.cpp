#include "proxy/ssh/access.h"

namespace keymoat::inline proxy {
namespace {

// Of one holder. Each may have some megabytes in its buffers.
constexpr size_t max_ssh_channels = 64;

// The log has the command where it has a request's path.
Url url_for_record(const GrantRecorder& recorder, const SshRequest& request) {
  const std::vector<std::string_view> words = split(request.text, ' ');
  const std::string text = join(recorder.redacted({words.begin(), words.end()}), " ");
  return {false, request.server, text.empty() ? "" : "/" + replace_all(text, "?", "%3F")};
}

}  // namespace

SshAccess::SshAccess(Gateway& gateway, SshRequest request,
                     std::function<SshOutcome(const Task&)> check_also)
    : gateway_(gateway),
      request_(std::move(request)),
      check_also_(std::move(check_also)),
      url_(url_for_record(recorder(), request_)),
      admission_(gateway.current_grant(),
                 {{request_.method(), url_, "ssh", recorder().reserve_id()},
                  std::bind_front(&SshAccess::decide, this),
                  std::bind_front(&SshAccess::dial, this)}) {}

Async<SshOutcome> SshAccess::carry_out(Async<SshOutcome> work) {
  const ConcurrencyLimit::Slot slot(gateway_.account().requests);
  SshOutcome refusal = co_await gateway_.admit_request();
  if (!refusal && slot.is_beyond(gateway_.grant().task().quota.requests)) {
    refusal = Refusal{Reason::limit_exceeded, "too many requests are under way",
                      "raise the task's quota.requests"};
  }
  if (!refusal) refusal = co_await admission_.unless_withdrawn(std::move(work));
  if (refusal) admission_.refuse(*refusal);
  co_return refusal;
}

Async<SshOutcome> SshAccess::log_in_and(Async<SshOutcome> start) {
  origin_.emplace();
  SshOutcome refusal = co_await admission_.open();
  if (refusal) co_return refusal;
  Async<SshOutcome> starting = log_in_before(std::move(start));
  const auto started = co_await with_timeout(max_ssh_login_time, std::move(starting));
  if (!started) co_return too_slow("the login at ");
  co_return *started;
}

Async<SshOutcome> SshAccess::log_in_before(Async<SshOutcome> start) {
  const Key own = key();
  SshOutcome refusal = co_await origin_->log_in(own);
  if (refusal) co_return refusal;
  if (!admission_.sent(request_.text.size())) co_return recorder().sent_too_much();
  refusal = co_await start;
  co_return refusal;
}

Refusal SshAccess::refused_by_server() {
  return {Reason::upstream_unreachable, request_.server.text() + " refused: " + session().error()};
}

Key SshAccess::key() const {
  const auto& keys = gateway_.grant().keys();
  const auto key = std::ranges::find(keys, rule_.credential,
                                     [](const Key& each) { return each.credential->name; });
  if (key == keys.end()) throw Failure("the grant has lost the key " + quote(rule_.credential));
  return *key;
}

OrRefusal<std::string> SshAccess::decide(const Grant& grant) {
  const OrRefusal<const TcpRule*> rule = decide_ssh(grant.task(), request_);
  if (!rule) return rule.error();
  const SshRule& ssh = *(*rule)->ssh;
  if (!rule_.user.empty() &&
      (ssh.credential != rule_.credential || ssh.known_hosts != rule_.known_hosts ||
       ssh.host_key_alias != rule_.host_key_alias))
    return Refusal{Reason::command_denied, "the rule's key or known_hosts has changed"};
  rule_ = ssh;
  admission_.attempt().presented = {ssh.credential};
  if (SshOutcome refusal = check_also_ ? check_also_(grant.task()) : std::nullopt)
    return std::move(*refusal);
  return (*rule)->place;
}

Async<OrRefusal<std::string>> SshAccess::dial(GrantContext& context) {
  if (!origin_) co_return std::string();
  const Duration limit = context.grant->policy().upstream.connect_timeout;
  Async<OrRefusal<std::string>> connecting =
      origin_->connect(context.proxy->dialer, request_.server, rule_);
  auto address = co_await with_timeout(limit + max_ssh_closing_time, std::move(connecting));
  if (!address) co_return too_slow("the SSH handshake with ");
  co_return std::move(*address);
}

Refusal SshAccess::too_slow(const std::string& what) const {
  return {Reason::upstream_timeout, what + request_.server.text() + " took too long"};
}

SshOutcome check_ssh_channels(const Account& account) {
  if (account.ssh_channels.count() < max_ssh_channels && !account.has_too_many_descriptors())
    return std::nullopt;
  return Refusal{Reason::limit_exceeded, "too many SSH channels are open"};
}

void record_ssh_refusal(GrantRecorder& recorder, const SshRequest& request,
                        const Refusal& refusal) {
  const Url url = url_for_record(recorder, request);
  recorder.denied({request.method(), url, "ssh"}, refusal);
}

}  // namespace keymoat::inline proxy
