// One HTTP/2 connection on nghttp2, for either role, and its streams.
//
// A stream's window is reopened only as its data is taken, and `flush` waits for the peer's
// window, so a slow reader on one side slows the writer on the other.
#pragma once

#include <boost/unordered/unordered_flat_map.hpp>

#include "net/http/http.h"
#include "net/runtime/task_group.h"
#include "net/stream.h"

struct nghttp2_session;

namespace keymoat::inline net {

class Http2Session;

struct Http2Head : Message {
  // The pseudo-headers. nghttp2 refuses one that is repeated, unknown, empty or out of place.
  std::string method;
  std::string scheme;
  std::string authority;
  std::string path;
  int status = 0;

  bool too_large = false;
  bool has_invalid_header = false;  // which is left out
};

struct HeaderView {
  std::string_view name;
  std::string_view value;
  bool holds_secret = false;
};

class Http2Stream final : public BodySource, public BodySink {
 public:
  // A client's stream gets its id from `send_head`.
  explicit Http2Stream(Http2Session& session, int32_t id = 0);
  Http2Stream(const Http2Stream&) = delete;
  ~Http2Stream() override;

  // Null if the stream failed first.
  Async<std::unique_ptr<Http2Head>> next_head();
  void send_head(std::span<const HeaderView> first_headers, const Message& message,
                 bool interim = false);

  // Ends when the peer resets the stream or the connection is lost.
  Async<> failure();
  bool broke_the_rules() const { return error_code_ && !reset_by_peer_ && !refused_; }
  // Why it failed.
  std::string fault() const;
  // Whether the peer cannot have processed it: by REFUSED_STREAM, by a GOAWAY that leaves it out
  // (RFC 9113, section 8.7), or because its head never left.
  bool was_refused() const { return refused_ || (failed_ && closed_ && !head_sent_); }

  Result<BodyChunk> take() override;
  Async<> more() override;
  Headers& trailers() override { return trailers_; }

  void put(std::string_view data) override;
  void finish(const Headers& trailers) override;
  Async<bool> flush() override;

 private:
  friend class Http2Session;

  Http2Head& arriving();
  void end_header_block(bool ends_stream);
  long give_data(std::span<char> room, uint32_t& flags);

  Http2Session& session_;
  int32_t id_;
  Clock::time_point opened_ = Clock::now();
  Event changed_;
  bool closed_ = false;
  bool failed_ = false;
  bool refused_ = false;
  bool head_sent_ = false;
  bool reset_by_peer_ = false;
  uint32_t error_code_ = 0;

  std::unique_ptr<Http2Head> arriving_;
  size_t arriving_size_ = 0;
  std::vector<std::unique_ptr<Http2Head>> heads_;
  bool has_final_head_ = false;
  bool ends_unaided_ = false;  // the peer can send the rest of its body with no word from us
  Buffer input_;
  Headers trailers_;
  bool input_ended_ = false;

  bool sends_body_ = false;
  Buffer output_;
  Headers output_trailers_;
  bool output_finished_ = false;
  bool end_sent_ = false;
};

class Http2Session {
 public:
  static constexpr uint32_t max_streams = 256;

  // Called from inside nghttp2 with each stream that a client opens, so it must only queue work.
  using Accept = std::function<void(std::unique_ptr<Http2Stream>)>;

  // A server if it has `accept`. Its streams must not outlive it.
  Http2Session(std::unique_ptr<Stream> stream, Accept accept = nullptr);
  Http2Session(const Http2Session&) = delete;
  ~Http2Session();

  // Ends when the connection does, or has had no stream for `idle`.
  Async<> ended(Duration idle);

  // Tells the peer that the streams it has opened are the last.
  void take_no_more();

  bool has_room() const;
  bool is_spent(Clock::time_point idle_since) const;
  const std::string& address() const { return stream_->socket().peer; }

 private:
  friend class Http2Stream;
  struct Callbacks;

  Async<> run();
  Async<> read();
  Async<> write();
  bool take_input();
  void take_last_input();
  bool admits_reset();
  Http2Stream* find(int32_t id) const;

  std::unique_ptr<Stream> stream_;
  Accept accept_;
  boost::unordered_flat_map<int32_t, Http2Stream*> streams_;
  size_t unsent_streams_ = 0;  // which have no id yet
  std::shared_ptr<nghttp2_session> session_;
  Clock::time_point last_used_ = Clock::now();
  Clock::time_point last_heard_ = {};
  Clock::time_point resets_paid_off_at_ = {};
  bool seems_hung_ = false;
  bool over_ = false;
  Event has_output_;
  Event finished_;
  TaskGroup tasks_;
};

}  // namespace keymoat::inline net
