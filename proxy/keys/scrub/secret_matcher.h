// Finds real keys in bytes, and overwrites each with its fake in the same spelling.
//
// A key is looked for as it is, as UTF-16, and as base64 at each of three alignments, which may be
// wrapped into lines. In each, any character may be percent- or JSON-escaped, once or twice. The
// length never changes, so the framing inside a body (gRPC, git, Content-Length) stays true.
//
// A sandbox can have a host echo its guesses, and watch what is held back and how long a search
// takes. Both therefore depend only on a key's shape and on its first four characters.
#pragma once

#include <bitset>
#include <functional>
#include <set>
#include <span>
#include <vector>

#include "base/prefix_filter.h"
#include "base/text.h"
#include "vault-adapters/secret.h"

namespace keymoat::inline proxy {

// The indexes of the keys that were found.
using Hits = std::set<size_t>;

class SecretMatcher {
 public:
  // `refresh` may clear and add keys. It is called before each search.
  //
  // `next` is searched once these are overwritten. It is for text that a sandbox may have a hand in
  // choosing: were that compared with real keys, it could be made a guess at a part of one.
  explicit SecretMatcher(
      std::function<void()> refresh = [] {}, const SecretMatcher* next = nullptr)
      : refresh_(std::move(refresh)), next_(next) {}
  SecretMatcher(const SecretMatcher&) = delete;
  virtual ~SecretMatcher() = default;
  void refresh() const { refresh_(); }
  const SecretMatcher* next() const { return next_; }
  virtual bool empty() const { return symbols_.empty(); }

  // A fake of another length is cut, or padded with x. Of both, the first `skipped` characters
  // are left out.
  void add(const Secret& real, std::string_view fake, size_t index, size_t skipped = 0);
  // As S3 quotes a request whose signature it rejects: "41 51 6f ...".
  void add_spaced_hex(const Secret& real, size_t index);
  void clear();

  struct Match {
    size_t at;
    std::string with_fake = {};
    size_t key = 0;
  };
  // The keys that start before `stop`, in order. They may overlap. This and `tail_of` leave out
  // `next`, and do not refresh.
  virtual std::vector<Match> find(std::string_view text, size_t stop) const;
  void overwrite(std::string& whole, Hits& hits) const;
  bool finds_any(std::string_view whole) const;

  // Where the tail starts that more bytes could turn into a key; the size if there is none.
  struct Tail {
    size_t possible;
    size_t unbroken;  // leaving out fewer than four characters with a line's end after them
    size_t opened;    // leaving out fewer than four characters
  };
  virtual Tail tail_of(std::string_view text) const;

  // One character of a key: a literal one if `mask` is 0, else those bits of a base64 digit.
  struct Symbol {
    uint8_t want;
    uint8_t put;
    uint8_t mask;
  };

 private:
  struct Pattern {
    size_t start;  // in `symbols_`
    size_t size;
    size_t key;
  };

  void add_pattern(std::span<const Symbol> symbols, size_t index);
  void add_openings(std::span<const Strings> spellings, bool wraps, const std::string& so_far);
  template <class Visit>
  void each_candidate(std::string_view text, const Visit& visit) const;
  void find_at(std::string_view text, size_t at, std::vector<Match>& matches) const;
  size_t earliest_unfinished(std::string_view text) const;
  bool is_short_of(size_t count, bool wraps, std::string_view text) const;

  std::function<void()> refresh_;
  const SecretMatcher* next_;
  LockedVector<Symbol> symbols_;
  std::vector<std::vector<Pattern>> by_first_;  // character
  size_t longest_ = 0;

  PrefixFilter openings_;  // the first four bytes of any spelling of any key
  std::bitset<256> alphabet_;
};

}  // namespace keymoat::inline proxy
