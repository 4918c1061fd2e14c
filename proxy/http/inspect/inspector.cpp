#include "proxy/http/inspect/inspector.h"

#include "base/encoding.h"
#include "proxy/account.h"
#include "proxy/http/inspect/git.h"
#include "proxy/http/inspect/graphql.h"
#include "proxy/http/inspect/mcp.h"
#include "proxy/http/inspect/provider_tools.h"

namespace keymoat::inline proxy {
namespace {

constexpr size_t max_shown_body = 64 * kib;

Fields opinion_fields(Inspection& in) {
  const Request& request = in.held.request;
  if (!in.request_id) in.request_id = in.recorder.reserve_id();
  Fields fields;
  fields.number("request_id", in.request_id)
      .text("host", in.recorder.masked(request.url.endpoint.host.text()));
  return fields.text("method", request.method).text("path", in.recorder.masked(request.url.path()));
}

Description description_of(const Inspection& in, const std::optional<Rope>& body) {
  return {in.held.request, in.credentials, in.held.request.websocket ? std::nullopt : body};
}

Async<std::optional<Refusal>> check_provider_tools(Inspection& in) {
  const Request& request = in.held.request;
  const ProviderCheck check(in.task, *in.plan.provider);
  if (auto refusal = check.check_head(in.task, request, in.methods)) co_return refusal;
  if (request.websocket)
    in.check_message = [check](std::string_view message) { return check.check_json(message); };
  if (check.is_upload(request)) co_return std::nullopt;
  HeldRequest::Check read = [check, then = in.read_json](const Headers& headers,
                                                         const std::optional<std::string>& body) {
    return body ? check.check_body(headers, *body, then)
                : check.unreadable("the body is larger than 64MiB");
  };
  co_return co_await in.held.check_body(max_inspected_body, Reason::provider_tool_denied,
                                        std::move(read));
}

Async<std::optional<Refusal>> check_graphql(Inspection& in) {
  return in.held.check_body(max_inspected_body, Reason::denied_by_rule,
                            GraphqlCheck::of(in.plan, in.held.request));
}

Async<std::optional<Refusal>> check_mcp_tools(Inspection& in) {
  HeldRequest::Check read = [url = in.held.request.url, websocket = in.held.request.websocket,
                             tools = *in.plan.mcp_tools, place = in.plan.mcp_place](
                                const Headers& headers, const std::optional<std::string>& body) {
    if (body && !websocket && is_in_utf8(headers)) return check_mcp_body(*body, url, tools, place);
    return std::optional(Refusal{
        Reason::tool_denied,
        "a WebSocket, or a body over 64MiB or not in UTF-8, cannot be held to a list of tools", "",
        place});
  };
  return in.held.check_body(max_inspected_body, Reason::tool_denied, std::move(read));
}

Async<std::optional<Refusal>> consult_judge(Inspection& in) {
  const Judging& judging = in.task.judge;
  const Request& request = in.held.request;
  HeldRequest::Body body = co_await in.held.plain_body(judging.max_body, Reason::judge_denied);
  if (!body && body.error().reason != Reason::judge_denied) co_return body.error();
  MemoryReservation decoded(in.kept_body_bytes);
  const bool is_copy = body && *body && find_header(request.headers, "content-encoding");
  if (is_copy && !decoded.set((*body)->size())) co_return MemoryReservation::refusal();

  // The judge's own key must not be used while the log cannot be written.
  if (const OrRefusal<Ok> recorded = in.recorder.commit(); !recorded) co_return recorded.error();
  const Clock::time_point began = Clock::now();
  Verdict verdict{Verdict::Decision::deny};
  std::string remedy;
  if (!body) {
    verdict.reason = body.error().message;
  } else if (request.websocket && !judging.heads_of_websockets) {
    verdict.reason = "a WebSocket's messages cannot be judged";
    remedy = "set `websocket: head` under the task's judge";
  } else if (!*body && !judging.heads_of_large_bodies) {
    verdict.reason = "the body is larger than max_body (" + format_size(judging.max_body) + ")";
    remedy = "raise max_body, or set `large_body: head` under the task's judge";
  } else {
    const Description description = description_of(in, *body);
    Judge& judge = *in.judges.at(judging.use);
    std::optional<Verdict> given = co_await in.held.wait_for(
        judge.decide(in.judge_lines.at(judging.use), in.task, description));
    if (!given)
      co_return Refusal{Reason::judge_unavailable, "the client left before the judge decided"};
    verdict = std::move(*given);
  }

  static const char* const decisions[] = {"allow", "deny", "error"};
  Fields fields = opinion_fields(in);
  fields.text("judge", judging.use)
      .text("verdict", decisions[static_cast<int>(verdict.decision)])
      .text("reason", verdict.reason);
  fields.number("latency_ms", std::chrono::duration_cast<Duration>(Clock::now() - began).count());
  if (verdict.input_tokens) fields.number("input_tokens", *verdict.input_tokens);
  if (verdict.output_tokens) fields.number("output_tokens", *verdict.output_tokens);
  const bool passes = verdict.decision == Verdict::Decision::allow || judging.observes;
  in.recorder.opinion(
      "judge", fields.flag("cached", verdict.cached).flag("observed", judging.observes), passes);
  if (passes) co_return std::nullopt;
  if (verdict.decision == Verdict::Decision::deny)
    co_return Refusal{Reason::judge_denied, "the judge said no: " + verdict.reason, remedy,
                      in.plan.judge->place};
  co_return Refusal{Reason::judge_unavailable,
                    "the judge " + quote(judging.use) + " could not decide: " + verdict.reason, "",
                    in.plan.judge->place};
}

Async<std::optional<Refusal>> ask_person(Inspection& in) {
  const std::string& place = in.plan.ask->place;
  const std::string scope = join(in.methods, ",") + " " + in.held.request.url.endpoint.text() +
                            " " + in.plan.ask_places + in.policy_hash;
  const auto record = [&](const std::string& id, const char* answer) {
    in.recorder.opinion("ask", opinion_fields(in).text("ask", id).text("answer", answer), true);
  };
  if (const auto earlier = in.approvals.find(scope)) {
    record(*earlier, "remembered");
    co_return std::nullopt;
  }
  const ConcurrencyLimit::Slot slot(in.questions);
  if (slot.is_beyond(AskQueue::max_per_grant))
    co_return Refusal{Reason::limit_exceeded, "32 requests are waiting for a person already"};
  const HeldRequest::Body body = co_await in.held.plain_body(max_shown_body, Reason::ask_denied);
  if (!body) co_return body.error();
  const Description description = description_of(in, *body);
  auto describe = [description] { return description.json(true); };
  std::string shown = co_await offload(description.size(), std::move(describe));

  const Duration timeout = in.task.ask.timeout;
  AskQueue::Ticket ticket(
      in.asks, {to_hex(random_bytes(4)), in.recorder.attribution(), place,
                std::chrono::system_clock::to_time_t(std::chrono::system_clock::now() + timeout),
                std::move(shown), scope});
  const std::optional<bool> waited =
      co_await in.held.wait_for(with_timeout(timeout, ticket.answered()));
  const Answer answer = ticket.answer();
  if (!waited)
    co_return Refusal{Reason::ask_denied, "the client left before a person answered", "", place};
  static const char* const answers[] = {"timeout", "once", "run", "deny"};
  record(ticket.question.id, answers[static_cast<int>(answer)]);
  if (answer == Answer::run) in.approvals.add(scope, ticket.question.id);
  if (answer == Answer::deny) co_return Refusal{Reason::ask_denied, "a person said no", "", place};
  if (answer != Answer::none) co_return std::nullopt;
  co_return Refusal{Reason::ask_denied, "nobody approved it within " + format_duration(timeout),
                    "answer with `keymoat ask`, in another terminal", place};
}

constexpr Inspector inspector_table[] = {
    {[](const InspectionPlan& plan) { return plan.packages != nullptr; }, check_packages},
    {[](const InspectionPlan& plan) { return plan.provider != nullptr; }, check_provider_tools},
    {[](const InspectionPlan& plan) { return plan.is_git(GitRequest::Kind::push); },
     check_git_push},
    {[](const InspectionPlan& plan) { return plan.is_git(GitRequest::Kind::lfs_batch); },
     check_lfs_batch},
    {[](const InspectionPlan& plan) { return plan.reads_graphql(); }, check_graphql},
    {[](const InspectionPlan& plan) { return plan.mcp_tools.has_value(); }, check_mcp_tools},
    {[](const InspectionPlan& plan) { return plan.judge != nullptr; }, consult_judge},
    {[](const InspectionPlan& plan) { return plan.ask != nullptr; }, ask_person}};

}  // namespace

std::span<const Inspector> all_inspectors() { return inspector_table; }

}  // namespace keymoat::inline proxy
