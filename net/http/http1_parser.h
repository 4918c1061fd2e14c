// Strict HTTP/1.1 parsing: Beast's parser, plus refusals of what it would let through.
#pragma once

#include <memory>

#include "base/buffer.h"
#include "net/http/http.h"

namespace keymoat::inline net {

struct Http1Head : Message {
  std::string method;  // of a request
  std::string target;
  int status = 0;  // of a response
  std::string phrase;
  bool is_1_0 = false;
  bool keep_alive = false;
  bool ends_at_close = false;
};

// Reads one message after another from the same input.
class Http1Parser {
 public:
  enum class Expect { request, response, response_without_body };

  Http1Parser();
  ~Http1Parser();

  // False until the whole head is in `input`. Then fills in `head`, which must be empty, hop-by-hop
  // headers included.
  Result<bool> head(Buffer& input, Expect expect, Http1Head& head);

  // The body bytes that are in `input`, without their framing.
  Result<BodyChunk> body(Buffer& input);

  bool is_done() const { return !reading_; }
  Headers& trailers() { return trailers_; }

 private:
  class Reading;
  template <bool IsRequest>
  class BeastReading;

  Result<size_t> find_end_of_head(std::string_view text);

  std::unique_ptr<Reading> reading_;  // null between messages
  size_t scanned_ = 0;
  Buffer chunks_;
  Headers trailers_;
};

}  // namespace keymoat::inline net
