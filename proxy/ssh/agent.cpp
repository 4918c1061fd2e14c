#include "proxy/ssh/agent.h"

#include "base/encoding.h"
#include "proxy/ssh/known_hosts.h"
#include "proxy/ssh/signer.h"
#include "vault-adapters/ssh_signature.h"

namespace keymoat::inline proxy {
namespace {

constexpr size_t max_agent_request = 64 * kib;

SshKey import_host_key(std::string_view bytes) {
  const std::string type(ssh_wire::Reader(bytes).string());
  ssh_key key = nullptr;
  libssh().pki_import_pubkey_base64(to_base64(bytes).c_str(),
                                    libssh().key_type_from_name(type.c_str()), &key);
  return SshKey(key);
}

class ForwardedAgent {
 public:
  explicit ForwardedAgent(SshAccess& command) : command_(command) {}

  Async<std::string> answer(std::string request) {
    if (request.starts_with(agent_wire::extension)) {
      binding_ = agent_wire::SessionBinding::parse(request);
      co_return std::string(1, binding_ ? agent_wire::success : agent_wire::failure);
    }
    answer_.assign(1, agent_wire::failure);
    const SshOutcome refusal = co_await consider(request);
    if (refusal) record_ssh_refusal(command_.recorder(), request_for(""), *refusal);
    co_return answer_;
  }

 private:
  SshRequest request_for(std::string login) const {
    return {command_.request().server, command_.request().user, SshRequest::Kind::agent,
            std::move(login)};
  }

  // Sets the answer, or gives a refusal that is not yet on record.
  Async<SshOutcome> consider(std::string_view request) {
    if (SshOutcome refusal = command_.admission().decide()) co_return refusal;
    if (request.size() == 1 && request[0] == agent_wire::request_identities) {
      Async<OrRefusal<std::string>> listing = list_ssh_keys(command_.key());
      SshOutcome refusal = co_await take_answer(std::move(listing));
      co_return refusal;
    }
    const auto login = agent_wire::LoginToSign::parse(request);
    if (!login) {
      co_return Refusal{Reason::command_denied,
                        "a forwarded agent only lists its keys and signs SSH logins"};
    }
    const OrRefusal<std::string> listed = co_await find_listed(*login);
    if (!listed) co_return listed.error();
    SshAccess access(command_.gateway(), request_for(*listed));
    co_await access.carry_out(sign(access, *login));
    co_return std::nullopt;
  }

  // A login's signature is good for one session. A server signs the ids of its own sessions only,
  // so the binding proves where the login can be used.
  Async<OrRefusal<std::string>> find_listed(const agent_wire::LoginToSign& login) {
    if (!binding_ || binding_->session != login.session ||
        login.host_key.value_or(binding_->host_key) != binding_->host_key) {
      co_return Refusal{Reason::command_denied,
                        "the forwarded agent was not shown which server a login is for",
                        "use OpenSSH 8.9 or later on " + command_.request().server.host.text()};
    }
    const SshKey host_key = import_host_key(binding_->host_key);
    const SshRule rule = command_.rule();
    for (const SshRequest& listed : rule.agent_logins()) {
      if (!host_key || listed.user != login.user) continue;
      const std::string known_as = KnownHostKeys::name_of(listed.server);
      const auto known = co_await KnownHostKeys::read(rule.known_hosts, known_as);
      if (known && known->trusts(host_key.get()) &&
          ssh_signature_holds(binding_->host_key, binding_->signature, binding_->session))
        co_return listed.login();
    }
    const std::string hash = to_base64(sha256(binding_->host_key));
    co_return Refusal{Reason::command_denied,
                      "the forwarded agent may not log in as " + quote(login.user.substr(0, 64)) +
                          " at the server with the key SHA256:" + hash.substr(0, hash.find('=')),
                      "add agent:USER@HOST to the ssh rule's `commands`, and that key to " +
                          rule.known_hosts.at(0)};
  }

  Async<SshOutcome> sign(SshAccess& access, const agent_wire::LoginToSign& login) {
    SshOutcome refusal = co_await access.record();
    if (refusal) co_return refusal;
    Async<OrRefusal<std::string>> signing = sign_ssh_login(access.key(), login);
    refusal = co_await take_answer(std::move(signing));
    if (!refusal) access.admission().response()->outcome = "complete";
    co_return refusal;
  }

  Async<SshOutcome> take_answer(Async<OrRefusal<std::string>> asking) {
    const auto answer = co_await with_timeout(max_ssh_login_time, std::move(asking));
    if (!answer) co_return Refusal{Reason::credential_unavailable, "the SSH key took too long"};
    if (!*answer) co_return answer->error();
    answer_ = **answer;
    co_return std::nullopt;
  }

  SshAccess& command_;
  std::optional<agent_wire::SessionBinding> binding_;  // the latest, which is not yet verified
  std::string answer_;
};

}  // namespace

Async<> serve_ssh_agent(SshAccess& command, SshChannel& channel) {
  ForwardedAgent agent(command);
  Buffer input;
  for (bool is_open = true; is_open;) {
    if (input.size() >= 4 && ssh_wire::Reader(input.view()).number() > max_agent_request) co_return;
    ssh_wire::Reader frame(input.view());
    const std::string request(frame.string());
    if (frame.has_failed()) {
      is_open = co_await channel.read(input);
      continue;
    }
    input.consume(4 + request.size());
    const std::string answer = co_await agent.answer(request);
    const std::string framed = ssh_wire::string(answer);
    is_open = co_await channel.write(framed);
    co_await Sleep(Duration(0));  // so that a flood of requests cannot keep the thread
  }
}

}  // namespace keymoat::inline proxy
