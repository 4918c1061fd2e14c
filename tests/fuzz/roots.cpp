// The trusted roots, whose subjects are found without decoding them.
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/openssl.h"
#include "net/trusted_roots.h"
#include "tests/fuzz/fuzz.h"

namespace keymoat::fuzz {
namespace {

// OpenSSL reads a name whose sequence is marked as primitive, which ASN.1 forbids.
bool is_constructed(const X509_NAME* name) {
  const unsigned char* der = nullptr;
  size_t size = 0;
  return X509_NAME_get0_der(name, &der, &size) && (der[0] & V_ASN1_CONSTRUCTED);
}

}  // namespace

// The input is one certificate, in DER.
void roots(std::string_view input) {
  const Owned<BIO, BIO_free> text(BIO_new(BIO_s_mem()));
  PEM_write_bio(text.get(), PEM_STRING_X509, "", octets(input), std::ssize(input));
  char* pem = nullptr;
  const size_t size = BIO_get_mem_data(text.get(), &pem);
  auto trusted = std::make_unique<TrustedRoots>();
  const Status added = trusted->add({pem, size}, TrustedRoots::Decode::when_needed);

  const unsigned char* bytes = octets(input);
  const Owned<X509, X509_free> decoded(d2i_X509(nullptr, &bytes, std::ssize(input)));
  if (decoded && is_constructed(X509_get_subject_name(decoded.get())) &&
      is_constructed(X509_get_issuer_name(decoded.get())))
    require(bool(added), "a certificate that OpenSSL reads is taken, if its names are sound");
  if (decoded && added) {
    const Owned<X509_STORE, X509_STORE_free> store(X509_STORE_new());
    TrustedRoots::give_to(store.get(), std::move(trusted));
    const Owned<X509_STORE_CTX, X509_STORE_CTX_free> context(X509_STORE_CTX_new());
    X509_STORE_CTX_init(context.get(), store.get(), nullptr, nullptr);
    const Owned<X509_OBJECT, X509_OBJECT_free> found(X509_STORE_CTX_get_obj_by_subject(
        context.get(), X509_LU_X509, X509_get_subject_name(decoded.get())));
    require(found != nullptr, "it is found by the subject that OpenSSL reads in it");
  }
  ERR_clear_error();
}

}  // namespace keymoat::fuzz
