#include "net/trusted_roots.h"

#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/openssl.h"

namespace keymoat::inline net {
namespace {

void free_fields(ASN1_SEQUENCE_ANY* fields) { sk_ASN1_TYPE_pop_free(fields, ASN1_TYPE_free); }
using DerFields = Owned<ASN1_SEQUENCE_ANY, free_fields>;

// Null if `der` does not start with a sequence.
DerFields fields_of(std::string_view der) {
  const unsigned char* bytes = octets(der);
  return DerFields(d2i_ASN1_SEQUENCE_ANY(nullptr, &bytes, std::ssize(der)));
}

// Empty if that field is missing, or is no sequence.
std::string_view sequence_at(const DerFields& fields, int index) {
  const ASN1_TYPE* field = sk_ASN1_TYPE_value(fields.get(), index);
  if (!field || field->type != V_ASN1_SEQUENCE) return {};
  return as_text(ASN1_STRING_get0_data(field->value.sequence),
                 ASN1_STRING_length(field->value.sequence));
}

// After RFC 5280, section 4.1. The subject follows the version, which may be left out, the serial
// number, the signature's algorithm, the issuer and the validity.
Owned<X509_NAME, X509_NAME_free> subject_of(std::string_view certificate) {
  const DerFields fields = fields_of(sequence_at(fields_of(certificate), 0));
  const bool has_version = sequence_at(fields, 1).empty();
  const std::string_view subject = sequence_at(fields, has_version ? 5 : 4);
  const unsigned char* bytes = octets(subject);
  return Owned<X509_NAME, X509_NAME_free>(d2i_X509_NAME(nullptr, &bytes, std::ssize(subject)));
}

}  // namespace

Status TrustedRoots::add(std::string_view pem) {
  const Owned<BIO, BIO_free> text(BIO_new_mem_buf(pem.data(), static_cast<int>(pem.size())));
  std::list<Root> found;
  unsigned char* bytes = nullptr;
  long size = 0;
  ERR_clear_error();
  // This name takes plain certificates too.
  while (PEM_bytes_read_bio(&bytes, &size, nullptr, PEM_STRING_X509_TRUSTED, text.get(), nullptr,
                            const_cast<char*>(""))) {
    std::string der(as_text(bytes, size));
    OPENSSL_free(bytes);
    found.push_back({subject_of(der), std::move(der)});
    if (!found.back().subject) return Error{take_openssl_error()};
  }
  const bool is_at_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
  const std::string fault = take_openssl_error();
  if (!is_at_end) return Error{fault};
  if (found.empty()) return Error{"it holds no certificate"};
  waiting_.splice(waiting_.end(), found);
  return Ok{};
}

void TrustedRoots::store_issuers_of(const X509* certificate, X509_STORE* store) {
  const auto is_issuer = [&](const Root& root) {
    return X509_NAME_cmp(root.subject.get(), X509_get_issuer_name(certificate)) == 0;
  };
  for (auto root = waiting_.begin();
       (root = std::ranges::find_if(waiting_, is_issuer)) != waiting_.end();) {
    const unsigned char* bytes = octets(root->der);
    const Owned<X509, X509_free> issuer(d2i_X509_AUX(nullptr, &bytes, std::ssize(root->der)));
    waiting_.erase(root);
    // A file of roots may hold intermediates too.
    if (issuer && X509_STORE_add_cert(store, issuer.get())) store_issuers_of(issuer.get(), store);
  }
}

bool TrustedRoots::verify(X509_STORE_CTX* chain) {
  {
    const std::lock_guard lock(mutex_);
    const STACK_OF(X509)* sent = X509_STORE_CTX_get0_untrusted(chain);  // the server's own is first
    for (int i = 0; i < sk_X509_num(sent); ++i)
      store_issuers_of(sk_X509_value(sent, i), X509_STORE_CTX_get0_store(chain));
  }
  return X509_verify_cert(chain) > 0;
}

}  // namespace keymoat::inline net
