// In a debug build, Beast would abort on an empty chunked body that arrives a few bytes at a time.
#define BOOST_DISABLE_ASSERTS

#include "net/http/http1_parser.h"

#include <boost/beast/http/basic_parser.hpp>

#include <boost/version.hpp>
#include "base/text.h"

namespace keymoat::inline net {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using BeastText = boost::beast::string_view;

// Beast's header limit covers neither chunk-size lines nor trailers.
constexpr size_t max_chunk_line_or_trailers = 16 * kib;
constexpr std::string_view bare_status_line = "HTTP/1.1 200";

size_t count_headers(const Headers& headers, std::string_view name) {
  return std::count_if(headers.begin(), headers.end(),
                       [&](const Header& header) { return iequals(header.name, name); });
}

// Framing that two parsers could read differently is how requests are smuggled.
const char* framing_fault(const Http1Head& head, bool is_request) {
  if (head.headers.size() > max_headers) return "there are more than 256 headers";
  if (const size_t encodings = count_headers(head.headers, "transfer-encoding")) {
    if (head.is_1_0) return "HTTP/1.0 has no Transfer-Encoding";
    if (encodings > 1 || !iequals(*find_header(head.headers, "transfer-encoding"), "chunked")) {
      return "the only Transfer-Encoding supported is chunked";
    }
    if (find_header(head.headers, "content-length")) {
      return "both Transfer-Encoding and Content-Length are present";
    }
  }
  if (!is_request)
    return head.status < 100 || head.status > 599 ? "the status is unknown" : nullptr;
  const std::string* length = find_header(head.headers, "content-length");
  if (length && (count_headers(head.headers, "content-length") > 1 || !parse_number(*length))) {
    return "Content-Length must be one number";
  }
  const size_t hosts = count_headers(head.headers, "host");
  const bool optional = head.is_1_0 || head.method == "CONNECT";
  return hosts > 1 || (hosts == 0 && !optional) ? "there must be exactly one Host header" : nullptr;
}

bool has_bare_line_end(std::string_view text) {
  for (size_t at = 0; (at = text.find_first_of("\r\n", at)) != std::string_view::npos; at += 2) {
    if (text.substr(at, 2) != "\r\n") return true;
  }
  return false;
}

bool is_folded_at(std::string_view text, size_t line_end) {
  return line_end + 1 < text.size() && (text[line_end + 1] == ' ' || text[line_end + 1] == '\t');
}

bool has_folded_line(std::string_view text) {
  for (size_t at = 0; (at = text.find('\n', at)) < text.size(); ++at) {
    if (is_folded_at(text, at)) return true;
  }
  return false;
}

// RFC 9112 wants a blank after the status even if no phrase follows. Clients do without it.
bool lacks_blank_after_status(std::string_view head) {
  return head.find('\r') == bare_status_line.size();
}

}  // namespace

class Http1Parser::Reading {
 public:
  virtual ~Reading() = default;
  virtual size_t feed(std::string_view text, error_code& error) = 0;
  virtual bool finished() const = 0;

  bool failed = false;      // Beast must not be fed again
  size_t framing_size = 0;  // since the last data; newer versions of Beast take trailers bit by bit
  bool is_chunked = false;
  std::string_view plain_body;  // points into the input, when the body is not chunked
};

template <bool IsRequest>
class Http1Parser::BeastReading final : public Reading, private http::basic_parser<IsRequest> {
 public:
  BeastReading(Http1Parser& owner, Http1Head& head, bool without_body)
      : owner_(owner), head_(&head) {
    this->header_limit(max_head);
    this->body_limit(boost::none);
    this->skip(without_body);
    head.headers.reserve(12);
  }

  size_t feed(std::string_view text, error_code& error) override {
    return this->put(boost::asio::const_buffer(text.data(), text.size()), error);
  }
  bool finished() const override { return this->is_done(); }

 private:
  void on_request_impl(http::verb, BeastText method, BeastText target, int version,
                       error_code&) override {
    head_->method = method;
    head_->target = target;
    head_->is_1_0 = version == 10;
  }
  void on_response_impl(int status, BeastText phrase, int version, error_code&) override {
    head_->status = status;
    head_->phrase = phrase;
    head_->is_1_0 = version == 10;
  }
  // Before Boost 1.90, trailers come here too.
  void on_field_impl(http::field, BeastText name, BeastText value, error_code&) override {
    (head_ ? head_->headers : owner_.trailers_)
        .emplace_back(std::string_view(name), std::string_view(value));
  }
#if BOOST_VERSION >= 109000
  void on_trailer_field_impl(http::field field, BeastText name, BeastText value,
                             error_code& error) override {
    on_field_impl(field, name, value, error);
  }
#endif
  void on_header_impl(error_code&) override {
    if (const auto length = this->content_length()) head_->length = *length;
    head_->keep_alive = this->keep_alive();
    head_->ends_at_close = this->need_eof();
    is_chunked = !head_->length && !head_->ends_at_close;
    head_ = nullptr;
  }
  size_t on_body_impl(BeastText data, error_code&) override {
    plain_body = data;
    return data.size();
  }
  size_t on_chunk_body_impl(uint64_t, BeastText data, error_code&) override {
    owner_.chunks_.append(std::string_view(data));
    return data.size();
  }
  void on_body_init_impl(const boost::optional<uint64_t>&, error_code&) override {}
  void on_chunk_header_impl(uint64_t, BeastText, error_code&) override {}
  void on_finish_impl(error_code&) override {}

