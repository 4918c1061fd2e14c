#include "proxy/budget/usage_reader.h"

#include <boost/json/basic_parser_impl.hpp>

#include "base/big_endian.h"
#include "base/encoding.h"
#include "base/strict_json.h"
#include "policy/models/model_apis.h"

namespace keymoat::inline proxy {
namespace {

using ReplyField = ModelApis::Field;

constexpr size_t max_field_path = 96;
constexpr size_t max_model_name = 200;
constexpr size_t max_aws_event = mib;
constexpr uint64_t max_count = 1'000'000'000;  // so that no sum can overflow

// A stream repeats its counts as they grow, so the largest of each is kept.
struct ReplyCounts {
  static constexpr size_t kinds = static_cast<size_t>(ReplyField::model);

  void note(ReplyField field, uint64_t count) {
    const auto kind = static_cast<size_t>(field);
    const bool is_step = field == ReplyField::step_input || field == ReplyField::step_output;
    count = std::min(count, max_count);
    if (is_step) count = steps[kind] = std::min(steps[kind] + count, max_count);
    largest[kind] = std::max(largest[kind], count);
    has_any = true;
  }
  uint64_t operator[](ReplyField field) const { return largest[static_cast<size_t>(field)]; }

  std::array<uint64_t, kinds> largest{};
  std::array<uint64_t, kinds> steps{};  // in this document
  bool has_any = false;
};

// Follows the path of keys from the top, through arrays too.
struct UsageHandler {
  using Code = boost::system::error_code;
  using Text = boost::json::string_view;
  static constexpr size_t max_object_size = SIZE_MAX;
  static constexpr size_t max_array_size = SIZE_MAX;
  static constexpr size_t max_key_size = SIZE_MAX;
  static constexpr size_t max_string_size = SIZE_MAX;

  const ReplyField* field() const {
    const auto found = fields.find(path);
    return found == fields.end() ? nullptr : &found->second;
  }

  bool on_document_begin(Code&) {
    path.clear();
    starts.clear();
    text.clear();
    counts.steps = {};
    return true;
  }
  bool on_object_begin(Code&) { return starts.push_back(path.size()), true; }
  bool on_object_end(size_t, Code&) { return path.resize(starts.back()), starts.pop_back(), true; }
  bool on_key_part(Text part, size_t so_far, Code&) {
    if (so_far == part.size()) path.resize(starts.back()), path += starts.size() > 1 ? "." : "";
    path.append(part.substr(0, max_field_path - std::min(max_field_path, path.size())));
    return true;
  }
  bool on_key(Text end, size_t size, Code& code) { return on_key_part(end, size, code); }
  bool on_string_part(Text part, size_t so_far, Code&) {
    if (model.empty() && so_far <= max_model_name) text.append(part);
    return true;
  }
  bool on_string(Text end, size_t size, Code& code) {
    on_string_part(end, size, code);
    if (!text.empty() && size <= max_model_name && field() && *field() == ReplyField::model)
      model = text;
    return text.clear(), true;
  }
  bool on_uint64(uint64_t value, Text, Code&) {
    if (const ReplyField* kind = field(); kind && *kind != ReplyField::model)
      counts.note(*kind, value);
    return true;
  }
  bool on_int64(int64_t value, Text, Code& code) { return value < 0 || on_uint64(value, {}, code); }
  bool on_double(double value, Text, Code& code) {
    const bool is_count = value >= 0;  // Boost.JSON reads 0e999 as NaN
    return !is_count ||
           on_uint64(static_cast<uint64_t>(std::min<double>(value, max_count)), {}, code);
  }
  bool on_document_end(Code&) { return true; }
  bool on_array_begin(Code&) { return true; }
  bool on_array_end(size_t, Code&) { return true; }
  bool on_number_part(Text, Code&) { return true; }
  bool on_bool(bool, Code&) { return true; }
  bool on_null(Code&) { return true; }
  bool on_comment_part(Text, Code&) { return true; }
  bool on_comment(Text, Code&) { return true; }

