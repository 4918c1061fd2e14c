// A model's reply as server-sent events, each with a few characters of its text. Those are scrubbed
// as one stream. Events wait only while that text ends in a word that starts as a key does.
#pragma once

#include <deque>

#include "proxy/keys/scrub/filter.h"
#include "proxy/keys/scrub/scrubber.h"

namespace keymoat::inline proxy {

class DeltaBody final : public BodyFilter {
 public:
  DeltaBody(BodySource& inner, const SecretMatcher& matcher, Hits& hits)
      : BodyFilter(inner), text_(matcher, hits, Scrubber::Hold::from_fourth_character) {}

  Result<BodyChunk> take() override;

 private:
  // Bytes of `held_` that are text, and that the scrubber has not yet given back.
  struct Gap {
    size_t at;
    size_t size;
  };

  void read_line(size_t start, size_t end);
  void scrub_text(bool last);

  Scrubber text_;
  Buffer unscrubbed_;  // the text of the newest gaps
  std::string held_;
  size_t released_ = 0;    // of `held_`, by the last `take`
  size_t line_start_ = 0;  // of the first line that has not been read
  std::deque<Gap> gaps_;
};

}  // namespace keymoat::inline proxy
