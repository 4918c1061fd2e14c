#include "proxy/ssh/known_hosts.h"

#include <utility>

#include "base/fd.h"
#include "base/folders.h"
#include "base/text.h"
#include "net/runtime/threads.h"
#include "policy/ssh_rule.h"

namespace keymoat::inline proxy {
namespace {

// libssh takes each pattern by itself, so "*,!a" would match "a".
bool excludes_host(std::string_view line, const std::string& name) {
  return std::ranges::any_of(split(line.substr(0, line.find(' ')), ','), [&](std::string_view one) {
    return one.starts_with('!') &&
           matches_wildcard(replace_all(lower(one.substr(1)), "?", "*"), name);
  });
}

// It blocks. A file that is not there knows no host.
Result<KnownHostKeys> read_known_hosts(const Strings& files, const std::string& name) {
  KnownHostKeys known;
  for (const std::string& file : files) {
    if (!path_exists(file)) continue;
    const Result<std::string> text = read_file(file);
    if (!text) return text.error();
    known.add(*text, name);
  }
  if (known.empty()) return Error{"no key of " + name + " is in " + files.at(0)};
  return known;
}

}  // namespace

std::string KnownHostKeys::name_of(const Endpoint& server) {
  const std::string& host = server.host.text();
  return server.port == usual_ssh_port ? host : "[" + host + "]:" + std::to_string(server.port);
}

Async<OrRefusal<KnownHostKeys>> KnownHostKeys::read(Strings files, std::string name) {
  const auto read = [files, name] { return read_known_hosts(files, name); };
  Result<KnownHostKeys> known = co_await run_on(ThreadPool::files, read);
  if (known) co_return std::move(*known);
  co_return Refusal{Reason::upstream_tls, known.error().message,
                    "connect once with ssh on the host, and check the key's fingerprint"};
}

void KnownHostKeys::add(std::string_view text, const std::string& name) {
  const std::string spaced = replace_all(normalize_text_file(text), "\t", " ");
  for (std::string_view line : split(spaced, '\n')) {
    line = trim(line);
    const bool is_revoked = line.starts_with("@revoked ");
    if (is_revoked) line = trim(line.substr(9));
    if (line.empty() || line.starts_with('#') || line.starts_with('@')) continue;
    if (!is_revoked && excludes_host(line, name)) continue;
    ssh_knownhosts_entry* found = nullptr;
    // A revoked key is refused whichever hosts its line names.
    if (libssh().known_hosts_parse_line(is_revoked ? nullptr : name.c_str(),
                                        std::string(line).c_str(), &found) != SSH_OK)
      continue;
    const SshOwned<ssh_knownhosts_entry> entry(found);
    (is_revoked ? revoked_ : trusted_).emplace_back(std::exchange(entry->publickey, nullptr));
  }
}

bool KnownHostKeys::trusts(ssh_key key) const {
  const auto is_same = [&](const SshKey& known) {
    return libssh().key_cmp(known.get(), key, SSH_KEY_CMP_PUBLIC) == 0;
  };
  return std::ranges::any_of(trusted_, is_same) && std::ranges::none_of(revoked_, is_same);
}

std::string KnownHostKeys::algorithms() const {
  Strings names;
  for (const SshKey& key : trusted_) {
    const ssh_keytypes_e type = libssh().key_type(key.get());
    const char* name =
        type == SSH_KEYTYPE_RSA ? "rsa-sha2-512,rsa-sha2-256" : libssh().key_type_to_char(type);
    if (name && type != SSH_KEYTYPE_DSS && !listed(names, name)) names.emplace_back(name);
  }
  return join(names, ",");
}

}  // namespace keymoat::inline proxy
