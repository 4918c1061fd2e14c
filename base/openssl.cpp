#include "base/openssl.h"

#include <malloc.h>
#include <openssl/err.h>
#include <openssl/pem.h>

#include "base/blocks.h"
#include "base/owned.h"
#include "base/result.h"

namespace keymoat::inline base {

void speed_up_openssl_allocations() {
  ::mallopt(M_MXFAST, 0);  // merging small freed blocks later costs more than doing it at once
  ::CRYPTO_set_mem_functions(
      [](size_t size, const char*, int) { return size ? take_block(size) : nullptr; },
      [](void* block, size_t size, const char*, int) { return std::realloc(block, size); },
      [](void* block, const char*, int) { return_block(block); });
}

std::string take_openssl_error() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason ? reason : "no reason given";
}

void check_openssl(long result, std::string_view action) {
  if (result <= 0) throw Failure("cannot " + std::string(action) + ": " + take_openssl_error());
}

PemBlocks PemBlocks::read(std::string_view text, const char* label) {
  const Owned<BIO, BIO_free> input(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
  PemBlocks file;
  unsigned char* bytes = nullptr;
  char* found_label = nullptr;
  long size = 0;
  ERR_clear_error();
  // The empty passphrase keeps OpenSSL from asking for one.
  while (input && PEM_bytes_read_bio(&bytes, &size, &found_label, label, input.get(), nullptr,
                                     const_cast<char*>(""))) {
    file.blocks.push_back({found_label, std::string(as_text(bytes, size))});
    OPENSSL_free(bytes);
    OPENSSL_free(found_label);
  }
  if (ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE)
    file.fault = take_openssl_error();
  ERR_clear_error();
  return file;
}

}  // namespace keymoat::inline base
