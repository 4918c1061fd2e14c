#include "proxy/keys/scrub/secret_matcher.h"

#include "base/encoding.h"
#include "proxy/keys/fake_key.h"
#include "proxy/keys/scrub/escapes.h"

namespace keymoat::inline proxy {
namespace {

using Symbol = SecretMatcher::Symbol;
using Symbols = std::span<const Symbol>;

constexpr size_t widest_escape = 6;                // \u00XX
constexpr size_t beginning = PrefixFilter::width;  // how many symbols may steer the search
// A very long key is not compared to its end unless this many agree, which is too many to guess.
constexpr size_t checkpoint = 64;
constexpr std::string_view base64_digits =
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

// In the standard or the URL-safe alphabet; -1 for any other character.
int digit_value(char c) {
  if (is_upper(c)) return c - 'A';
  if (is_lower(c)) return c - 'a' + 26;
  if (is_digit(c)) return c - '0' + 52;
  return c == '+' || c == '-' ? 62 : c == '/' || c == '_' ? 63 : -1;
}

bool accepts(const Symbol& symbol, char c) {
  if (symbol.mask) return digit_value(c) >= 0 && (digit_value(c) & symbol.mask) == symbol.want;
  return static_cast<uint8_t>(symbol.want == ' ' && c == '+' ? ' ' : c) == symbol.want;
}

char replacement(const Symbol& symbol, char c) {
  if (symbol.put == symbol.want) return c;
  if (!symbol.mask) return static_cast<char>(symbol.put);
  return base64_digits[(digit_value(c) & ~symbol.mask) | symbol.put];
}

// Compares the start of a text with a pattern. Past the beginning, a difference does not end that.
class Comparison {
 public:
  // With `open_ended`, a text that ends before the symbols do matches too.
  Comparison(Symbols symbols, std::string_view text, bool open_ended)
      : symbols_(symbols), text_(text), open_ended_(open_ended) {}

  bool matches() { return match_from(0, 0); }
  // After a match: how long it is, whether the text ended first, and whether a line did.
  size_t width() const { return width_; }
  bool ran_out() const { return ran_out_; }
  bool crossed_line() const { return crossed_line_; }

  // The text of a match, with the fake in the key's place.
  std::string with_fake() const {
    Comparison again(symbols_, text_, false);
    again.found_.resize(symbols_.size());
    again.matches();
    std::string changed(text_.substr(0, width_));
    for (size_t i = 0; i < symbols_.size(); ++i) {
      const auto& [at, spelt] = again.found_[i];
      const char fake = replacement(symbols_[i], spelt.character);
      if (fake != spelt.character) respell(std::span(changed).subspan(at), spelt, fake);
    }
    return changed;
  }

 private:
  bool match_from(size_t index, size_t at) {
    unsigned differences = 0;
    for (; index < symbols_.size(); ++index) {
      const Symbol& symbol = symbols_[index];
      Spelt spelt = spelt_at(text_.substr(at), deepest_escape, open_ended_);
      if (index > 0 && symbol.mask && is_line_end(spelt.character)) {
        crossed_line_ = true;
        at += line_break_width(text_.substr(at), open_ended_);
        spelt = spelt_at(text_.substr(at), deepest_escape, open_ended_);
      }
      if (!spelt.width) return ran_out_ = open_ended_ && !differences;
      // Where the key itself has % or \, an escape may be none, or one less.
      for (int depth = deepest_escape;
           spelt.width > 1 && !symbol.mask && begins_escape(static_cast<char>(symbol.want));) {
        const Spelt shallower = spelt_at(text_.substr(at), --depth, false);
        if (shallower.width != spelt.width && accepts(symbol, spelt.character)) {
          if (!found_.empty()) found_[index] = {at, spelt};
          if (detours_left_ > 0 && match_from(index + 1, at + spelt.width)) return !differences;
          --detours_left_;
        }
        spelt = shallower;
      }
      differences += !accepts(symbol, spelt.character);
      const bool may_stop =
          index < beginning || (index == checkpoint && symbols_.size() > 4 * checkpoint);
      if (may_stop && differences) return false;
      if (!found_.empty()) found_[index] = {at, spelt};
      at += spelt.width;
    }
    width_ = at;
    return !differences;
  }