  const std::unordered_map<std::string, ReplyField>& fields = model_apis().reply_fields;
  std::string path;
  std::vector<size_t> starts;  // in `path`, of each open object's key
  std::string text;
  std::string model;
  ReplyCounts counts;
};

bool may_hold_count(std::string_view event) {
  return contains(event, model_apis().reply_mark) || contains(event, "\\u");
}

boost::json::parse_options reply_options() {
  boost::json::parse_options options;
  options.max_depth = 256;
  options.allow_invalid_utf8 = true;
  return options;
}

}  // namespace

struct UsageReader::JsonReader {
  // What follows a document's end, or a fault in it, is passed over.
  void push(std::string_view data) {
    if (!fault && !parser.done() && !data.empty())
      parser.write_some(true, data.data(), data.size(), fault);
  }
  void next_document() {
    parser.reset();
    fault.clear();
  }

  boost::json::basic_parser<UsageHandler> parser{reply_options()};
  boost::system::error_code fault;
};

UsageReader::UsageReader(const Headers& headers) : json_(std::make_unique<JsonReader>()) {
  UsageHandler& handler = json_->parser.handler();
  for (const auto& [name, value, is_secret] : headers) {
    if (iequals(name, "content-type") && icontains(value, "event-stream")) format_ = Format::events;
    if (iequals(name, "content-type") && icontains(value, "amazon.eventstream"))
      format_ = Format::aws_events;
    const auto field = handler.fields.find(lower(name));
    if (field != handler.fields.end() && field->second != ReplyField::model && parse_number(value))
      handler.counts.note(field->second, *parse_number(value));
  }
}

UsageReader::~UsageReader() = default;

void UsageReader::push(std::string_view data) {
  if (format_ == Format::events) return push_events(data);
  if (format_ == Format::aws_events) return push_aws_events(data);
  json_->push(data);
}

// Providers put a whole document on each line of data.
void UsageReader::push_events(std::string_view data) {
  constexpr std::string_view start = "data:";
  while (!data.empty()) {
    const size_t end = data.find('\n');
    std::string_view line = data.substr(0, end);
    const bool is_whole = end != std::string_view::npos && pending_.empty();
    if (is_whole && !model().empty() && !may_hold_count(line)) {
      data.remove_prefix(end + 1);
      continue;
    }
    const size_t wanted = std::min(line.size(), start.size() - pending_.size());
    pending_.append(line.substr(0, wanted));
    if (pending_ == start) json_->push(line.substr(wanted));
    if (end == std::string_view::npos) return;
    data.remove_prefix(end + 1);
    pending_.clear();
    json_->next_document();
  }
}

// Each event has its length, its headers' length and a checksum, and ends in another checksum.
void UsageReader::push_aws_events(std::string_view data) {
  constexpr size_t prelude = 12;
  constexpr size_t framing = prelude + 4;
  if (has_failed_) return;
  std::string_view rest = pending_.append(data);
  while (rest.size() >= prelude) {
    const size_t size = from_big_endian(rest.substr(0, 4));
    const size_t headers = from_big_endian(rest.substr(4, 4));
    has_failed_ = size > max_aws_event || size < framing + headers;
    if (has_failed_ || rest.size() < size) break;
    const std::string_view payload = rest.substr(prelude + headers, size - framing - headers);
    // InvokeModel wraps the model's own event in base64.
    const auto wrapper = contains(payload, "\"bytes\"") ? parse_strict_json(payload) : Error{};
    const std::string_view wrapped = wrapper ? string_at(*wrapper, "bytes") : "";
    json_->push(wrapped.empty() ? std::string(payload) : from_base64(wrapped).value_or(""));
    json_->next_document();
    rest.remove_prefix(size);
  }
  pending_.erase(0, pending_.size() - rest.size());
}

std::optional<Usage> UsageReader::usage() const {
  using enum ModelApis::Field;
  const ReplyCounts& counts = json_->parser.handler().counts;
  if (!counts.has_any) return std::nullopt;
  Usage usage{
      .input = counts[input] + counts[more_input] + counts[cache_read] + counts[cache_write],
      .cache_read = counts[cache_read] + counts[cache_read_within],
      .cache_write = counts[cache_write] + counts[cache_write_within],
      .long_cache_write = counts[long_cache_write],
      .output = counts[output] + counts[more_output]};
  // Some count reasoning in the total alone.
  const uint64_t by_total = counts[total] - std::min(counts[total], usage.input);
  usage.output = std::max({usage.output, by_total, counts[step_output]});
  usage.input = std::max(usage.input, counts[step_input]);
  return usage;
}

const std::string& UsageReader::model() const { return json_->parser.handler().model; }

}  // namespace keymoat::inline proxy
