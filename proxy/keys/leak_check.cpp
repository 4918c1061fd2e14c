#include "proxy/keys/leak_check.h"

#include "net/runtime/loop.h"
#include "proxy/keys/scrub/head_scrub.h"

namespace keymoat::inline proxy {
namespace {

// A client that has said how much it will send is seldom waiting for an answer to a part of it.
constexpr Duration patience_with_stream(50);
constexpr Duration patience_with_length(1000);

}  // namespace

std::optional<size_t> remove_leaks_from_head(Request& request, const SecretMatcher& matcher) {
  Hits hits;
  std::string host = request.url.endpoint.host.text();
  overwrite_head({&host, &request.method, &request.url.target}, request.headers, matcher, hits);
  if (host != request.url.endpoint.host.text()) {
    const Result<Host> clean = Host::parse(host);
    request.url.endpoint.host = clean ? *clean : Host();
  }
  return hits.empty() ? std::nullopt : std::optional(*hits.begin());
}

OrRefusal<Ok> LeakCheck::watch_body(const Request& request, const SecretMatcher& matcher,
                                    ConcurrencyLimit& large_decoders) {
  if (!request.has_body) return Ok{};
  search_.emplace(matcher);
  has_length_ = request.length.has_value();
  const Strings encodings = encodings_of(request.headers);
  if (encodings.empty() && carries_rpc_messages(request.headers)) messages_.emplace();
  if (encodings.empty() || !Decoders::can_open(encodings)) return Ok{};
  if (Decoders::are_large(encodings) &&
      decoding_.emplace(large_decoders).is_beyond(Decoders::max_large))
    return Decoders::too_many_large();
  const SearchedBody::Terms terms{.must_decode = false, .holds_beginnings = false};
  compressed_ = std::make_unique<SearchedBody>(inner(), matcher, hits_, terms);
  return compressed_->open(encodings);
}

void LeakCheck::watch_frames(const SecretMatcher& matcher) {
  search_.emplace(matcher);
  control_search_.emplace(matcher);
  frames_ = Frames();
}

Result<BodyChunk> LeakCheck::take() {
  if (!search_) return inner().take();
  if (leaked()) return give_up("it holds a real key");
  if (std::exchange(is_overdue_, false)) {
    const std::string_view all = held_.view();
    held_.consume(all.size());
    return BodyChunk{all};
  }
  Result<BodyChunk> chunk = source().take();
  if (!chunk) return chunk;
  const bool at_rest = read(chunk->data) || chunk->last;
  if (leaked()) return give_up("it holds a real key");
  if (at_rest && held_.empty() && !compressed_) return chunk;
  const bool was_empty = held_.empty();
  held_.append(chunk->data);
  const size_t size = held_.size() - (at_rest ? 0 : std::min(held_.size(), max_held));
  if (size > 0 || was_empty)
    release_at_ = Clock::now() + (has_length_ ? patience_with_length : patience_with_stream);
  const std::string_view safe = held_.view().substr(0, size);
  held_.consume(size);
  if (chunk->last) {
    compressed_.reset();
    decoding_.reset();
  }
  return BodyChunk{safe, chunk->last};
}

Async<> LeakCheck::more() {
  held_.shrink();
  return held_.empty() ? source().more() : wait_while_holding();
}

Async<> LeakCheck::wait_while_holding() {
  const auto left = std::chrono::ceil<Duration>(release_at_ - Clock::now());
  const bool arrived = co_await with_timeout(std::max(left, Duration(0)), source().more());
  is_overdue_ = !arrived;
}

// Returns whether the client may now be waiting for an answer: a message or a line has ended.
bool LeakCheck::read(std::string_view data) {
  if (compressed_ || data.empty()) return false;
  if (frames_) return read_frames(data);
  search(*search_, data);
  if (!messages_) return !has_length_ && data.ends_with('\n');
  messages_->pass(data);
  return messages_->is_between_messages();
}

bool LeakCheck::read_frames(std::string_view data) {
  auto& [header, frame, seen, in_message] = *frames_;
  while (!data.empty()) {
    if (!frame) {
      frame = parse_frame_header(header += data[0]);
      data.remove_prefix(1);
      if (!frame) continue;
    }
    KeySearch& message = frame->is_control() ? *control_search_ : *search_;
    const std::string_view payload = data.substr(0, frame->payload_size - seen);
    search(message, frame->unmasked(payload, seen));
    data.remove_prefix(payload.size());
    seen += payload.size();
    if (seen < frame->payload_size) break;
    if (frame->final) message.restart();
    *frames_ = {.in_message = frame->is_control() ? in_message : !frame->final};
  }
  return header.empty() && !in_message;
}

void LeakCheck::search(KeySearch& search, std::string_view data) {
  if (const std::optional<size_t> key = search.push(data)) hits_.insert(*key);
}

}  // namespace keymoat::inline proxy