  Symbols symbols_;
  std::string_view text_;
  bool open_ended_;
  int detours_left_ = 64;                        // after which the plain reading is taken
  std::vector<std::pair<size_t, Spelt>> found_;  // where each symbol is, if that is wanted
  size_t width_ = 0;
  bool ran_out_ = false;
  bool crossed_line_ = false;
};

// The quick test: a plain character of the beginning differs.
bool is_ruled_out(Symbols symbols, std::string_view text) {
  for (size_t i = 0; i < std::min(beginning, text.size()); ++i) {
    if (begins_escape(text[i]) || is_line_end(text[i])) break;
    if (!accepts(symbols[i], text[i])) return true;
  }
  return false;
}

// The base64 digits of the key after its first `shared_bits`, which share a digit with the bytes
// before it. The fake agrees with the key in those bits, so that digit needs no change.
LockedVector<Symbol> base64_symbols(std::string_view real, std::string_view fake,
                                    size_t shared_bits) {
  LockedVector<Symbol> symbols;
  symbols.reserve(real.size() * 2);
  for (size_t first = shared_bits; first < real.size() * 8; first += 6) {
    Symbol& symbol = symbols.emplace_back(Symbol{0, 0, 0});
    for (size_t bit = first; bit < std::min(first + 6, real.size() * 8); ++bit) {
      const auto moved = [&](int byte) {
        return (byte >> (7 - bit % 8) & 1) << (5 - (bit - first));
      };
      symbol.want |= moved(real[bit / 8]);
      symbol.put |= moved(fake[bit / 8]);
      symbol.mask |= moved(0xff);
    }
  }
  return symbols;
}

// The first four bytes, at least, of each.
Strings spellings_of(const Symbol& symbol) {
  Strings spellings;
  for (char c = 0; c <= '~'; ++c) {
    if (accepts(symbol, c)) add_spellings(c, spellings);
  }
  return spellings;
}

}  // namespace

void SecretMatcher::add(const Secret& real, std::string_view fake, size_t index, size_t skipped) {
  const std::string_view key = real.reveal().substr(skipped);
  std::string fitted(fake.substr(skipped));
  fitted.resize(key.size(), 'x');
  LockedVector<Symbol> literal(key.size());
  for (size_t i = 0; i < key.size(); ++i) {
    literal[i] = {static_cast<uint8_t>(key[i]), static_cast<uint8_t>(fitted[i]), 0};
  }
  add_pattern(literal, index);
  // UTF-16 in either byte order, but for the first or last zero.
  LockedVector<Symbol> wide(2 * key.size() - 1);
  for (size_t i = 0; i < key.size(); ++i) wide[2 * i] = literal[i];
  add_pattern(wide, index);
  for (const size_t shared_bits : {0, 2, 4})
    add_pattern(base64_symbols(key, fitted, shared_bits), index);
  if (const auto part = skipped ? std::nullopt : secret_within(real, fake))
    add(part->first, part->second, index);
}

void SecretMatcher::add_spaced_hex(const Secret& real, size_t index) {
  LockedVector<Symbol> symbols;
  symbols.reserve(real.reveal().size() * 3);
  for (const char& c : real.reveal()) {
    if (!symbols.empty()) symbols.push_back({' ', ' ', 0});
    for (const char digit : to_hex({&c, 1}))
      symbols.push_back({static_cast<uint8_t>(digit), '0', 0});
  }
  add_pattern(symbols, index);
}

void SecretMatcher::clear() {
  symbols_.clear();
  by_first_.clear();
  longest_ = 0;
  openings_ = {};
  alphabet_.reset();
}

void SecretMatcher::add_openings(std::span<const Strings> spellings, bool wraps,
                                 const std::string& so_far) {
  if (so_far.size() >= beginning) {
    // Escaped ones are grouped by where the escape is, and plain ones by their first character.
    const size_t escape = so_far.find_first_of("%\\\r\n");
    return openings_.add(so_far.data(), escape < beginning ? escape : beginning + so_far[0] % 4);
  }
  for (const std::string& spelling : spellings[0])
    add_openings(spellings.subspan(1), wraps, so_far + spelling);
  if (!wraps || so_far.empty()) return;
  for (const std::string_view line_break : line_break_spellings)
    add_openings(spellings, false, so_far + std::string(line_break));
}

void SecretMatcher::add_pattern(Symbols symbols, size_t index) {
  std::array<Strings, beginning> spellings;
  for (size_t i = 0; i < beginning; ++i) spellings[i] = spellings_of(symbols[i]);
  add_openings(spellings, symbols[0].mask != 0, "");
  for (const char c : std::string(base64_digits) + "-_%\\") alphabet_.set(static_cast<uint8_t>(c));
  for (const Symbol& symbol : symbols) {
    if (!symbol.mask) alphabet_.set(symbol.want);
  }
  by_first_.resize(128);
  for (char c = ' '; c <= '~'; ++c) {
    if (accepts(symbols[0], c)) by_first_[c].push_back({symbols_.size(), symbols.size(), index});
  }
  symbols_.insert(symbols_.end(), symbols.begin(), symbols.end());
  longest_ = std::max(longest_, symbols.size());
}

// Calls `visit` with each pattern that `text` might start with.
template <class Visit>
void SecretMatcher::each_candidate(std::string_view text, const Visit& visit) const {
  size_t width = 0;
  for (int depth = 0; depth <= (begins_escape(text[0]) ? deepest_escape : 0); ++depth) {
    const Spelt first = spelt_at(text, depth, false);
    if (std::exchange(width, first.width) == first.width) continue;
    for (const Pattern& pattern : by_first_[first.character & 0x7f]) {
      const Symbols symbols = Symbols(symbols_).subspan(pattern.start, pattern.size);
      if (!is_ruled_out(symbols, text)) visit(symbols, pattern.key);
    }
  }
}

void SecretMatcher::find_at(std::string_view text, size_t at, std::vector<Match>& matches) const {
  Match longest{at};
  each_candidate(text.substr(at), [&](Symbols symbols, size_t key) {
    Comparison comparison(symbols, text.substr(at), false);
    if (comparison.matches() && comparison.width() > longest.with_fake.size())
      longest = {at, comparison.with_fake(), key};
  });
  if (!longest.with_fake.empty()) matches.push_back(std::move(longest));
}

std::vector<SecretMatcher::Match> SecretMatcher::find(std::string_view text, size_t stop) const {
  std::vector<Match> matches;
  if (empty()) return matches;
  for (size_t at = 0; (at = openings_.find(text, at)) < std::min(stop, text.size()); ++at)
    find_at(text, at, matches);
  return matches;
}

void SecretMatcher::overwrite(std::string& whole, Hits& hits) const {
  refresh();
  const std::vector<Match> matches = find(whole, whole.size());
  for (auto match = matches.rbegin(); match != matches.rend(); ++match) {
    whole.replace(match->at, match->with_fake.size(), match->with_fake);
    hits.insert(match->key);
  }
  if (next_) next_->overwrite(whole, hits);
}

bool SecretMatcher::finds_any(std::string_view whole) const {
  refresh();
  return !find(whole, whole.size()).empty() || (next_ && next_->finds_any(whole));
}

// How far back an unfinished key could start. Escapes and line breaks make a key longer.
size_t SecretMatcher::earliest_unfinished(std::string_view text) const {
  const size_t reach = (longest_ + 1) * widest_escape * widest_escape;
  size_t left = longest_ + widest_escape;
  size_t at = text.size();
  for (; at > 0 && left > 0 && text.size() - at < reach; --at) {
    const char c = text[at - 1];
    if (begins_escape(c)) {
      left += widest_escape;
    } else if (alphabet_[static_cast<uint8_t>(c)]) {
      left -= c != ' ';
    } else if (c != ' ' && !is_line_end(c)) {
      break;
    }
  }
  return at;
}

// Whether `text` ends before `count` more characters of a key could have.
bool SecretMatcher::is_short_of(size_t count, bool wraps, std::string_view text) const {
  for (; count > 0; --count) {
    if (wraps) text.remove_prefix(line_break_width(text, true));
    const Spelt spelt = spelt_at(text, deepest_escape, true);
    if (!spelt.width) return true;
    // What looks like an escape may be the key's own characters.
    if (spelt.width == 1 && !alphabet_[static_cast<uint8_t>(spelt.character)]) break;
    // Read another way, this may be the key's own and the start of an escape.
    if (spelt.width > 1 && begins_escape(spelt.character)) count += widest_escape;
    text.remove_prefix(spelt.width);
  }
  return false;
}

SecretMatcher::Tail SecretMatcher::tail_of(std::string_view text) const {
  Tail tail{text.size(), text.size(), text.size()};
  if (empty()) return tail;
  for (size_t at = earliest_unfinished(text); at < tail.opened; ++at) {
    if (at + 1 < text.size() && !openings_.may_start_with(&text[at])) continue;
    const std::string_view rest = text.substr(at);
    const auto note = [&](bool opened, bool unbroken) {
      tail.possible = std::min(tail.possible, at);
      if (opened || unbroken) tail.unbroken = std::min(tail.unbroken, at);
      if (opened) tail.opened = at;
    };
    if (!spelt_at(rest, deepest_escape, true).width) note(false, true);
    each_candidate(rest, [&](Symbols symbols, size_t /*key*/) {
      Comparison start(symbols.first(beginning), rest, true);
      if (!start.matches()) return;
      if (start.ran_out()) return note(false, !start.crossed_line());
      if (is_short_of(symbols.size() - beginning, symbols[0].mask != 0, rest.substr(start.width())))
        note(true, true);
    });
  }
  return tail;
}

}  // namespace keymoat::inline proxy
