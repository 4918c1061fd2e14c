// What carries JSON: the guest's channel, the bodies that gates read, and the audit log.
#include <unistd.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <filesystem>

#include "audit/log.h"
#include "audit/reader.h"
#include "audit/report.h"
#include "audit/verify.h"
#include "base/strict_json.h"
#include "policy/load.h"
#include "proxy/gates/mcp.h"
#include "proxy/gates/provider_tools.h"
#include "sandbox/guest/mux.h"
#include "tests/fuzz/fuzz.h"

namespace keymoat::fuzz {
namespace {

namespace json = boost::json;

std::string read_waiting(const Fd& fd) {
  static std::array<char, 64 * kib> block;
  std::string bytes;
  for (ssize_t count = 0; (count = ::read(fd.get(), block.data(), block.size())) > 0;)
    bytes.append(block.data(), count);
  return bytes;
}

std::string without_escapes(std::string_view bytes) {
  std::string kept(bytes);
  std::erase(kept, '\x1b');
  return kept;
}

struct Delivered {
  bool operator==(const Delivered&) const = default;

  Strings messages;
  std::array<std::string, 3> streams;  // numbers 2, 4 and 6
};

// Nothing if the enclosure's end found the channel broken.
std::optional<Delivered> deliver(const Pieces& pieces) try {
  Delivered delivered;
  std::array<Fd, 2> channel = socket_pair();
  Mux mux(std::move(channel[0]), false);
  mux.on_message = [&](const json::object& message) {
    delivered.messages.push_back(json::serialize(message));
  };
  mux.on_datagram = [&](std::string_view bytes) { delivered.messages.emplace_back(bytes); };
  std::array<std::array<Fd, 2>, 3> ends = {socket_pair(), socket_pair(), socket_pair()};
  mux.attach(2, std::move(ends[0][0]), Mux::Way::both);
  mux.attach(4, std::move(ends[1][0]), Mux::Way::writes, without_escapes);
  mux.attach(6, std::move(ends[2][0]), Mux::Way::reads);
  require(write_all(ends[0][1].get(), "for the guest"), "a stream takes bytes");
  for (const std::string_view piece : pieces) mux.take_input(piece);
  std::vector<pollfd> others;
  for (bool written = false; !written;) {
    written = mux.is_written(2) && mux.is_written(4);
    require(mux.turn(others, 0), "the channel stays open");
    for (size_t i = 0; i < ends.size(); ++i) delivered.streams[i] += read_waiting(ends[i][1]);
  }
  require(mux.streams() <= ends.size(), "frames open no stream");
  return delivered;
} catch (const Failure&) {
  return std::nullopt;
}

std::string data_until_end(std::string_view frames, uint32_t number) {
  Buffer input;
  input.append(frames);
  std::string data;
  while (const std::optional<Frame> frame = Frame::take(input)) {
    if (frame->number != number) continue;
    if (frame->type == Frame::Type::end) break;
    if (frame->type == Frame::Type::data) data += frame->payload;
  }
  return data;
}

constexpr std::string_view gated_policy = R"(
version: 1
tasks:
  default:
    allow: [{preset: openai}, {host: mcp.example.test, tools: [search, "get_*"]}]
)";

std::span<const json::value> items_of(const json::value& value) {
  if (!value.is_array()) return {&value, 1};
  return {value.get_array().data(), value.get_array().size()};
}

const json::value& field_of(const json::value& value, std::string_view name) {
  static const json::value absent;
  const json::value* field = value.is_object() ? value.get_object().if_contains(name) : nullptr;
  return field ? *field : absent;
}

void pass_mcp_gate(const Task& task, std::string_view body) {
  const Url url = must(Url::parse("https://mcp.example.test/mcp"));
  const auto refusal = check_mcp_body(body, url, scrutiny_for(task, {"POST"}, url));
  if (refusal && !refusal->own_answer.empty())
    require(static_cast<bool>(parse_strict_json(refusal->own_answer)), "our answer is JSON");
  if (refusal || body.empty()) return;
  const json::value value = must(parse_strict_json(body));
  for (const json::value& message : items_of(value)) {
    const std::string_view tool = string_at(field_of(message, "params"), "name");
    require(string_at(message, "method") != "tools/call" || tool == "search" ||
                tool.starts_with("get_"),
            "only listed tools are called");
  }
}

void pass_provider_gate(const Task& task, std::string_view body) {
  const ProviderCheck gate(*task.provider_guards.at(0), task);
  Request request;
  request.url.target = "/v1/images/edits";
  if (body.starts_with("--")) request.headers = {{"Content-Type", "multipart/form-data"}};
  if (gate.check_body(request, body) || body.empty() || body.starts_with("--")) return;
  const json::value value = must(parse_strict_json(body));
  for (const json::value& tool : items_of(field_of(value, "tools"))) {
    const std::string_view type = string_at(tool, "type");
    require(type != "mcp" && type != "web_search_preview", "no provider-side tool is asked for");
  }
  const json::value as_field = json::object{{"url", "https://example.test/"}, {"input", value}};
  require(gate.check_json(json::serialize(as_field)).has_value(), "nothing hides a URL beside it");
}

// Also stands in for the user's state folder, where the report looks for signers.
class Scratch {
 public:
  Scratch() {
    check(::mkdtemp(folder_.data()) ? 0 : -1, "make a scratch folder");
    ::setenv("XDG_STATE_HOME", folder_.c_str(), 1);
    must(create_file(folder_ + "/key", "a made-up key, for nothing but fuzzing"));
    key = AuditKey::open(folder_ + "/key", "");
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(folder_); }

