#include "proxy/ssh/origin.h"

#include <sys/socket.h>

#include "proxy/ssh/known_hosts.h"
#include "proxy/ssh/signer.h"
#include "vault-adapters/ssh_key.h"

namespace keymoat::inline proxy {
namespace {

// Wakes a thread that still waits for the agent.
struct AgentHangUp {
  ~AgentHangUp() { ::shutdown(agent.get(), SHUT_RDWR); }
  const Fd& agent;
};

}  // namespace

Async<OrRefusal<std::string>> SshOrigin::connect(Dialer& dialer, Endpoint server, SshRule rule) {
  name_ = rule.user + "@" + server.text();
  const std::string known_as =
      rule.host_key_alias.empty() ? KnownHostKeys::name_of(server) : lower(rule.host_key_alias);
  const OrRefusal<KnownHostKeys> known = co_await KnownHostKeys::read(rule.known_hosts, known_as);
  if (!known) co_return known.error();
  OrStream stream = co_await dialer.dial(server, Security::none);
  if (!stream) co_return stream.error();
  stream_ = std::move(*stream);
  session_.emplace(*stream_);
  libssh().options_set(session_->get(), SSH_OPTIONS_USER, rule.user.c_str());
  libssh().options_set(session_->get(), SSH_OPTIONS_HOSTKEYS, known->algorithms().c_str());
  const bool is_connected = co_await session_->connect();
  if (!is_connected) {
    co_return Refusal{Reason::upstream_unreachable,
                      "the SSH handshake with " + server.text() + " failed: " + session_->error()};
  }
  ssh_key shown = nullptr;
  libssh().get_server_publickey(session_->get(), &shown);
  if (const SshKey host_key(shown); !host_key || !known->trusts(host_key.get())) {
    co_return Refusal{Reason::upstream_tls,
                      "the host key of " + server.text() + " has changed, or is revoked",
                      "find out why, and then correct " + rule.known_hosts.at(0)};
  }
  co_return stream_->socket().peer;
}

Async<std::optional<Refusal>> SshOrigin::log_in(Key key) {
  const SecretSource& source = key.credential->source;
  Async<OrRefusal<int>> offering =
      source.kind == "ssh-agent" ? offer_agent(source.option("socket")) : offer_key(key.cache);
  const OrRefusal<int> answer = co_await offering;
  if (!answer) co_return answer.error();
  if (*answer == SSH_AUTH_SUCCESS) co_return std::nullopt;
  if (*answer == SSH_AUTH_ERROR) {
    co_return Refusal{Reason::upstream_unreachable,
                      "the login as " + name_ + " failed: " + session_->error()};
  }
  co_return Refusal{Reason::credential_unavailable,
                    name_ + " does not accept the key " + quote(key.credential->name),
                    "check that ssh logs in with " + source.text() + " alone"};
}

Async<OrRefusal<int>> SshOrigin::offer_key(CacheRef cache) {
  for (bool is_first = true;; is_first = false) {
    const CredentialRef value = co_await cache->obtain();
    const SshKey key = value ? import_ssh_key(value->key) : nullptr;
    if (!key) co_return Refusal{Reason::credential_unavailable, "the SSH key cannot be fetched"};
    const auto offer = [&] {
      return libssh().userauth_publickey(session_->get(), nullptr, key.get());
    };
    const int answer = co_await session_->complete(offer, SSH_AUTH_AGAIN);
    if (answer != SSH_AUTH_DENIED || !is_first) co_return answer;
    const bool has_another = co_await cache->replace(value);
    if (!has_another) co_return answer;
  }
}

Async<OrRefusal<int>> SshOrigin::offer_agent(std::string socket) {
  const OrRefusal<Fd> agent = co_await reach_host_agent(std::move(socket));
  if (!agent) co_return agent.error();
  const AgentHangUp hang_up{*agent};
  libssh().set_agent_socket(session_->get(), duplicate(agent->get()).release());
  int (*const offer)(ssh_session) = [](ssh_session session) {
    return libssh().userauth_agent(session, nullptr);
  };
  const int answer = co_await session_->complete_in_pool(offer, SSH_AUTH_AGAIN);
  co_return answer;
}

}  // namespace keymoat::inline proxy
