#include "net/http/http2_session.h"

#include <nghttp2/nghttp2.h>

#include "base/blocks.h"
#include "base/openssl.h"
#include "base/owned.h"
#include "base/text.h"

namespace keymoat::inline net {
namespace {

// What a stream may buffer. Clients are on loopback; origins are a round trip away.
constexpr uint32_t client_window = 128 * kib;
constexpr uint32_t origin_window = 512 * kib;
constexpr size_t max_queued_frames = 4096;

// A client may give up this many unanswered requests at once, and then one in each interval.
constexpr int max_resets = 1000;
constexpr Duration reset_interval(30);

// nghttp2 has the same limit, if it is new enough, but counts the resets of answered requests too.
// curl sends one after each response that has no body.
template <class Option>
void lift_reset_limit(Option* option) {
  if constexpr (requires { nghttp2_option_set_stream_reset_rate_limit(option, 0, 0); })
    nghttp2_option_set_stream_reset_rate_limit(option, UINT32_MAX, UINT32_MAX);
}

// Clients pass on the blanks around a value, as in "Bearer $UNSET", and some origins do too. They
// are dropped, as in HTTP/1.1. Before version 1.50 nghttp2 does not object to them.
template <class Option>
void accept_blanks_around_values(Option* option) {
  if constexpr (requires {
                  nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option, 1);
                })
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(option, 1);
}

}  // namespace

struct Http2Session::Callbacks {
  static Http2Session& of(void* user) { return *static_cast<Http2Session*>(user); }