  Http1Parser& owner_;
  Http1Head* head_;  // until it is whole
};

Http1Parser::Http1Parser() = default;
Http1Parser::~Http1Parser() = default;

// The size of the head, or 0 while it is incomplete.
Result<size_t> Http1Parser::find_end_of_head(std::string_view text) {
  for (size_t at = 0; (at = text.find('\n', scanned_)) < max_head; scanned_ = at + 1) {
    if (at == 0 || text[at - 1] != '\r') return Error{"a line does not end in CRLF"};
    if (at >= 3 && text[at - 2] == '\n') {
      scanned_ = 0;
      return at + 1;
    }
    if (is_folded_at(text, at)) return Error{"a header is folded over two lines"};
  }
  if (text.size() >= max_head) return Error{"the head is larger than 64 KiB"};
  scanned_ = text.size() - text.ends_with('\n');
  return size_t{0};
}

Result<bool> Http1Parser::head(Buffer& input, Expect expect, Http1Head& head) {
  chunks_ = Buffer();
  if (input.empty()) return false;
  while (input.view().starts_with("\r\n")) {
    input.consume(2);
    scanned_ = 0;
  }
  const auto size = find_end_of_head(input.view());
  if (!size) return size.error();
  if (*size == 0) return false;
  std::string_view text = input.view().substr(0, *size);
  std::string mended;
  if (expect != Expect::request && lacks_blank_after_status(text))
    text = mended.assign(text).insert(bare_status_line.size(), " ");
  if (expect == Expect::request) {
    reading_ = std::make_unique<BeastReading<true>>(*this, head, false);
  } else {
    reading_ = std::make_unique<BeastReading<false>>(*this, head, expect != Expect::response);
  }
  trailers_.clear();
  error_code error;
  const size_t used = reading_->feed(text, error);
  reading_->failed = true;  // until the head has passed every check
  if (error || used != text.size()) return Error{error ? error.message() : "the head is malformed"};
  input.consume(*size);
  if (const char* fault = framing_fault(head, expect == Expect::request)) return Error{fault};
  reading_->failed = false;
  head.has_body = !reading_->finished();
  if (!head.has_body) reading_.reset();
  return true;
}

Result<BodyChunk> Http1Parser::body(Buffer& input) {
  chunks_.consume(chunks_.size());
  chunks_.shrink();
  if (reading_ && reading_->failed) return Error{"the message is malformed"};
  std::string_view plain;
  while (reading_ && !input.empty() && plain.empty()) {
    const bool chunked = reading_->is_chunked;
    const std::string_view text =
        input.view().substr(0, chunked ? max_chunk_line_or_trailers : input.size());
    if (chunked && chunks_.empty()) chunks_.prepare(input.size());
    const size_t data_before = chunks_.size();
    error_code error;
    const size_t used = reading_->feed(text, error);
    input.consume(used);
    const bool is_short = error == http::error::need_more;
    reading_->failed = error && !is_short;
    if (reading_->failed) return Error{"the body's framing is malformed: " + error.message()};
    const bool is_framing = chunked && chunks_.size() == data_before;
    const std::string_view framing = text.substr(0, is_framing ? used : 0);
    reading_->framing_size = is_framing ? reading_->framing_size + used : 0;
    if (reading_->framing_size + (is_short ? text.size() - used + 1 : 0) >
        max_chunk_line_or_trailers)
      return Error{"a chunk's size line or the trailers are larger than 16 KiB"};
    if (has_bare_line_end(framing) || has_folded_line(framing))
      return Error{"a chunk's size line or a trailer is malformed"};
    if (is_short) break;
    plain = std::exchange(reading_->plain_body, {});
    if (reading_->finished()) reading_.reset();
  }
  if (!reading_) remove_hop_headers(trailers_);
  return BodyChunk{plain.empty() ? chunks_.view() : plain, !reading_};
}

}  // namespace keymoat::inline net
