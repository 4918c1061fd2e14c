#include "net/http/http1_wire.h"

#include <array>
#include <charconv>

namespace keymoat::inline net {

Async<Result<bool>> Http1Wire::read_head(Http1Parser::Expect expect, Http1Head& head) {
  for (;;) {
    Result<bool> is_whole = parser_.head(stream_->input(), expect, head);
    reads_until_close_ = head.has_body && head.ends_at_close;
    if (!is_whole || *is_whole) co_return std::move(is_whole);
    last_read_ = co_await stream_->fill();
    co_await InStep();
    if (last_read_ == ReadResult::data) continue;
    if (stream_->input().empty()) co_return false;
    co_return Error{"the connection ended inside a head"};
  }
}

void Http1Wire::go_raw() {
  raw_ = true;
  framing_ = Framing::close;
}

Result<BodyChunk> Http1Wire::take() {
  if (raw_) {
    const std::string_view data = stream_->input().view();
    stream_->input().consume(data.size());
    return BodyChunk{data, last_read_ != ReadResult::data};
  }
  auto chunk = parser_.body(stream_->input());
  if (!chunk || chunk->last || !chunk->data.empty() || last_read_ == ReadResult::data) return chunk;
  if (reads_until_close_ && (last_read_ == ReadResult::closed || stream_->closed_unannounced()))
    return BodyChunk{{}, true};
  return Error{"the connection ended before the body did"};
}

Async<> Http1Wire::more() { last_read_ = co_await stream_->fill(); }

void Http1Wire::write_headers(const Headers& headers) {
  Buffer& out = stream_->output();
  for (const Header& header : headers) {
    out.append(header.name, ": ", header.value, "\r\n");
  }
}

void Http1Wire::end_head(const Message& message, Framing framing) {
  Buffer& out = stream_->output();
  write_headers(message.headers);
  if (framing == Framing::chunks) {
    out.append("Transfer-Encoding: chunked\r\n");
  } else if (message.length) {
    out.append("Content-Length: ", Decimal(*message.length), "\r\n");
  }
  out.append("\r\n");
  framing_ = framing;
  finished_ = false;
}

void Http1Wire::put(std::string_view data) {
  if (data.empty() || framing_ == Framing::none) return;  // an empty chunk would end the body
  Buffer& out = stream_->output();
  if (framing_ != Framing::chunks) return out.append(data);
  std::array<char, 16> size{};
  const char* end = std::to_chars(size.begin(), size.end(), data.size(), 16).ptr;
  out.append(std::string_view(size.data(), end), "\r\n", data, "\r\n");
}

void Http1Wire::finish(const Headers& trailers) {
  if (framing_ == Framing::chunks) {
    stream_->output().append("0\r\n");
    write_headers(trailers);
    stream_->output().append("\r\n");
  }
  finished_ = true;
}

}  // namespace keymoat::inline net
