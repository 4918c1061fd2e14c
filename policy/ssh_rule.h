// What an `ssh:` rule lets a client ask of a server. Pure.
#pragma once

#include "policy/git_rule.h"

namespace keymoat::inline policy {

inline constexpr uint16_t usual_ssh_port = 22;

struct SshRequest;

struct SshRule {
  // "git's commands", "shell" and so on, for people.
  Strings commands_in_words(bool has_git) const;
  // Whether a command that it allows can run any other.
  bool allows_anything() const { return listed(commands, "*") || listed(commands, "shell"); }
  // Where its "agent:" entries let a command on the server log in.
  std::vector<SshRequest> agent_logins() const;

  std::string user;
  std::string credential;
  Strings commands;     // patterns, "shell", and "KIND:TEXT" for the other kinds of request
  Strings known_hosts;  // files
  std::string host_key_alias = {};  // the server's name in those, unless it is the usual one
};

struct SshRequest {
  // `listen` is for ssh -R, and `accept` for each connection that comes of it. `agent` is for one
  // signature of a forwarded agent.
  enum class Kind { connect, exec, shell, subsystem, forward, listen, accept, agent };

  // From USER@HOST, or USER@HOST:PORT.
  static std::optional<SshRequest> parse_login(std::string_view text);
  std::string login() const { return user + "@" + server.text(); }

  // The kind, as the log and `explain` spell it.
  std::string_view method() const;
  static std::optional<Kind> kind_named(std::string_view method);

  Endpoint server;
  std::string user;  // empty: that of any rule
  Kind kind = Kind::connect;
  std::string text = {};  // a command, a subsystem's name, HOST:PORT, or an agent's login
};

// The HOST:PORT of "forward:" or "listen:", where a port alone to listen at is one of localhost.
Result<Endpoint> parse_forwarded_port(std::string_view text, bool is_listened_at);

// A command with which git fetches or pushes.
struct GitCommand {
  // Only the forms that git itself sends, with a path that a shell reads as one plain word.
  static std::optional<GitCommand> parse(std::string_view command);

  std::string text() const { return "git-" + service + " '" + path + "'"; }
  bool is_push() const { return service == "receive-pack"; }

  std::string service;
  std::string path;
};

// A * alone matches any command. Otherwise it matches nothing that a shell gives a meaning to, so
// "ls *" does not match "ls; rm x".
bool matches_command(std::string_view pattern, std::string_view command);

// The rule that allows the request. The updates of a push are checked when they are known.
OrRefusal<const TcpRule*> decide_ssh(const Task& task, const SshRequest& request);

// Those of all the rules that allow git for the request's server and user.
GitRules git_rules_for(const Task& task, const SshRequest& request);

// The user's and the system's, as OpenSSH has them.
Strings usual_known_hosts_files();

}  // namespace keymoat::inline policy
