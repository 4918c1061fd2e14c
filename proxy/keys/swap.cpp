#include "proxy/keys/swap.h"

#include "base/encoding.h"

namespace keymoat::inline proxy {
namespace {

std::string& text_holding(const KeyUse& use, Request& request) {
  if (!use.header) return request.url.target;
  for (Header& header : request.headers) {
    if (!iequals(header.name, *use.header)) continue;
    header.holds_secret = true;
    return header.value;
  }
  throw Failure("the header that was to carry a key has gone");
}

// What takes the fake's place, until it goes out of scope.
struct Spelling {
  explicit Spelling(const Swap& swap) {
    using enum KeyUse::Encoding;
    const KeyUse& use = swap.use;
    const std::string_view real = swap.real->key.reveal();
    const bool may_escape = use.encoding != plain && use.encoding != base64;
    text.reserve(use.before.size() + (may_escape ? 3 : 1) * real.size() + use.after.size());
    text.append(use.before).append(may_escape ? "" : real);
    for (const char& c : may_escape ? real : "") {
      const bool ends_path = c == ' ' || c == '?' || c == '#';
      if (use.encoding == json && (c == '"' || c == '\\')) text += '\\';
      const bool is_escaped = use.encoding == percent || (use.encoding == path && ends_path);
      is_escaped ? text += percent_encode({&c, 1}) : text += c;
    }
    text.append(use.after);
    if (use.encoding != base64) return;
    std::string bare = std::exchange(text, to_base64(text));
    wipe(bare);
  }
  Spelling(const Spelling&) = delete;
  ~Spelling() { wipe(text); }

  std::string text;
};

// One text of a request with a real key in it, for as long as this lives.
class Swapped {
 public:
  Swapped(Request& request, const Swap& swap) : text_(text_holding(swap.use, request)) {
    const KeyUse& use = swap.use;
    const Spelling spelt(swap);
    other_.reserve(text_.size() + spelt.text.size());
    other_.append(text_, 0, use.start).append(spelt.text).append(text_, use.start + use.size);
    text_.swap(other_);
  }
  Swapped(const Swapped&) = delete;
  ~Swapped() {
    text_.swap(other_);
    wipe(other_);
  }

 private:
  std::string& text_;
  std::string other_;
};

void send_signed(OriginStream& origin, Request request, const Swap& swap) {
  sign_request(request, *swap.use.terms, *swap.real);
  origin.send(request);
  wipe(request.url.target);
  for (Header& header : request.headers) wipe(header.value);
}

// From the last use to the first, so that the offsets of those still to come stay true.
// A signature covers the other keys, so it is made last.
void send_swapping(OriginStream& origin, Request& request, std::span<const Swap> swaps,
                   const Swap* signature) {
  if (swaps.empty())
    return signature ? send_signed(origin, request, *signature) : origin.send(request);
  const KeyUse& use = swaps.back().use;
  std::optional<Swapped> swapped;
  const bool signs = use.encoding == KeyUse::Encoding::signature;
  if (!signs && !use.in_body) swapped.emplace(request, swaps.back());
  send_swapping(origin, request, swaps.first(swaps.size() - 1), signs ? &swaps.back() : signature);
}

}  // namespace

void send_with_real_keys(OriginStream& origin, Request& request, const std::vector<Swap>& swaps) {
  send_swapping(origin, request, swaps, nullptr);
}

uint64_t SwappedBody::length(uint64_t with_fakes) const {
  for (const Swap& swap : swaps_) {
    if (swap.use.in_body) with_fakes += Spelling(swap).text.size() - swap.use.size;
  }
  return with_fakes;
}

Result<BodyChunk> SwappedBody::take() {
  Result<BodyChunk> chunk = inner().take();
  if (!chunk) return chunk;
  const size_t at = std::exchange(seen_, seen_ + chunk->data.size());
  wipe(text_);
  size_t done = 0;  // of the chunk
  for (const Swap& swap : swaps_) {
    const KeyUse& use = swap.use;
    if (!use.in_body || use.start >= seen_ || use.start + use.size <= at) continue;
    if (use.start >= at)
      text_.append(chunk->data.substr(done, use.start - at - done)).append(Spelling(swap).text);
    done = std::min(use.start + use.size, seen_) - at;
  }
  return done ? BodyChunk{text_.append(chunk->data.substr(done)), chunk->last} : *chunk;
}

Header secret_header(std::string name, std::string_view prefix, const Secret& key) {
  return {std::move(name), std::string(prefix).append(key.reveal()), true};
}

std::string basic_authorization(const Secret& user_and_password) {
  return "Basic " + to_base64(user_and_password.reveal());
}

}  // namespace keymoat::inline proxy
