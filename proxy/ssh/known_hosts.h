// What OpenSSH's known_hosts files say of one server.
#pragma once

#include <vector>

#include "base/libssh.h"
#include "base/text.h"
#include "model/host.h"
#include "model/refusal.h"
#include "net/runtime/async.h"

namespace keymoat::inline proxy {

class KnownHostKeys {
 public:
  // What the files call a server that has no alias.
  static std::string name_of(const Endpoint& server);

  // Refuses if the files have no key for `name`.
  static Async<OrRefusal<KnownHostKeys>> read(Strings files, std::string name);
  // Takes what a file's text has for `name`. Lines that cannot be read are left out.
  void add(std::string_view text, const std::string& name);

  bool empty() const { return trusted_.empty(); }
  bool trusts(ssh_key key) const;
  // Those of the known keys, so that the server shows one that can be checked.
  std::string algorithms() const;

 private:
  std::vector<SshKey> trusted_;
  std::vector<SshKey> revoked_;
};

}  // namespace keymoat::inline proxy
