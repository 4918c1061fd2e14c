#include "base/encoding.h"

#include <openssl/evp.h>
#include <sys/random.h>

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <boost/json/serialize.hpp>

#include "base/fd.h"
#include "base/openssl.h"
#include "base/text.h"

namespace keymoat::inline base {

std::optional<std::string> from_hex(std::string_view text) {
  std::string bytes;
  for (; text.size() >= 2 && hex_value(text[0]) >= 0 && hex_value(text[1]) >= 0;
       text.remove_prefix(2))
    bytes += static_cast<char>(hex_value(text[0]) * 16 + hex_value(text[1]));
  return text.empty() ? std::optional(bytes) : std::nullopt;
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(octets(text), octets(bytes), static_cast<int>(bytes.size())));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  while (text.ends_with('=')) text.remove_suffix(1);
  const bool clean =
      std::ranges::all_of(text, [](char c) { return is_alnum(c) || c == '+' || c == '/'; });
  if (!clean || text.size() % 4 == 1) return std::nullopt;
  std::string padded(text);
  padded.resize((text.size() + 3) / 4 * 4, '=');
  std::string bytes(padded.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(octets(bytes), octets(padded), static_cast<int>(padded.size())) < 0) {
    return std::nullopt;
  }
  bytes.resize(text.size() * 3 / 4);
  return bytes;
}

std::string to_base64url(std::string_view bytes) {
  return replace_all(replace_all(replace_all(to_base64(bytes), "+", "-"), "/", "_"), "=", "");
}

std::optional<std::string> from_base64url(std::string_view text) {
  return from_base64(replace_all(replace_all(std::string(text), "-", "+"), "_", "/"));
}

std::string with_escaped_slashes(std::string_view text) {
  return replace_all(std::string(text), "/", "\\/");
}

std::string percent_encode(std::string_view bytes) {
  std::string text;
  text.reserve(bytes.size() * 3);
  for (const char c : bytes) {
    if (is_alnum(c) || listed(std::string_view("-._~"), c)) {
      text += c;
    } else {
      text += "%" + upper(to_hex({&c, 1}));
    }
  }
  return text;
}

std::string percent_decode(std::string_view text, bool (*keep)(char)) {
  if (!contains(text, "%")) return std::string(text);
  std::string bytes;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] != '%' || i + 2 >= text.size() || hex_value(text[i + 1]) < 0 ||
        hex_value(text[i + 2]) < 0) {
      bytes += text[i];
      continue;
    }
    const auto byte = static_cast<char>(hex_value(text[i + 1]) * 16 + hex_value(text[i + 2]));
    bytes += keep && keep(byte) ? upper(text.substr(i, 3)) : std::string(1, byte);
    i += 2;
  }
  return bytes;
}

bool is_plain_in_json(std::string_view text) {
  static constexpr std::array<bool, 256> is_plain = [] {
    std::array<bool, 256> table{};
    for (char c = ' '; c <= '~'; ++c) table[c] = c != '"' && c != '\\';
    return table;
  }();
  return std::all_of(text.begin(), text.end(), [](uint8_t byte) { return is_plain[byte]; });
}

void append_json_string(std::string& out, std::string_view text) {
  if (is_plain_in_json(text)) {
    (out += '"').append(text) += '"';
  } else {
    out += boost::json::serialize(boost::json::string_view(printable(text)));
  }
}

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const char* entity = c == '&'   ? "&amp;"
                         : c == '<' ? "&lt;"
                         : c == '>' ? "&gt;"
                         : c == '"' ? "&quot;"
                                    : nullptr;
    entity ? escaped += entity : escaped += c;
  }
  return escaped;
}

std::string sha256(std::string_view bytes) {
  std::string digest(32, '\0');
  check_openssl(
      EVP_Digest(bytes.data(), bytes.size(), octets(digest), nullptr, EVP_sha256(), nullptr),
      "compute a digest");
  return digest;
}

std::string hmac_sha256(std::string_view key, std::string_view bytes) {
  std::string mac(32, '\0');
  check_openssl(HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), octets(bytes),
                     bytes.size(), octets(mac), nullptr) != nullptr,
                "compute an HMAC");
  return mac;
}

bool constant_time_equal(std::string_view one, std::string_view other) {
  return one.size() == other.size() && CRYPTO_memcmp(one.data(), other.data(), one.size()) == 0;
}

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  for (size_t done = 0; done < count;) {
    done += check(::getrandom(bytes.data() + done, count - done, 0), "get random bytes");
  }
  return bytes;
}

}  // namespace keymoat::inline base
