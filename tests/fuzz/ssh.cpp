// The commands that an SSH client sends, requests to a forwarded agent, and the files of keys.
#include "base/encoding.h"
#include "policy/ssh_rule.h"
#include "proxy/ssh/agent_wire.h"
#include "proxy/ssh/known_hosts.h"
#include "tests/fuzz/fuzz.h"
#include "vault-adapters/ssh_signature.h"

namespace keymoat::fuzz {

void ssh_command(std::string_view input) {
  constexpr std::string_view of_the_shell = "\n\"$&'()*;<>?[\\`{|";
  if (matches_command("ls *", input))
    require(input.find_first_of(of_the_shell) == std::string_view::npos, "a star is plain words");
  const std::optional<GitCommand> git = GitCommand::parse(input);
  if (!git) return;
  require(git->path.find_first_of(of_the_shell) == std::string::npos && !contains(git->path, " ") &&
              !git->path.starts_with('-') && !listed(split(git->path, '/'), ".."),
          "a repository's path is one plain word");
  const std::optional<GitCommand> again = GitCommand::parse(git->text());
  require(again && again->path == git->path && again->service == git->service,
          "what is sent on reads back the same");
}

void ssh_agent(std::string_view input) {
  using namespace agent_wire;
  if (const auto binding = SessionBinding::parse(input)) {
    require(!ssh_signature_holds(binding->host_key, binding->signature, binding->session + "x") ||
                !ssh_signature_holds(binding->host_key, binding->signature, binding->session),
            "a signature holds for one session");
  }
  if (const auto login = LoginToSign::parse(input)) {
    require(login->request() == input, "the host's agent is asked for just what was checked");
    require(!LoginToSign::parse(input.substr(0, input.size() - 1)), "a login is whole");
  }
  if (const auto keys = parse_identities(input))
    require(parse_identities(identities_answer(*keys)) == keys, "a list of keys reads back");
}

// The input is what OpenSSH's file of a private key has in base64.
void ssh_key_file(std::string_view input) {
  const std::string file = "-----BEGIN OPENSSH PRIVATE KEY-----\n" +
                           to_base64(input.substr(0, 2 * kib)) +
                           "\n-----END OPENSSH PRIVATE KEY-----\n";
  for (const char* algorithm : {"ssh-ed25519", "rsa-sha2-256", "ecdsa-sha2-nistp256"}) {
    const auto signature = make_ssh_signature(file, algorithm, "a login");
    require(!signature || ssh_wire::Reader(*signature).string() == algorithm,
            "a signature is of the kind that was asked for");
  }
}

void known_hosts(std::string_view input) {
  const std::string server = "a.test";
  KnownHostKeys known;
  known.add(input, server);
  require(is_printable(known.algorithms()), "algorithms are names");
  KnownHostKeys revoked;
  revoked.add("@revoked " + printable(input), server);
  require(revoked.empty(), "a revoked line trusts nothing");
}

}  // namespace keymoat::fuzz
