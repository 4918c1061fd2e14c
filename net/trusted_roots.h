// The certificates that a TLS client trusts. To decode all of a system's takes 30 ms, so each is
// decoded only when a server's chain first names it.
#pragma once

#include <openssl/x509.h>

#include <list>
#include <mutex>

#include "base/owned.h"
#include "base/result.h"

namespace keymoat::inline net {

class TrustedRoots {
 public:
  // Before any `verify`. Fails if the text is not sound PEM, or holds no certificate.
  Status add(std::string_view pem);

  // From any thread. Puts the roots that the chain may need in its store, which is to be the same
  // in each call, and has OpenSSL verify it.
  bool verify(X509_STORE_CTX* chain);

 private:
  struct Root {
    Owned<X509_NAME, X509_NAME_free> subject;
    std::string der;
  };

  void store_issuers_of(const X509* certificate, X509_STORE* store);

  std::mutex mutex_;
  std::list<Root> waiting_;  // not yet in the store
};

}  // namespace keymoat::inline net
