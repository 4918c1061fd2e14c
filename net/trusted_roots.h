// The certificates that a TLS client trusts. To decode all of a system's takes 30 ms, so each can
// wait until OpenSSL asks for it by name.
#pragma once

#include <openssl/x509.h>

#include <mutex>
#include <vector>

#include "base/owned.h"
#include "base/result.h"

namespace keymoat::inline net {

class TrustedRoots {
 public:
  enum class Decode : uint8_t { now, when_needed };

  // Adds nothing if the text is not sound PEM, or holds no certificate.
  Status add(std::string_view pem, Decode when);

  // The store asks `roots` before any source that it is given later.
  static void give_to(X509_STORE* store, std::unique_ptr<TrustedRoots> roots);

 private:
  struct Root {
    bool decode();

    std::string der;
    bool has_trust_settings;
    Owned<X509_NAME, X509_NAME_free> subject;
    Owned<X509, X509_free> certificate = {};
  };

  // Puts all that have this subject in the store, and gives the first, or null.
  X509* store_named(const X509_NAME* subject, X509_STORE* store);
  static int look_up(X509_LOOKUP* lookup, X509_LOOKUP_TYPE type, const X509_NAME* subject,
                     X509_OBJECT* result) noexcept;

  std::mutex mutex_;
  std::vector<Root> roots_;
};

}  // namespace keymoat::inline net
