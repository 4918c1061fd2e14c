#include "proxy/keys/scrub/delta_body.h"

#include <utility>

namespace keymoat::inline proxy {
namespace {

// In the events of Anthropic, OpenAI and Gemini, and of the servers that follow them.
bool is_sign_of_delta(std::string_view word) {
  return is_any_of(word, "delta", "choices", "candidates");
}

bool is_text_field(std::string_view name) {
  return is_any_of(name, "text", "content", "delta", "partial_json", "arguments", "thinking",
                   "reasoning", "reasoning_content");
}

// A lone CR ends a line too.
size_t line_end(std::string_view text, size_t from) {
  const size_t end = text.find('\n', from);
  return end != std::string_view::npos ? end : text.find('\r', from);
}

// Where the JSON string that starts at `at` has its closing quote.
size_t closing_quote(std::string_view line, size_t at) {
  for (bool is_escaped = false; at < line.size() && (is_escaped || line[at] != '"'); ++at)
    is_escaped = !is_escaped && line[at] == '\\';
  return at;
}

}  // namespace

Result<BodyChunk> DeltaBody::take() {
  constexpr size_t max_held = 256 * kib;
  Result<BodyChunk> chunk = inner().take();
  if (!chunk) return chunk;
  held_.erase(0, released_);
  line_start_ -= released_;
  for (Gap& gap : gaps_) gap.at -= released_;
  size_t end = held_.size();
  held_ += chunk->data;
  for (; (end = line_end(held_, end)) != std::string::npos; line_start_ = ++end)
    read_line(line_start_, end);
  scrub_text(false);
  const size_t waiting = held_.size() - (gaps_.empty() ? line_start_ : gaps_.front().at);
  if (chunk->last || waiting > max_held) {
    read_line(std::exchange(line_start_, held_.size()), held_.size());
    scrub_text(true);
  }
  released_ = gaps_.empty() ? line_start_ : gaps_.front().at;
  return BodyChunk{std::string_view(held_).substr(0, released_), chunk->last};
}

void DeltaBody::read_line(size_t start, size_t end) {
  const std::string_view line = std::string_view(held_).substr(start, end - start);
  if (!line.starts_with("data:")) return;
  const size_t earlier_gaps = gaps_.size();
  const size_t earlier_text = unscrubbed_.size();
  bool is_delta = false;
  std::string_view name;
  for (size_t at = 0, after_name = 0; at < line.size(); ++at) {
    if (line[at] != '"') continue;
    const size_t close = closing_quote(line, at + 1);
    const std::string_view value = line.substr(at + 1, close - at - 1);
    is_delta = is_delta || is_sign_of_delta(value);
    if (!value.empty() && is_text_field(name) &&
        trim(line.substr(after_name, at - after_name)) == ":") {
      gaps_.push_back({start + at + 1, value.size()});
      unscrubbed_.append(value);
    }
    name = value;
    after_name = close + 1;
    at = close;
  }
  if (is_delta) return;
  gaps_.resize(earlier_gaps);
  unscrubbed_.truncate(earlier_text);
  // Any other event ends the text, unless it only keeps the connection open.
  if (!contains(line, "\"ping\"")) scrub_text(true);
}

void DeltaBody::scrub_text(bool last) {
  if (unscrubbed_.empty() && !last) return;
  std::string_view text = text_.push(unscrubbed_.view(), last);
  unscrubbed_.consume(unscrubbed_.size());
  while (!text.empty()) {
    Gap& gap = gaps_.front();
    const size_t size = text.copy(&held_[gap.at], gap.size);
    text.remove_prefix(size);
    gap = {gap.at + size, gap.size - size};
    if (gap.size == 0) gaps_.pop_front();
  }
}

}  // namespace keymoat::inline proxy
