// The SSH server that a sandbox meets in place of the one that a rule names.
#include "policy/decide.h"
#include "proxy/ssh/command.h"
#include "proxy/ssh/own_keys.h"
#include "proxy/ssh/remote_forwards.h"

namespace keymoat::inline proxy {
namespace {

constexpr Duration max_ssh_greeting_time = std::chrono::seconds(30);

class SshServer {
 public:
  SshServer(Gateway& gateway, Connection& connection)
      : gateway_(gateway),
        login_{connection.target},
        is_tunnel_(connection.is_tunnel),
        session_(*connection.stream) {
    callbacks_.auth_pubkey_function = [](ssh_session, const char* user, ssh_key key, char signature,
                                         void* self) {
      return static_cast<SshServer*>(self)->check_key(user, key, signature);
    };
    // Whoever has opened a tunnel has a sandbox or a grant, but may have no key of ours.
    callbacks_.auth_none_function = [](ssh_session, const char* user, void* self) -> int {
      SshServer& server = *static_cast<SshServer*>(self);
      return server.is_tunnel_ ? server.welcome(user) : SSH_AUTH_DENIED;
    };
    libssh().set_server_callbacks(session_.get(), &callbacks_);
    session_.take_requests(std::bind_front(&SshServer::take, this));
    libssh().set_auth_methods(session_.get(), SSH_AUTH_METHOD_PUBLICKEY);
  }

  Async<> serve() {
    const bool is_greeted = co_await with_timeout(max_ssh_greeting_time, greet());
    if (is_greeted) {
      Async<> ended = session_.until_ended();
      Async<> abandoned = until_forwarding_in_vain();
      co_await FirstOf(ended, abandoned);
    }
    forwards_.cancel_all();
    // What the client sent before it left is still passed on.
    co_await with_timeout(std::chrono::seconds(1), until_idle(Duration(5)));
  }

 private:
  Async<> greet() {
    const bool is_accepted = co_await session_.accept(OwnSshKeys::get().host.get());
    if (!is_accepted) session_.end();
    while (login_.user.empty() && !session_.has_ended()) co_await session_.changed();
  }

  Async<> until_idle(Duration step) {
    while (channels_.size() > 0 || !forwards_.empty()) co_await Sleep(step);
  }

  // A client cannot be told that its port has closed, so `ssh -N -R` would wait for ever.
  Async<> until_forwarding_in_vain() {
    co_await forwards_.until_one_is_lost();
    co_await until_idle(Duration(100));
  }

  int check_key(const char* user, ssh_key key, char signature) {
    if (libssh().key_cmp(key, OwnSshKeys::get().client.get(), SSH_KEY_CMP_PUBLIC) != 0)
      return SSH_AUTH_DENIED;
    if (signature == SSH_PUBLICKEY_STATE_NONE) return SSH_AUTH_SUCCESS;  // it only asks
    return signature == SSH_PUBLICKEY_STATE_VALID ? welcome(user) : SSH_AUTH_DENIED;
  }

  // Any user gets this far, so that its command can be refused with a reason.
  int welcome(std::string_view user) {
    if (user.empty() || user.size() > 256) return SSH_AUTH_DENIED;
    login_.user = user;
    return SSH_AUTH_SUCCESS;
  }

  // Unless this takes the message, libssh answers it, and refuses all but the start of a login.
  bool take(ssh_message message) {
    const int type = libssh().message_type(message);
    const int subtype = libssh().message_subtype(message);
    if (login_.user.empty()) return false;
    if (type == SSH_REQUEST_GLOBAL) return forwards_.take(message, login_);
    if (type != SSH_REQUEST_CHANNEL_OPEN) return false;
    if (subtype == SSH_CHANNEL_SESSION) return open(message, login_);
    return subtype == SSH_CHANNEL_DIRECT_TCPIP && open_forward(message);
  }

  bool open_forward(ssh_message message) {
    const auto host = Host::parse(libssh().message_channel_request_open_destination(message));
    const int port = libssh().message_channel_request_open_destination_port(message);
    const SshRequest request{login_.server, login_.user, SshRequest::Kind::forward,
                             host ? Endpoint{*host, static_cast<uint16_t>(port)}.text() : ""};
    const OrRefusal<const TcpRule*> rule = decide_ssh(gateway_.grant().task(), request);
    return rule ? open(message, request) : refuse(request, rule.error());
  }

  bool open(ssh_message message, const SshRequest& request) {
    Account& account = gateway_.account();
    if (const SshOutcome refusal = check_ssh_channels(account)) return refuse(request, *refusal);
    ssh_channel channel = libssh().message_channel_request_open_reply_accept(message);
    if (!channel) return false;
    channels_.spawn(serve_ssh_channel(
        gateway_, std::make_unique<SshClientChannel>(session_, channel, request, account)));
    return true;
  }

  bool refuse(const SshRequest& request, const Refusal& refusal) {
    record_ssh_refusal(gateway_.account().recorder, request, refusal);
    return false;
  }

  Gateway& gateway_;
  SshRequest login_;
  bool is_tunnel_;
  ssh_server_callbacks_struct callbacks_{.size = sizeof callbacks_, .userdata = this};
  SshSession session_;
  SshRemoteForwards forwards_{gateway_, session_};
  TaskGroup channels_;  // after the session, so that they go first
};

Async<> serve_ssh(Gateway& gateway, Connection& connection) {
  if (connection.is_tunnel) connection.stream->output().append(tunnel_opened);
  SshServer server(gateway, connection);
  co_await server.serve();
}

std::vector<ListenerSpec> ssh_listeners(const Task& task) {
  return listeners_for(task, [](const TcpRule& rule) { return rule.ssh != nullptr; });
}

}  // namespace

const Protocol ssh_protocol{ssh_listeners, serve_ssh, [](const Task& task, const Endpoint& target) {
                              const TcpRule* rule = find_tcp_rule(task, target);
                              return rule && rule->ssh;
                            }};

}  // namespace keymoat::inline proxy
