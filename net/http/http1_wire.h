// One HTTP/1.1 connection, for either role: heads in, and bodies in and out with fresh framing.
#pragma once

#include "net/http/http1_parser.h"
#include "net/stream.h"

namespace keymoat::inline net {

class Http1Wire final : public BodySource, public BodySink {
 public:
  enum class Framing { none, length, chunks, close };

  explicit Http1Wire(std::unique_ptr<Stream> stream) : stream_(std::move(stream)) {}

  Stream& stream() { return *stream_; }
  std::unique_ptr<Stream> release() { return std::move(stream_); }

  // Fills in `head`. False if the peer closed before sending any of it.
  Async<Result<bool>> read_head(Http1Parser::Expect expect, Http1Head& head);

  // Queues the headers and the framing of a head whose first lines are in the output already.
  void end_head(const Message& message, Framing framing);

  // After a 101: from here on, both bodies are the connection's raw bytes.
  void go_raw();

  bool read_whole_message() const { return parser_.is_done(); }
  bool wrote_whole_message() const { return finished_ && stream_->is_flushed(); }

  Result<BodyChunk> take() override;
  Async<> more() override;
  Headers& trailers() override { return parser_.trailers(); }

  void put(std::string_view data) override;
  void finish(const Headers& trailers) override;
  Async<bool> flush() override { return stream_->flush(); }

 private:
  void write_headers(const Headers& headers);

  std::unique_ptr<Stream> stream_;
  Http1Parser parser_;
  ReadResult last_read_ = ReadResult::data;
  bool reads_until_close_ = false;
  bool raw_ = false;
  Framing framing_ = Framing::none;
  bool finished_ = true;
};

}  // namespace keymoat::inline net
