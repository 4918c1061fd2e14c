#include <nghttp2/nghttp2.h>

#include "base/openssl.h"
#include "base/text.h"
#include "net/http/http2_session.h"

namespace keymoat::inline net {
namespace {

constexpr size_t max_waiting_heads = 64;
// A connection that was silent so long, until a request was given up, gets no new ones.
constexpr Duration telling_silence(500);

// nghttp2 copies these, and puts the names in lower case.
template <class List>
void add_fields(std::vector<nghttp2_nv>& fields, const List& headers) {
  for (const auto& header : headers) {
    // A key in the compression table could be guessed from the size of later requests.
    const uint8_t flags = header.holds_secret ? NGHTTP2_NV_FLAG_NO_INDEX : NGHTTP2_NV_FLAG_NONE;
    fields.push_back({const_cast<uint8_t*>(octets(header.name)),
                      const_cast<uint8_t*>(octets(header.value)), header.name.size(),
                      header.value.size(), flags});
  }
}

}  // namespace

Http2Stream::Http2Stream(Http2Session& session, int32_t id) : session_(session), id_(id) {
  if (id_) session_.streams_[id_] = this;
  if (!id_) ++session_.unsent_streams_;
}

Http2Stream::~Http2Stream() {
  if (!id_) --session_.unsent_streams_;
  session_.streams_.erase(id_);
  session_.last_used_ = Clock::now();
  if (id_ <= 0 || closed_) return;
  if (session_.last_used_ - std::max(opened_, session_.last_heard_) > telling_silence &&
      !has_final_head_)
    session_.seems_hung_ = true;
  // curl fails a request whose stream is reset before it has sent the body, even after the answer.
  if (session_.accept_ && end_sent_ && ends_unaided_) return;
  // A server that has answered in full may tell the client to stop sending, without an error.
  const uint32_t code = !session_.accept_ ? NGHTTP2_CANCEL
                        : end_sent_       ? NGHTTP2_NO_ERROR
                                          : NGHTTP2_INTERNAL_ERROR;
  nghttp2_submit_rst_stream(session_.session_.get(), NGHTTP2_FLAG_NONE, id_, code);
  session_.has_output_.notify();
}

Http2Head& Http2Stream::arriving() {
  if (!arriving_) arriving_ = std::make_unique<Http2Head>();
  return *arriving_;
}

void Http2Stream::end_header_block(bool ends_stream) {
  Http2Head& head = arriving();
  std::unique_ptr<Http2Head> arrived = std::move(arriving_);
  arriving_size_ = 0;
  if (const std::string* length = find_header(head.headers, "content-length")) {
    head.length = parse_number(*length);
  }
  if (has_final_head_) {
    failed_ = failed_ || head.too_large || head.has_invalid_header;
    trailers_ = std::move(head.headers);
    remove_hop_headers(trailers_);
    return;
  }
  has_final_head_ = head.status / 100 != 1;
  head.has_body = has_final_head_ && !ends_stream;
  ends_unaided_ = head.length && *head.length <= NGHTTP2_INITIAL_WINDOW_SIZE &&
                  !find_header(head.headers, "expect");
  if (heads_.size() < max_waiting_heads) return heads_.push_back(std::move(arrived));
  failed_ = true;
}

Async<std::unique_ptr<Http2Head>> Http2Stream::next_head() {
  while (heads_.empty() && !failed_) co_await changed_.wait();
  if (heads_.empty()) co_return nullptr;
  std::unique_ptr<Http2Head> head = std::move(heads_.front());
  heads_.erase(heads_.begin());
  co_return std::move(head);
}

void Http2Stream::send_head(std::span<const HeaderView> first_headers, const Message& message,
                            bool interim) {
  std::vector<nghttp2_nv> fields;
  fields.reserve(first_headers.size() + message.headers.size() + 1);
  add_fields(fields, first_headers);
  add_fields(fields, message.headers);
  const Decimal length(message.length.value_or(0));
  if (message.length) add_fields(fields, std::array{HeaderView{"content-length", length}});
  nghttp2_data_provider provider{};
  provider.read_callback = [](nghttp2_session*, int32_t id, uint8_t* bytes, size_t size,
                              uint32_t* flags, nghttp2_data_source*, void* user) -> ssize_t {
    Http2Stream* stream = static_cast<Http2Session*>(user)->find(id);
    if (!stream) return NGHTTP2_ERR_DEFERRED;  // its reset is on the way
    return stream->give_data({reinterpret_cast<char*>(bytes), size}, *flags);
  };
  sends_body_ = message.has_body;
  const nghttp2_data_provider* body = sends_body_ ? &provider : nullptr;
  nghttp2_session* session = session_.session_.get();
  int outcome = 0;
  if (interim) {
    outcome =
        nghttp2_submit_headers(session, 0, id_, nullptr, fields.data(), fields.size(), nullptr);
  } else if (id_) {
    outcome = nghttp2_submit_response(session, id_, fields.data(), fields.size(), body);
  } else {
    --session_.unsent_streams_;
    outcome = id_ =
        nghttp2_submit_request(session, nullptr, fields.data(), fields.size(), body, nullptr);
    session_.streams_[id_] = this;
  }
  failed_ = failed_ || outcome < 0 || session_.over_;
  closed_ = closed_ || id_ < 0 || session_.over_;
  session_.has_output_.notify();
}

long Http2Stream::give_data(std::span<char> room, uint32_t& flags) {
  const size_t size = output_.view().copy(room.data(), room.size());
  output_.consume(size);
  if (!output_.empty()) return static_cast<long>(size);
  output_.shrink();
  changed_.notify();
  if (!output_finished_) return size ? static_cast<long>(size) : long{NGHTTP2_ERR_DEFERRED};
  flags |= NGHTTP2_DATA_FLAG_EOF;
  if (!output_trailers_.empty()) {
    flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
    std::vector<nghttp2_nv> fields;
    add_fields(fields, output_trailers_);
    if (nghttp2_submit_trailer(session_.session_.get(), id_, fields.data(), fields.size()) != 0) {
      return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
  }
  return static_cast<long>(size);
}

Async<> Http2Stream::failure() {
  while (!failed_) co_await changed_.wait();
}

std::string Http2Stream::fault() const {
  const std::string code = std::string(" (") + nghttp2_http2_strerror(error_code_) + ")";
  if (refused_) return "the stream was refused unread";
  if (reset_by_peer_) return "the stream was reset" + code;
  if (broke_the_rules()) return "the stream broke the rules of HTTP/2" + code;
  return closed_ ? "the connection ended" : "the trailers are too large, or the heads too many";
}

Result<BodyChunk> Http2Stream::take() {
  const std::string_view data = input_.view();
  if (data.empty() && !input_ended_ && failed_) return Error{fault()};
  input_.consume(data.size());
  if (!data.empty() && !input_ended_) {
    nghttp2_session_consume_stream(session_.session_.get(), id_, data.size());
    session_.has_output_.notify();
  }
  return BodyChunk{data, input_ended_};
}

Async<> Http2Stream::more() {
  input_.shrink();
  while (input_.empty() && !input_ended_ && !failed_) co_await changed_.wait();
}

void Http2Stream::put(std::string_view data) {
  if (sends_body_) output_.append(data);
}

void Http2Stream::finish(const Headers& trailers) {
  output_trailers_ = trailers;
  output_finished_ = true;
}

Async<bool> Http2Stream::flush() {
  if (sends_body_) nghttp2_session_resume_data(session_.session_.get(), id_);
  session_.has_output_.notify();
  while (!end_sent_ && !failed_ && (output_finished_ || !output_.empty())) co_await changed_.wait();
  co_return end_sent_ || !failed_;
}

}  // namespace keymoat::inline net