  std::string log_holding(std::string_view text) const {
    std::string path = folder_ + "/log";
    ::unlink(path.c_str());
    must(create_file(path, text));
    return path;
  }

  AuditKey key;

 private:
  std::string folder_ = std::filesystem::temp_directory_path() / "keymoat-fuzz-XXXXXX";
};

// Fills in each key, signature and hash that is written as "?", which no fuzzer could guess.
std::string chained(std::string_view text, const AuditKey& key) {
  const auto take_mark = [](std::string& line, std::string_view field, std::string_view end) {
    const std::string mark = std::string(field).append(end);
    const bool marked = line.ends_with(mark);
    if (marked) line.resize(line.size() - mark.size());
    return marked;
  };
  Strings lines;
  std::string hash;
  for (const std::string_view written : split(text, '\n')) {
    std::string& line = lines.emplace_back(
        replace_all(std::string(written), R"("key":"?")", R"("key":")" + key.public_key() + '"'));
    if (!take_mark(line, hash_field, "?\"}")) continue;
    if (take_mark(line, signature_field, "?\""))
      line += std::string(signature_field) + key.sign(hash + line) + '"';
    hash = chain_hash(hash, line);
    line += std::string(hash_field) + hash + "\"}";
  }
  return join(lines, "\n");
}

bool is_sound(const std::string& log, const AuditKey& key) {
  const Verification result = verify_log(log, {key.public_key()}, "");
  return !result.breach && result.gaps.empty();
}

void require_change_shows(std::string text, uint64_t dice, const Scratch& scratch) {
  text[dice % text.size()] ^= 1;
  require(!is_sound(scratch.log_holding(text), scratch.key), "a changed bit is noticed");
}

void write_and_read_back(std::string_view text, const Scratch& scratch) {
  const std::string path = scratch.log_holding("");
  {
    AuditLog writer(path, "run", scratch.key);
    writer.append({}, "dns", Fields().text("name", text).list("credentials", {std::string(text)}));
  }
  require(is_sound(path, scratch.key), "what was written verifies");
  Strings read;
  LineReader lines(path);
  const uint64_t damaged = read_records(lines, [&](const Record& record) {
    if (record.event() == "dns") read.emplace_back(record.text("name"));
  });
  require(damaged == 0 && read.size() == 1, "one record is read as one record");
  require(text.size() > Fields::longest_text || read[0] == printable(text), "it has its text");
  require_change_shows(must(read_file(path)), hash_of(text), scratch);
}

bool is_inert(const json::value& value) {
  if (value.is_string()) return is_printable(value.get_string());
  if (value.is_array()) return std::ranges::all_of(value.get_array(), is_inert);
  return !value.is_object() || std::ranges::all_of(value.get_object(), [](const auto& member) {
    return is_inert(member.value());
  });
}

std::optional<std::string> report_on(const std::string& path) try {
  return report_json(path);
} catch (const Failure&) {
  return std::nullopt;
}

}  // namespace

// The frames that a guest sends.
void guest(std::string_view input) {
  const std::string frames = inflated(input);
  const std::optional<Delivered> whole = deliver({frames});
  const std::optional<Delivered> pieced = deliver(cut(frames));
  // A frame larger than the window is noticed only while it is incomplete.
  require(whole == pieced || frames.size() > Mux::window, "frames act alike however split");
  if (!whole) return;
  // Data that follows the end is still written, if it comes while a stream is behind.
  require(whole->streams[0].starts_with(data_until_end(frames, 2)), "a stream's data arrives");
  require(!contains(whole->streams[1], "\x1b"), "nothing gets past a sieve");
  require(whole->streams[2].empty(), "nothing is written to a stream that is only read");
}

// A request's body: a form if it starts with "--", else JSON.
void gates(std::string_view input) {
  static const auto gated = compile_policy(gated_policy, "/policy.yaml").policy;
  pass_mcp_gate(gated->task("default"), input);
  pass_provider_gate(gated->task("default"), input);
}

// After "text:", a field's value to be logged. Else a log.
void log(std::string_view input) {
  static const Scratch scratch;
  if (input.starts_with("text:")) return write_and_read_back(input.substr(5), scratch);
  const std::string text = chained(input, scratch.key);
  const std::string path = scratch.log_holding(text);
  const std::optional<std::string> report = report_on(path);
  if (report) {
    require(is_inert(json::parse(*report)), "the report's texts are printable");
    static const auto tags = std::ranges::count(report_page(""), '<');
    require(std::ranges::count(report_page(*report), '<') == tags, "a log adds no markup");
  }
  if (is_sound(path, scratch.key)) require_change_shows(text, hash_of(input), scratch);
}

}  // namespace keymoat::fuzz
