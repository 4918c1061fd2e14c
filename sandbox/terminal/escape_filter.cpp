#include "sandbox/terminal/escape_filter.h"

#include <boost/locale/utf.hpp>
#include <utility>

#include "base/text.h"
#include "base/units.h"

namespace keymoat::inline sandbox {
namespace {

namespace utf = boost::locale::utf;

constexpr char escape = '\x1b';
constexpr char cancel = '\x18';
constexpr char substitute = '\x1a';
constexpr size_t max_sequence = 16 * mib;  // for images

bool is_beyond_ascii(char c) { return static_cast<uint8_t>(c) >= 0x80; }
bool is_continuation(char c) { return static_cast<uint8_t>(c) >> 6 == 2; }
// Each stands for ESC and a letter. Some terminals obey the bare byte too.
bool is_c1(utf::code_point code) { return code >= 0x80 && code < 0xa0; }

bool is_utf8_without_c1(std::string_view text) {
  for (auto at = text.begin(); at != text.end();) {
    const utf::code_point code = utf::utf_traits<char>::decode(at, text.end());
    if (!utf::is_valid_codepoint(code) || is_c1(code)) return false;
  }
  return true;
}

bool is_made_of(std::string_view text, std::string_view characters) {
  return text.find_first_not_of(characters) == std::string_view::npos;
}

// Those that move the cursor or choose a character set. Others can turn on 8-bit controls.
bool is_harmless_escape(std::string_view sequence) {
  const std::string_view starts = "6789=>DEHMNOckno|}~\\#()*+-./";
  return listed(starts, sequence.front());
}

// Left out are printing, checksums of the screen, and the window operations that type its title.
bool is_harmless_control_sequence(std::string_view sequence) {
  static const Strings window_operations = {"[14t", "[14;2t", "[16t", "[18t",
                                            "[22t", "[22;*t", "[23t", "[23;*t"};
  if (sequence.ends_with('t')) return matches_any(window_operations, sequence);
  return !sequence.ends_with('i') && !(sequence.ends_with('y') && contains(sequence, "*"));
}

// OSC, the operating system command.
bool is_harmless_command(std::string_view command) {
  // Titles, colours, links, text sizes, notifications and prompt marks.
  static constexpr std::string_view plain[] = {"0",  "1",   "2",   "4",   "8",   "10", "11", "12",
                                               "66", "104", "110", "111", "112", "99", "133"};
  const std::string_view number = command.substr(0, command.find(';'));
  const std::string_view rest = command.substr(std::min(number.size() + 1, command.size()));
  // It may set the clipboard, as an agent's copy command does, but not ask for it.
  if (number == "52") return !contains(rest, "?");
  // A notification or a progress bar. ConEmu's other numbers run programs.
  if (number == "9") return rest.starts_with("4;") || (!rest.empty() && !is_digit(rest.front()));
  if (number == "777") return rest.starts_with("notify;");
  if (number != "1337") return listed(plain, number);
  // iTerm2 saves a file, unless it is an inline image.
  const std::string terms = lower(rest.substr(0, rest.find(':'))) + ";";
  return rest.starts_with("File=") && terms.find("inline") == terms.rfind("inline") &&
         matches_any({"file=inline=1;*", "*;inline=1;*"}, terms);
}

// DCS: a question about a setting or a capability, or a sixel image.
bool is_harmless_device_string(std::string_view text) {
  if (text.starts_with("$q")) return text.size() <= 4;
  if (text.starts_with("+q")) return is_made_of(text.substr(2), "0123456789abcdefABCDEF;");
  return contains(text, "q") && is_made_of(text.substr(0, text.find('q')), "0123456789;");
}

// APC: kitty's images, unless the terminal is to read them from a file or from shared memory.
bool is_harmless_application_string(std::string_view text) {
  const std::string terms(text.substr(0, text.find(';')));
  return text.starts_with('G') && !contains(replace_all(terms, "t=d", ""), "t=");
}

// A byte that a terminal takes for a C1 control would end it early. Only a command may hold text.
bool is_harmless_string(std::string_view string) {
  const std::string_view text = string.substr(1);
  if (string.front() == ']') return is_utf8_without_c1(text) && is_harmless_command(text);
  if (std::ranges::any_of(text, is_beyond_ascii)) return false;
  if (string.front() == 'P') return is_harmless_device_string(text);
  return string.front() == '_' && is_harmless_application_string(text);
}

}  // namespace

std::string EscapeFilter::push(std::string_view data) {
  for (const char c : data) take(c);
  return std::exchange(shown_, {});
}

void EscapeFilter::take(char c) {
  switch (state_) {
    case State::text: return take_text(c);
    case State::character: return take_in_character(c);
    case State::escape:
    case State::control_sequence: return take_in_sequence(c);
    case State::string: return take_in_string(c);
    case State::escape_in_string:
      finish(c == '\\' && is_harmless_string(held_), "\x1b\\");
      if (c == '\\') return;
      state_ = State::escape;
      return take_in_sequence(c);
  }
}

void EscapeFilter::take_text(char c) {
  state_ = c == escape ? State::escape : is_beyond_ascii(c) ? State::character : State::text;
  if (state_ == State::text) shown_ += c;
  if (state_ == State::character) take_in_character(c);
}

void EscapeFilter::take_in_character(char c) {
  const bool is_cut_short = !held_.empty() && !is_continuation(c);
  if (!is_cut_short) held_ += c;
  auto at = held_.cbegin();
  const utf::code_point code = utf::utf_traits<char>::decode(at, held_.cend());
  if (code == utf::incomplete && !is_cut_short) return;
  if (!is_c1(code))
    shown_.append(utf::is_valid_codepoint(code) ? std::string_view(held_) : "\ufffd");
  finish(false, "");
  if (is_cut_short) take_text(c);
}

void EscapeFilter::take_in_sequence(char c) {
  if (c == escape || c == cancel || c == substitute || is_beyond_ascii(c)) {
    finish(false, "");
    return take_text(c);
  }
  if (is_control(c)) {  // a terminal acts on it at once, and goes on with the sequence
    shown_ += c;
    return;
  }
  hold(c);
  if (state_ == State::control_sequence) {
    if (c >= '@') finish(is_harmless_control_sequence(held_), "");
  } else if (held_ == "[") {
    state_ = State::control_sequence;
  } else if (held_.size() == 1 && listed(std::string_view("]P_^X"), c)) {
    state_ = State::string;
  } else if (c >= '0') {
    finish(is_harmless_escape(held_), "");
  }
}

void EscapeFilter::take_in_string(char c) {
  // A stray ESC in a file must not swallow the lines after it. Only base64 is wrapped.
  const bool ends_line = c == '\n' && !held_.starts_with("]52;") && !held_.starts_with("]1337;");
  if (c == escape) {
    state_ = State::escape_in_string;
  } else if (c == '\a' && held_.starts_with(']')) {
    finish(is_harmless_string(held_), "\a");
  } else if (c == cancel || c == substitute || ends_line) {
    finish(false, "");
    shown_ += c;
  } else if (!is_control(c)) {
    hold(c);
  }
}

void EscapeFilter::hold(char c) {
  if (held_.size() < max_sequence) held_ += c;
}

void EscapeFilter::finish(bool is_harmless, std::string_view terminator) {
  if (is_harmless && held_.size() < max_sequence)
    shown_.append("\x1b").append(held_).append(terminator);
  held_.clear();
  state_ = State::text;
}

}  // namespace keymoat::inline sandbox
