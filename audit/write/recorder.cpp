#include "audit/write/recorder.h"

#include "audit/trace_context.h"
#include "audit/write/command_line.h"
#include "base/diagnostics.h"

namespace keymoat::inline audit {
namespace {

constexpr size_t max_names = 4096;
constexpr size_t max_tallies = 256;
constexpr size_t max_example = 128;
constexpr long max_alerts_shown = 4;
constexpr size_t max_models_shown = 8;

Refusal unwritable(const Error& error) {
  debug(error.message);
  return {Reason::audit_unavailable, "the audit log cannot be written",
          "free space where the audit log is kept or, if the log is gone, start keymoat again"};
}

std::string describe(const Attempt& attempt) {
  if (attempt.url.endpoint.host.text().empty()) return "a request";
  const bool web = attempt.scheme.starts_with("http");
  const std::string url = web ? attempt.url.without_query() : attempt.url.endpoint.text();
  return attempt.method.empty() ? url : std::string(attempt.method) + " " + url;
}

}  // namespace

ResponseRecord::ResponseRecord(ResponseRecord&& other) noexcept
    : recorder(other.recorder),
      request_id(other.request_id),
      status(other.status),
      outcome(other.outcome),
      message(std::move(other.message)),
      address(std::move(other.address)),
      bytes_sent(other.bytes_sent),
      bytes_received(other.bytes_received),
      started(other.started),
      is_owed(std::exchange(other.is_owed, false)) {}

ResponseRecord::~ResponseRecord() {
  if (is_owed) recorder.delivered(*this);
}

bool ResponseRecord::count_sent(size_t bytes) {
  if (!recorder.may_send(bytes)) return false;
  bytes_sent += bytes;
  return true;
}

bool ResponseRecord::count_received(size_t bytes) {
  bytes_received += bytes;
  return true;
}

GrantRecorder::GrantRecorder(AuditLog& log, Attribution attribution, Counters* counters)
    : log_(log), whose_(std::move(attribution)), counters_(counters) {
  set_trace("");
}

void GrantRecorder::set_trace(const std::string& trace) {
  Fields fields;
  fields.text("run", whose_.run).text("grant", whose_.grant).text("task", whose_.task);
  if (!whose_.subject.empty()) fields.text("subject", whose_.subject);
  if (!whose_.labels.empty()) fields.map("labels", whose_.labels);
  if (!trace.empty() || !whose_.trace.empty())
    add_trace_fields(fields, trace.empty() ? whose_.trace : trace);
  const std::lock_guard lock(mutex_);
  attribution_ = fields;  // a copy, which is smaller
}

bool GrantRecorder::may_send(size_t bytes) {
  if (sent_.fetch_add(bytes) + bytes <= max_sent_) return true;
  sent_ -= bytes;
  alert("cap-reached", sent_too_much().message, Fields().text("cap", "sent"));
  return false;
}

Refusal GrantRecorder::sent_too_much() const {
  return {Reason::limit_exceeded,
          "sending more would pass limits.sent (" + format_size(max_sent_) + ")"};
}

GrantRecorder::~GrantRecorder() { close_window(); }

std::string GrantRecorder::masked(std::string_view text) const {
  std::string copy(text);
  log_.mask_keys(copy);
  return copy;
}

Strings GrantRecorder::redacted(Strings command) const {
  for (std::string& word : command) log_.mask_keys(word);
  return redact_command_line(std::move(command));
}

// The query is left out: its values may be keys or personal data.
Fields GrantRecorder::request_fields(const Attempt& attempt, std::string_view decision,
                                     std::string_view reason, std::string_view rule,
                                     const Strings& credentials) const {
  Fields fields;
  fields.text("decision", decision).text("reason", reason).text("rule", rule);
  fields.text("scheme", attempt.scheme);
  // They are searched as one text, which keeps its length.
  const std::string& host = attempt.url.endpoint.host.text();
  const std::string_view method = attempt.method;
  std::string all;
  all.reserve(host.size() + method.size() + attempt.url.target.size() + 2);
  log_.mask_keys(((all.append(host) += '\0').append(method) += '\0').append(attempt.url.path()));
  const std::string_view shown = all;
  fields.text("host", shown.substr(0, host.size())).number("port", attempt.url.endpoint.port);
  fields.text("method", shown.substr(host.size() + 1, method.size()));
  fields.text("path", shown.substr(host.size() + method.size() + 2));
  fields.list("credentials", credentials);
  return fields;
}

void GrantRecorder::add_client_trace(const Attempt& attempt, Fields& fields) const {
  if (attempt.traceparent.empty()) return;
  if (const std::optional<TraceParent> parent = TraceParent::parse(attempt.traceparent))
    fields.text("client_trace", masked(parent->trace)).text("client_span", masked(parent->span));
}

uint64_t GrantRecorder::reserve_id() {
  const std::lock_guard lock(mutex_);
  return ++last_request_id_;
}

void GrantRecorder::opinion(std::string_view event, const Fields& fields, bool must_stand) {
  const std::lock_guard lock(mutex_);
  if (must_stand || admit(event, event, fields)) log_.append(attribution_, event, fields);
}

OrRefusal<uint64_t> GrantRecorder::allowed(const Attempt& attempt, std::string_view rule,
                                           const Strings& credentials, bool deferred) {
  if (std::time(nullptr) >= ends_at_)
    return Refusal{Reason::grant_invalid,
                   "the grant " + whose_.grant + " has expired, or is revoked"};
  Fields fields = request_fields(attempt, "allow", "allowed", rule, credentials);
  add_client_trace(attempt, fields);
  const std::lock_guard lock(mutex_);
  const uint64_t id = attempt.id ? attempt.id : ++last_request_id_;
  fields.number("request_id", id);
  const Status written = deferred ? log_.append_for_flush(attribution_, "request", fields)
                                  : log_.append_now(attribution_, "request", fields);
  if (written && counters_) {
    ++counters_->allowed;
    for (const std::string& name : credentials) counters_->key_uses.add(name);
  }
  if (written) return id;
  return unwritable(written.error());
}

OrRefusal<Ok> GrantRecorder::commit() {
  const Status written = log_.flush();
  if (written) return Ok{};
  return unwritable(written.error());
}

void GrantRecorder::denied(const Attempt& attempt, const Refusal& refusal) {
  if (observer_) observer_->denied(refusal);
  const std::string code(reason_code(refusal.reason));
  if (counters_) counters_->denied.add(code);
  Fields fields = request_fields(attempt, "deny", code, refusal.rule, {});
  Refusal shown = refusal;
  shown.message = masked(refusal.message);
  shown.remedy = masked(refusal.remedy);
  const std::string example = masked(describe(attempt)).substr(0, max_example);
  fields.text("message", shown.message);
  if (!attempt.presented.empty()) fields.list("presented", attempt.presented);
  if (attempt.misplaced) fields.flag("misplaced", true);
  if (!refusal.opener.empty()) fields.text("opener", masked(refusal.opener));
  if (refusal.is_quiet) fields.flag("quiet", true);
  Fields trace;  // apart, so that denials are equal whatever their traces
  add_client_trace(attempt, trace);
  const std::lock_guard lock(mutex_);
  if (!refusal.is_quiet) {
    const std::string kind = code + " " + attempt.url.endpoint.text();
    const bool room = denials_.size() < max_tallies || denials_.contains(kind);
    ++denials_.try_emplace(room ? kind : code, DenialTally{example, shown}).first->second.count;
  }
  if (!admit("request", code, fields)) return;
  log_.append(attribution_, "request",
              fields.add(trace).number("request_id", attempt.id ? attempt.id : ++last_request_id_));
  (void)log_.flush();  // if it fails, the record stays queued
}

void GrantRecorder::delivered(const ResponseRecord& response) {
  const auto elapsed = std::chrono::duration_cast<Duration>(Clock::now() - response.started);
  Fields fields;
  fields.number("request_id", response.request_id).number("status", response.status);
  fields.text("outcome", response.outcome).text("address", response.address);
  if (!response.message.empty()) fields.text("message", masked(response.message));
  fields.number("bytes_sent", response.bytes_sent);
  fields.number("bytes_received", response.bytes_received).number("duration_ms", elapsed.count());
  if (response.model) add_model_use(*response.model, fields);
  if (counters_) {
    counters_->bytes_sent += response.bytes_sent;
    counters_->bytes_received += response.bytes_received;
  }
  std::unique_lock lock(mutex_);
  log_.append(attribution_, "response", fields);
  lock.unlock();
  if (observer_) observer_->delivered(response);
}

void GrantRecorder::add_model_use(const ModelUse& use, Fields& fields) {
  const std::string model = masked(use.model);
  fields.text("model", model).number("input_tokens", use.input_tokens);
  fields.number("output_tokens", use.output_tokens);
  if (use.cached_tokens) fields.number("cached_tokens", use.cached_tokens);
  if (use.cost) fields.millionths("usd", *use.cost);
  if (use.is_estimate) fields.flag("estimated", true);
  if (counters_) {
    counters_->input_tokens += use.input_tokens;
    counters_->output_tokens += use.output_tokens;
    counters_->cost += use.cost.value_or(0);
  }
  const std::lock_guard lock(mutex_);
  const bool has_room = model_totals_.size() < max_models_shown || model_totals_.contains(model);
  ModelUse& total = model_totals_[has_room ? model : ""];
  total.input_tokens += use.input_tokens;
  total.cached_tokens += use.cached_tokens;
  total.output_tokens += use.output_tokens;
  if (use.cost) total.cost = total.cost.value_or(0) + *use.cost;
  total.is_estimate = total.is_estimate || use.is_estimate;
}

std::map<std::string, ModelUse> GrantRecorder::model_totals() const {
  const std::lock_guard lock(mutex_);
  return model_totals_;
}

void GrantRecorder::alert(std::string_view kind, const std::string& message, Fields fields) {
  const std::string shown = masked(message);
  if (observer_ && !observer_->alerted(kind)) return;
  if (counters_) counters_->alerts.add(kind);
  fields.text("kind", kind).text("message", shown);
  const std::lock_guard lock(mutex_);
  if (admit("alert", kind, fields)) log_.append(attribution_, "alert", fields);
  const auto [first, end] = alerts_.equal_range(std::string(kind));
  const bool known =
      std::any_of(first, end, [&](const auto& entry) { return entry.second == shown; });
  if (!known && std::distance(first, end) < max_alerts_shown) alerts_.emplace(kind, shown);
}

std::multimap<std::string, std::string> GrantRecorder::alerts() const {
  const std::lock_guard lock(mutex_);
  return alerts_;
}

void GrantRecorder::name_looked_up(const std::string& name) {
  {
    const std::lock_guard lock(mutex_);
    if (names_.contains(name)) return;
    if (names_.size() < max_names) names_.insert(name);
  }
  note("dns", Fields().text("name", masked(name)));
  if (observer_) observer_->looked_up();
}

void GrantRecorder::note(std::string_view event, const Fields& fields) {
  const std::lock_guard lock(mutex_);
  if (admit(event, event, fields)) log_.append(attribution_, event, fields);
}

Status GrantRecorder::milestone(std::string_view event, const Fields& fields) {
  const std::lock_guard lock(mutex_);
  return log_.append_now(attribution_, event, fields);
}

Status GrantRecorder::close_log(std::string_view event, const Fields& fields) {
  const std::lock_guard lock(mutex_);
  return log_.close(attribution_, event, fields);
}

bool GrantRecorder::admit(std::string_view event, std::string_view sort, const Fields& fields) {
  const std::pair key{std::string(event), std::string(fields.json())};
  uint64_t& written = written_[std::string(sort)];
  if (written >= (sort == "exec" ? max_bytes_of_execs : max_bytes_per_sort)) {
    ++overflow_[{std::string(sort), key.first}];
    return false;
  }
  Repeats& repeats = repeats_.try_emplace(key, Repeats{fields}).first->second;
  if (++repeats.count > max_repeats) return false;
  written += attribution_.json().size() + key.second.size();
  return true;
}

void GrantRecorder::write_counted(const std::string& event, Fields fields, uint64_t count) {
  if (event == "request") fields.number("request_id", ++last_request_id_);
  log_.append(attribution_, event, fields.number("count", count));
}

void GrantRecorder::close_window() {
  const std::lock_guard lock(mutex_);
  for (const auto& [key, repeats] : std::exchange(repeats_, {})) {
    if (repeats.count > max_repeats)
      write_counted(key.first, repeats.fields, repeats.count - max_repeats);
  }
  for (const auto& [sort, count] : std::exchange(overflow_, {})) {
    write_counted(
        "alert",
        Fields().text("kind", "log-flood").text("of", sort.first).text("of_event", sort.second),
        count);
  }
  written_.clear();
}

void GrantRecorder::tick(Clock::time_point now) {
  std::unique_lock lock(mutex_);
  const bool over = now - window_start_ >= window;
  if (over) window_start_ = now;
  lock.unlock();
  if (over) close_window();
  (void)log_.flush();  // if it fails, the next request is refused
}

std::vector<DenialTally> GrantRecorder::denials() const {
  const std::lock_guard lock(mutex_);
  std::vector<DenialTally> tallies;
  for (const auto& entry : denials_) tallies.push_back(entry.second);
  std::ranges::stable_sort(tallies, std::greater(), &DenialTally::count);
  return tallies;
}

}  // namespace keymoat::inline audit
