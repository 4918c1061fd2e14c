// Finds the keys in a request's authentication slots, and decides whether each may be there.
// This stage sees fakes only.
#pragma once

#include "net/http/http.h"
#include "proxy/grant.h"
#include "vault-adapters/sigv4.h"

namespace keymoat::inline proxy {

// A fake that is to be swapped: `before + key + after`, spelt in `encoding`, makes up the text
// at `[start, start + size)` of a header's value, of the target or of the body.
struct KeyUse {
  // `path` escapes only what would end a path.
  enum class Encoding { plain, base64, percent, path, json, signature };

  const Key* key = nullptr;
  // By name, which is unique for a use, and unlike a position survives later edits. None: the
  // target, unless `in_body`.
  std::optional<std::string> header = {};
  size_t start = 0;
  size_t size = 0;
  Encoding encoding = Encoding::plain;
  std::string before = {};
  std::string after = {};
  std::shared_ptr<const SigningTerms> terms = {};  // for a signature, once it has been checked
  TokenRef token = {};  // if the fake is that of a token which was minted under `key`
  bool in_body = false;
};

struct Slot;

// The uses in the head; those in one text are in order. A key must be bound for each of `methods`.
// If there are none, but a fake is in a slot that is not its key's, `advice` is set for the user.
OrRefusal<std::vector<KeyUse>> check_keys(const std::vector<Key>& keys, const Request& request,
                                          const Strings& methods, TokenStore* tokens = nullptr,
                                          std::string* advice = nullptr);
// As `check_keys`, for slots that have been found elsewhere.
OrRefusal<std::vector<KeyUse>> check_slots(const std::vector<Slot>& slots,
                                           const std::vector<Key>& keys, const Request& request,
                                           const Strings& methods, TokenStore* tokens);

}  // namespace keymoat::inline proxy
