#include "proxy/postgres/statement_gate.h"

#include "proxy/http/large_body.h"
#include "proxy/postgres/sql_outline.h"
#include "proxy/postgres/sql_parser.h"

namespace keymoat::inline proxy::postgres {
namespace {

constexpr size_t max_remembered_statement = 16 * kib;
constexpr size_t max_remembered_bytes = 128 * kib;
constexpr size_t parses_per_turn = 16;

// Texts with equal keys have equal verdicts. Empty if the text is too long to remember.
std::string key_of(const std::string& sql, const SqlOutline& outline) {
  if (sql.size() > max_remembered_statement) return "";
  return outline.lacks_only_numbers ? "shape " + outline.shape : "text " + sql;
}

}  // namespace

StatementGate::StatementGate(std::shared_ptr<const PostgresRule> rule, GrantRecorder& recorder,
                             const Attempt& connection, uint64_t request_id)
    : rule_(std::move(rule)),
      recorder_(recorder),
      connection_(connection),
      request_id_(request_id) {}

Async<std::optional<Refusal>> StatementGate::admit(std::string sql) {
  const auto text = std::make_shared<const std::string>(std::move(sql));
  auto scan = [text] { return outline_sql(*text); };
  const Result<SqlOutline> outline = co_await offload(text->size(), std::move(scan));
  if (!outline) co_return record("", "", {unreadable_sql(outline.error())});
  std::string key = key_of(*text, *outline);
  if (count_repeat(key)) co_return std::nullopt;

  if (++parsed_in_place_ % parses_per_turn == 0) co_await Sleep(Duration(0));
  auto decide = [text, rule = rule_, tokens = outline->tokens] {
    return check_statements(*rule, *text, tokens);
  };
  const size_t cost = is_parsed_in_place(text->size(), outline->tokens) ? 0 : SIZE_MAX;
  StatementVerdict verdict = co_await offload(cost, std::move(decide));
  co_return record(std::move(key), outline->shape, std::move(verdict));
}

std::optional<Refusal> StatementGate::admit_function_call(uint32_t id) {
  std::string key = "function " + std::to_string(id);
  if (count_repeat(key)) return std::nullopt;
  const OrRefusal<std::string> name = check_function_call(*rule_, id);
  if (!name) return record("", key, {name.error()});
  return record(std::move(key), *name + "(?)", {std::nullopt, {"FunctionCall"}});
}

bool StatementGate::count_repeat(const std::string& key) {
  if (admitted_bytes_ > max_remembered_bytes ||
      Clock::now() - window_start_ > GrantRecorder::window)
    write_counts();
  const auto found = admitted_.find(key);
  if (found != admitted_.end()) ++found->second.repeats;
  return found != admitted_.end();
}

std::optional<Refusal> StatementGate::record(std::string key, std::string_view shape,
                                             StatementVerdict verdict) {
  Strings tables;
  for (const std::string& table : verdict.tables) tables.push_back(recorder_.masked(table));
  Fields fields;
  fields.number("request_id", request_id_).text("host", connection_.url.endpoint.host.text());
  fields.text("decision", verdict.refusal ? "deny" : "allow");
  fields.text("statement", recorder_.masked(shape.substr(0, 2 * Fields::max_text)));
  fields.list("commands", {verdict.commands.begin(), verdict.commands.end()});
  fields.list("tables", tables);
  if (verdict.refusal) {
    recorder_.note("statement", fields);
    recorder_.denied(connection_, *verdict.refusal);
    return std::move(verdict.refusal);
  }
  if (!recorder_.milestone("statement", fields))
    return Refusal{Reason::audit_unavailable, "the audit log cannot be written",
                   "free space where the audit log is kept"};
  if (key.empty()) return std::nullopt;
  admitted_bytes_ += key.size() + fields.json().size();
  admitted_.emplace(std::move(key), Admitted{fields});  // a copy, which is smaller
  return std::nullopt;
}

void StatementGate::write_counts() {
  for (auto& [key, statement] : admitted_) {
    if (statement.repeats)
      recorder_.opinion("statement", statement.fields.number("count", statement.repeats), true);
  }
  admitted_.clear();
  admitted_bytes_ = 0;
  window_start_ = Clock::now();
}

}  // namespace keymoat::inline proxy::postgres
