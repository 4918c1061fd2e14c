#include "ca/trust.h"

#include <openssl/pem.h>
#include <openssl/sha.h>

#include "base/big_endian.h"
#include "base/fd.h"
#include "base/folders.h"
#include "base/openssl.h"

namespace keymoat::inline ca {
namespace {

std::string counted(const std::string& bytes, int size_of_count) {
  return to_big_endian(bytes.size(), size_of_count) + bytes;
}

}  // namespace

Strings certificates_in(std::string_view bundle) {
  Strings certificates;
  for (PemBlocks::Block& block : PemBlocks::read(bundle, PEM_STRING_X509).blocks)
    certificates.push_back(std::move(block.der));
  return certificates;
}

Strings system_bundle_files() {
  Strings files = {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                   "/etc/pki/tls/cert.pem", "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};
  std::erase_if(files, [](const std::string& file) { return !real_path(file); });
  return files;
}

std::string system_roots() {
  const Strings files = system_bundle_files();
  return files.empty() ? "" : must(read_file(files[0]));
}

std::string java_trust_store(std::string_view bundle) {
  constexpr uint32_t magic = 0xfeedfeed;
  constexpr uint32_t version = 2;
  constexpr uint32_t trusted_certificate = 2;
  const Strings certificates = certificates_in(bundle);
  std::string store =
      to_big_endian(magic, 4) + to_big_endian(version, 4) + to_big_endian(certificates.size(), 4);
  for (size_t i = 0; i < certificates.size(); ++i) {
    store += to_big_endian(trusted_certificate, 4) + counted("root-" + std::to_string(i), 2);
    store += to_big_endian(0, 8) + counted("X.509", 2) + counted(certificates[i], 4);
  }
  // The format's checksum: Java's customary password in UTF-16, a fixed phrase, and the content.
  std::string summed;
  for (const char c : std::string_view("changeit")) summed += to_big_endian(c, 2);
  summed += "Mighty Aphrodite" + store;
  std::string sum(SHA_DIGEST_LENGTH, '\0');
  SHA1(octets(summed), summed.size(), octets(sum));
  return store + sum;
}

}  // namespace keymoat::inline ca