  static int begin_headers(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) return 0;
    of(user).accept_(std::make_unique<Http2Stream>(of(user), frame->hd.stream_id));
    return 0;
  }

  static int header(nghttp2_session* /*session*/, const nghttp2_frame* frame, const uint8_t* name,
                    size_t name_size, const uint8_t* value, size_t value_size, uint8_t /*flags*/,
                    void* user) {
    Http2Stream* stream = of(user).find(frame->hd.stream_id);
    if (!stream) return 0;
    Http2Head& head = stream->arriving();
    stream->arriving_size_ += name_size + value_size + 4;
    if (stream->arriving_size_ > 4 * max_head) return NGHTTP2_ERR_CALLBACK_FAILURE;
    // Cookies may come as one header each, so there is room for more than HTTP/1.1 has.
    head.too_large = stream->arriving_size_ > max_head || head.headers.size() > 2 * max_headers;
    if (head.too_large) return 0;
    const std::string_view key = as_text(name, name_size);
    const std::string_view text = trim(as_text(value, value_size));
    if (key[0] != ':') {
      if (head.headers.empty()) head.headers.reserve(12);
      head.headers.emplace_back(key, text);
    } else if (key == ":status") {
      head.status = static_cast<int>(parse_number(text).value_or(0));
    } else if (key == ":method") {
      head.method = text;
    } else if (key == ":scheme") {
      head.scheme = text;
    } else if (key == ":authority") {
      head.authority = text;
    } else if (key == ":path") {
      head.path = text;
    }
    return 0;
  }

  // A request is answered with the reason. It must not pass, since nghttp2 only drops the header.
  static int invalid_header(nghttp2_session* /*session*/, const nghttp2_frame* frame,
                            const uint8_t* /*name*/, size_t name_size, const uint8_t* /*value*/,
                            size_t value_size, uint8_t /*flags*/, void* user) {
    Http2Stream* stream = of(user).find(frame->hd.stream_id);
    if (!stream || !of(user).accept_) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    stream->arriving().has_invalid_header = true;
    stream->arriving_size_ += name_size + value_size + 4;
    return stream->arriving_size_ > 4 * max_head ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
  }

  static bool ends_stream(const nghttp2_frame* frame) {
    return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
           frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
  }

  static int frame_received(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
    Http2Stream* stream = of(user).find(frame->hd.stream_id);
    if (!stream) return 0;
    if (frame->hd.type == NGHTTP2_HEADERS) stream->end_header_block(ends_stream(frame));
    if (frame->hd.type == NGHTTP2_RST_STREAM) {
      stream->reset_by_peer_ = true;
      if (of(user).accept_ && !stream->end_sent_ && !of(user).admits_reset())
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    if (ends_stream(frame) && !stream->failed_) stream->input_ended_ = true;
    stream->changed_.notify();
    return 0;
  }

  // The connection's window reopens at once, so that one stalled stream cannot stall the others.
  static int data(nghttp2_session* session, uint8_t /*flags*/, int32_t id, const uint8_t* bytes,
                  size_t size, void* user) {
    if (Http2Stream* stream = of(user).find(id)) {
      stream->input_.append(as_text(bytes, size));
      stream->changed_.notify();
    }
    return nghttp2_session_consume_connection(session, size);
  }

  static int frame_sent(nghttp2_session* /*session*/, const nghttp2_frame* frame, void* user) {
    Http2Stream* stream = of(user).find(frame->hd.stream_id);
    if (stream && frame->hd.type == NGHTTP2_HEADERS) stream->head_sent_ = true;
    if (!stream || !ends_stream(frame)) return 0;
    stream->end_sent_ = true;
    stream->changed_.notify();
    return 0;
  }

  static int stream_closed(nghttp2_session* /*session*/, int32_t id, uint32_t error, void* user) {
    Http2Stream* stream = of(user).find(id);
    if (!stream) return 0;
    stream->closed_ = true;
    stream->failed_ = stream->failed_ || !stream->input_ended_ || !stream->end_sent_;
    // HPACK can make a large head of a few bytes, and many may be reset before any is looked at.
    if (stream->failed_ && of(user).accept_) {
      stream->heads_.clear();
      stream->arriving_.reset();
      stream->trailers_ = {};
    }
    stream->error_code_ = error;
    // nghttp2 gives this code to the streams that a GOAWAY leaves out, too.
    stream->refused_ = error == NGHTTP2_REFUSED_STREAM;
    stream->changed_.notify();
    return 0;
  }

  static nghttp2_session* make_session(Http2Session& owner) {
    nghttp2_session_callbacks* table = nullptr;
    nghttp2_option* option = nullptr;
    const int failed = nghttp2_session_callbacks_new(&table) | nghttp2_option_new(&option);
    const Owned<nghttp2_session_callbacks, nghttp2_session_callbacks_del> table_owner(table);
    const Owned<nghttp2_option, nghttp2_option_del> option_owner(option);
    if (failed) throw std::bad_alloc();
    nghttp2_session_callbacks_set_on_begin_headers_callback(table, begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(table, header);
    nghttp2_session_callbacks_set_on_invalid_header_callback(table, invalid_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(table, frame_received);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(table, data);
    nghttp2_session_callbacks_set_on_frame_send_callback(table, frame_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(table, stream_closed);
    nghttp2_option_set_no_auto_window_update(option, 1);
    lift_reset_limit(option);
    accept_blanks_around_values(option);
    nghttp2_option_set_no_closed_streams(option, 1);
    nghttp2_option_set_max_send_header_block_length(option, 2 * max_head);
    nghttp2_session* session = nullptr;
    const auto make = owner.accept_ ? nghttp2_session_server_new3 : nghttp2_session_client_new3;
    nghttp2_mem memory{nullptr, [](size_t size, void*) { return take_block(size); },
                       [](void* block, void*) { return_block(block); },
                       [](size_t count, size_t size, void*) { return std::calloc(count, size); },
                       [](void* block, size_t size, void*) { return std::realloc(block, size); }};
    if (make(&session, table, &owner, option, &memory) != 0) throw std::bad_alloc();
    return session;
  }
};

Http2Session::Http2Session(std::unique_ptr<Stream> stream, Accept accept)
    : stream_(std::move(stream)),
      accept_(std::move(accept)),
      session_(Callbacks::make_session(*this), nghttp2_session_del) {
  const std::array<nghttp2_settings_entry, 3> settings{
      {{NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, max_streams},
       {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, accept_ ? client_window : origin_window},
       {NGHTTP2_SETTINGS_ENABLE_PUSH, 0}}};
  nghttp2_submit_settings(session_.get(), NGHTTP2_FLAG_NONE, settings.data(), accept_ ? 2 : 3);
  nghttp2_session_set_local_window_size(session_.get(), NGHTTP2_FLAG_NONE, 0, 16 * mib);
  tasks_.spawn(run());
}

Http2Session::~Http2Session() = default;

Http2Stream* Http2Session::find(int32_t id) const {
  const auto found = streams_.find(id);
  return found == streams_.end() ? nullptr : found->second;
}

Async<> Http2Session::run() {
  {
    Async<> reading = read();
    Async<> writing = write();
    co_await FirstOf(reading, writing);
    if (writing.done() && !accept_) take_last_input();
  }
  over_ = true;
  for (const auto& entry : streams_) {
    entry.second->closed_ = entry.second->failed_ = true;
    entry.second->changed_.notify();
  }
  finished_.notify();
}

bool Http2Session::admits_reset() {
  const Clock::time_point now = Clock::now();
  resets_paid_off_at_ = std::max(resets_paid_off_at_, now) + reset_interval;
  return resets_paid_off_at_ - now <= max_resets * reset_interval;
}

bool Http2Session::take_input() {
  const std::string_view input = stream_->input().view();
  if (nghttp2_session_mem_recv(session_.get(), octets(input), input.size()) < 0) return false;
  stream_->input().consume(input.size());
  return true;
}

// A write can fail before we have read what the origin sent as it closed: its last answers, and the
// GOAWAY that says which requests may be sent again.
void Http2Session::take_last_input() {
  constexpr int max_blocks = 128;
  for (int block = 0; block < max_blocks; ++block) {
    stream_->socket().watch().assume_readable();
    if (stream_->receive() != ReadResult::data || !take_input()) return;
  }
}

Async<> Http2Session::read() {
  for (ReadResult read = ReadResult::data; read == ReadResult::data;
       read = co_await stream_->fill()) {
    if (!take_input()) co_return;
    last_heard_ = Clock::now();
    seems_hung_ = false;
    // A peer that provokes frames and never reads them.
    if (nghttp2_session_get_outbound_queue_size(session_.get()) > max_queued_frames) co_return;
    has_output_.notify();
  }
}

Async<> Http2Session::write() {
  Buffer& output = stream_->output();
  while (nghttp2_session_want_read(session_.get()) || nghttp2_session_want_write(session_.get())) {
    const uint8_t* bytes = nullptr;
    for (ssize_t size = 1; size > 0 && output.size() < Stream::block;) {
      size = nghttp2_session_mem_send(session_.get(), &bytes);
      if (size < 0) co_return;
      if (size > 0) output.append(as_text(bytes, size));
    }
    if (output.empty()) {
      co_await has_output_.wait();
      continue;
    }
    const bool sent = co_await stream_->flush();
    if (!sent) co_return;
  }
}

Async<> Http2Session::ended(Duration idle) {
  while (!is_spent(Clock::now() - idle)) {
    Async<> finishing = until(finished_);
    Async<> waiting = pause_for(streams_.empty() ? last_used_ + idle - Clock::now() : idle);
    co_await FirstOf(finishing, waiting);
  }
}

void Http2Session::take_no_more() {
  nghttp2_submit_goaway(session_.get(), NGHTTP2_FLAG_NONE,
                        nghttp2_session_get_last_proc_stream_id(session_.get()), NGHTTP2_NO_ERROR,
                        nullptr, 0);
  has_output_.notify();
}

bool Http2Session::has_room() const {
  const uint32_t theirs =
      nghttp2_session_get_remote_settings(session_.get(), NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
  return !over_ && !seems_hung_ && nghttp2_session_check_request_allowed(session_.get()) &&
         streams_.size() + unsent_streams_ < std::min(theirs, max_streams);
}

bool Http2Session::is_spent(Clock::time_point idle_since) const {
  return over_ || (streams_.empty() && last_used_ <= idle_since);
}

}  // namespace keymoat::inline net
