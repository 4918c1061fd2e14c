// Operations on ASCII text, and the escaping that keeps untrusted text inert.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace keymoat::inline base {

using Strings = std::vector<std::string>;

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_alnum(char c) { return is_digit(c) || is_lower(c) || is_upper(c); }
constexpr bool is_control(char c) { return static_cast<unsigned char>(c) < 0x20 || c == 0x7f; }
constexpr char lower(char c) { return is_upper(c) ? static_cast<char>(c + 32) : c; }

inline bool iequals(std::string_view a, std::string_view b) {
  return a.size() == b.size() && std::equal(a.begin(), a.end(), b.begin(), [](char x, char y) {
           return x == y || lower(x) == lower(y);
         });
}
// In any case. Unlike a search of a list, this compiles to little more than a test of the size.
template <class... Names>
[[gnu::always_inline]] inline bool is_any_of(std::string_view text, const Names&... names) {
  return ((text.size() == std::string_view(names).size() && iequals(text, names)) || ...);
}
inline bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}
// In any case of its letters. `part` is in lower case.
bool icontains(std::string_view text, std::string_view part);
template <class List, class T>
bool listed(const List& list, const T& item) {
  return std::find(std::begin(list), std::end(list), item) != std::end(list);
}

// An HTTP token: what a method or a header name is made of.
bool is_token(std::string_view text);
bool is_variable_name(std::string_view text);
// 1 to 64 letters, digits, dots, - or _: what a policy may call a task, credential or judge.
bool is_plain_name(std::string_view text);

std::string lower(std::string_view text);
std::string upper(std::string_view text);
std::string_view trim(std::string_view text);
std::vector<std::string_view> split(std::string_view text, char separator);
std::string join(const Strings& parts, std::string_view separator);
std::string replace_all(std::string text, std::string_view from, std::string_view to);

// A "*" in the pattern matches any run of characters.
bool matches_wildcard(std::string_view pattern, std::string_view text);
bool matches_any(const Strings& patterns, std::string_view text);

// Decimal digits only.
std::optional<uint64_t> parse_number(std::string_view text);

// A number's digits, with no allocation.
class Decimal {
 public:
  explicit Decimal(uint64_t number);
  operator std::string_view() const { return {digits_.data(), size_}; }

 private:
  std::array<char, 20> digits_;
  size_t size_;
};

// Safe for a terminal and for JSON: control characters, direction overrides and bytes that are
// not UTF-8 become \xNN.
std::string printable(std::string_view text);

// `text` in single quotes, shortened to fit in a message.
[[gnu::cold]] std::string quote(std::string_view text);

// One word for a POSIX shell.
std::string shell_word(std::string_view text);

// "; did you mean 'x'?" if one of `choices` is close to `word`, else the list of choices.
std::string suggest(std::string_view word, const Strings& choices);

// A file's text as UTF-8 with \n line ends, whether it was saved with a byte order mark, as
// UTF-16, or with \r\n or \r.
std::string normalize_text_file(std::string_view bytes);

}  // namespace keymoat::inline base
