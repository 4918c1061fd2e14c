// The glue that every caller of OpenSSL needs: byte pointers, errors, PEM, and a certificate with
// its key.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace keymoat::inline base {

inline unsigned char* octets(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}
inline const unsigned char* octets(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
inline std::string_view as_text(const unsigned char* bytes, size_t size) {
  return {reinterpret_cast<const char*>(bytes), size};
}

// Gives OpenSSL the blocks of base/blocks.h. To be called before any other use of it.
void speed_up_openssl_allocations();

// Empties this thread's error queue and returns the first reason in it.
std::string take_openssl_error();

// Throws "cannot `action`: reason" unless `result` is positive.
void check_openssl(long result, std::string_view action);

struct PemBlocks {
  struct Block {
    std::string label;
    std::string der;
  };

  // Passes over the blocks that OpenSSL would not take for `label`, and stops at a damaged one.
  static PemBlocks read(std::string_view text, const char* label);

  std::vector<Block> blocks;
  std::string fault;  // empty if the whole text was read
};

struct Identity {
  std::shared_ptr<X509> certificate;
  std::shared_ptr<EVP_PKEY> key = {};
  std::vector<std::shared_ptr<X509>> chain = {};  // intermediates, the nearest first
};

}  // namespace keymoat::inline base
