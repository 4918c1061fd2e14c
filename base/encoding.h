// Hex, base64, percent and JSON spellings of bytes; digests and randomness.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace keymoat::inline base {

// The value of a hex digit, or -1.
constexpr int hex_value(char c) {
  if (c >= '0' && c <= '9') return c - '0';
  if (c >= 'a' && c <= 'f') return c - 'a' + 10;
  return c >= 'A' && c <= 'F' ? c - 'A' + 10 : -1;
}

std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view text);
std::string to_base64(std::string_view bytes);

// The URL-safe alphabet, unpadded.
std::string to_base64url(std::string_view bytes);
std::optional<std::string> from_base64url(std::string_view text);

// Padding is optional.
std::optional<std::string> from_base64(std::string_view text);

// Escapes everything but RFC 3986's unreserved characters.
std::string percent_encode(std::string_view bytes);
// As some writers of JSON have it.
std::string with_escaped_slashes(std::string_view text);

// Decodes as servers do: a % without two hex digits stays. Escapes of bytes for which `keep`
// holds stay too, in upper case.
std::string percent_decode(std::string_view text, bool (*keep)(char) = nullptr);

// Whether `text` needs only quotes around it.
bool is_plain_in_json(std::string_view text);
// Appends `text` as a JSON string, made `printable` first.
void append_json_string(std::string& out, std::string_view text);

// Safe in the text and the quoted attributes of HTML and XML.
std::string escape_html(std::string_view text);

std::string sha256(std::string_view bytes);
std::string hmac_sha256(std::string_view key, std::string_view bytes);
// Takes as long wherever they differ.
bool constant_time_equal(std::string_view one, std::string_view other);
std::string random_bytes(size_t count);

}  // namespace keymoat::inline base
