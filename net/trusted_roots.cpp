#include "net/trusted_roots.h"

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

bool TrustedRoots::Root::decode() {
  const unsigned char* bytes = octets(der);
  if (!certificate)
    certificate.reset(
        (has_trust_settings ? d2i_X509_AUX : d2i_X509)(nullptr, &bytes, std::ssize(der)));
  return certificate != nullptr;
}

Status TrustedRoots::add(std::string_view pem, Decode when) {
  const PemBlocks file =
      PemBlocks::read(pem, PEM_STRING_X509_TRUSTED);  // which takes plain ones too
  if (!file.fault.empty()) return Error{file.fault};
  if (file.blocks.empty()) return Error{"it holds no certificate"};
  std::vector<Root> found;
  for (const auto& [label, der] : file.blocks) {
    Root& root = found.emplace_back(Root{der, label == PEM_STRING_X509_TRUSTED, subject_of(der)});
    if (!root.subject || (when == Decode::now && !root.decode()))
      return Error{take_openssl_error()};
  }
  std::ranges::move(found, std::back_inserter(roots_));
  return Ok{};
}

X509* TrustedRoots::store_named(const X509_NAME* subject, X509_STORE* store) {
  const std::lock_guard lock(mutex_);
  std::vector<X509*> named;
  for (Root& root : roots_) {
    if (X509_NAME_cmp(root.subject.get(), subject) == 0 && root.decode())
      named.push_back(root.certificate.get());
  }
  // Together, since other threads stop asking once the store has one of that name.
  for (X509* certificate : named) X509_STORE_add_cert(store, certificate);
  return named.empty() ? nullptr : named.front();
}

int TrustedRoots::look_up(X509_LOOKUP* lookup, X509_LOOKUP_TYPE type, const X509_NAME* subject,
                          X509_OBJECT* result) noexcept {
  auto& roots = *static_cast<TrustedRoots*>(X509_LOOKUP_get_method_data(lookup));
  X509* found =
      type == X509_LU_X509 ? roots.store_named(subject, X509_LOOKUP_get_store(lookup)) : nullptr;
  if (!found || !X509_OBJECT_set1_X509(result, found)) return 0;
  X509_free(found);  // the caller takes a reference of its own; see X509_LOOKUP_meth_new(3)
  return 1;
}

void TrustedRoots::give_to(X509_STORE* store, std::unique_ptr<TrustedRoots> roots) {
  static X509_LOOKUP_METHOD* const method = [] {
    X509_LOOKUP_METHOD* made = X509_LOOKUP_meth_new("keymoat roots");
    check_openssl(made != nullptr, "set up TLS");
    X509_LOOKUP_meth_set_get_by_subject(made, look_up);
    X509_LOOKUP_meth_set_free(made, [](X509_LOOKUP* lookup) {
      delete static_cast<TrustedRoots*>(X509_LOOKUP_get_method_data(lookup));
    });
    return made;
  }();
  X509_LOOKUP* lookup = X509_STORE_add_lookup(store, method);
  check_openssl(lookup && X509_LOOKUP_set_method_data(lookup, roots.release()), "set up TLS");
}

}  // namespace keymoat::inline net
