// MCP over Streamable HTTP: who is let in, the headers that must agree with a body, and replies.
#include <boost/json/serialize.hpp>

#include "api/mcp/transports.h"
#include "base/encoding.h"
#include "base/strict_json.h"
#include "net/http/http1_server.h"

namespace keymoat::inline api::mcp {
namespace {

constexpr size_t max_http_connections = 256;
constexpr Duration max_request_time = std::chrono::seconds(30);
// Clients give up on a request that stays silent for minutes.
constexpr Duration keep_alive_interval = std::chrono::seconds(15);

std::string header_or_empty(const Request& request, std::string_view name) {
  const std::string* value = find_header(request.headers, name);
  return value ? *value : "";
}

// A web page can reach this port under a name of its own, but cannot choose these headers.
void refuse_other_sites(const Request& request) {
  const Endpoint& named = request.url.endpoint;  // by the Host header
  if (!named.host.is_loopback())
    throw ApiError(403, "the Host header must name localhost or a loopback address");
  const std::string* origin = find_header(request.headers, "origin");
  if (origin && !iequals(*origin, "http://" + named.text()))
    throw ApiError(403, "requests from other origins are refused");
}

void admit(const Request& request, const std::string& token) {
  refuse_other_sites(request);
  const std::string login = header_or_empty(request, "authorization");
  const bool has_token = iequals(login.substr(0, 7), "bearer ") &&
                         constant_time_equal(sha256(trim(login.substr(7))), sha256(token));
  if (!token.empty() && !has_token)
    throw ApiError(401, "send the server's token, as Authorization: Bearer TOKEN");
  if (request.url.path() != "/mcp") throw ApiError(404, "the server is at /mcp");
  if (request.method != "POST") throw ApiError(405, "this server takes only POST");
  const std::string type = header_or_empty(request, "content-type");
  if (!iequals(trim(type.substr(0, type.find(';'))), "application/json"))
    throw ApiError(415, "the Content-Type must be application/json");
}

Async<std::string> whole_body(Call& call) {
  std::string body;
  for (BodyChunk chunk; !chunk.last; body += chunk.data) {
    if (call.request.length.value_or(0) <= largest_message) chunk = co_await call.next_chunk();
    if (call.request.length.value_or(body.size() + chunk.data.size()) > largest_message)
      throw ApiError(413, "a message may be at most 16MiB");
  }
  co_return body;
}

std::string decoded_name(const std::string& value) {
  const bool is_encoded =
      value.size() >= 11 && value.starts_with("=?base64?") && value.ends_with("?=");
  return is_encoded ? from_base64(value.substr(9, value.size() - 11)).value_or("") : value;
}

// The error reply if the headers do not say what the body does, or else null.
json::value fault_in_headers(const Request& request, const json::value& message) {
  const auto mismatch = [&](const std::string& name) {
    return error_reply(message, ErrorCode::header_mismatch,
                       "the header " + name + " is missing, or does not match the body");
  };
  const std::string version = header_or_empty(request, "mcp-protocol-version");
  const json::string* in_body = version_in(message).if_string();
  if (in_body && std::string_view(*in_body) != version) return mismatch("MCP-Protocol-Version");
  if (version.empty() || listed(handshake_versions, version)) return nullptr;
  if (version != stateless_version) return unsupported_version_reply(message, version);
  if (message.is_object() && !message.get_object().contains("id")) return nullptr;
  if (!in_body) {
    return error_reply(message, ErrorCode::invalid_params,
                       "_meta must hold io.modelcontextprotocol/protocolVersion");
  }
  const std::string_view method = string_at(message, "method");
  if (header_or_empty(request, "mcp-method") != method) return mismatch("Mcp-Method");
  if (method == "tools/call" && decoded_name(header_or_empty(request, "mcp-name")) !=
                                    string_at(member_of(message, "params"), "name"))
    return mismatch("Mcp-Name");
  return nullptr;
}

// To a client of the handshake's era, 404 would mean that its session has ended.
int status_of(const json::value& reply, bool is_stateless) {
  const int64_t* number = member_of(member_of(reply, "error"), "code").if_int64();
  if (!number) return 200;
  const auto code = static_cast<ErrorCode>(*number);
  if (is_stateless) return code == ErrorCode::method_not_found ? 404 : 400;
  return code == ErrorCode::invalid_request ? 400 : 200;
}

Async<> send_json(ClientStream& client, const Request& request, int status,
                  const json::value& reply, const std::string& session = "") {
  Response response;
  response.status = status;
  response.phrase = status == 202   ? "Accepted"
                    : status == 415 ? "Unsupported Media Type"
                                    : phrase_for(status);
  if (!reply.is_null()) response.headers.push_back({"Content-Type", "application/json"});
  if (status == 401) response.headers.push_back({"WWW-Authenticate", "Bearer"});
  if (status == 405) response.headers.push_back({"Allow", "POST"});
  if (!session.empty()) response.headers.push_back({"Mcp-Session-Id", session});
  return respond_whole(client, request.method, response,
                       reply.is_null() ? "" : json::serialize(reply));
}

Async<bool> is_done_within(Duration limit, Async<json::value>& work) {
  Async<> timer = pause_for(limit);
  co_await FirstOf(work, timer);
  co_return work.done();
}

// As JSON if the reply comes soon, and otherwise as a stream of events.
Async<> reply_to(McpServer& protocol, ClientStream& client, Call& call, json::value message,
                 bool is_stateless) {
  const bool is_request =
      !string_at(message, "method").empty() && message.get_object().contains("id");
  // A session's id only keeps one client's request ids apart from another's.
  const bool begins_session = !is_stateless && string_at(message, "method") == "initialize";
  const std::string session = begins_session ? to_hex(random_bytes(16)) : "";
  const std::string sender =
      is_stateless ? to_hex(random_bytes(16)) : header_or_empty(call.request, "mcp-session-id");
  Async<json::value> work = protocol.answer(std::move(message), sender);
  bool is_done = co_await is_done_within(keep_alive_interval, work);
  json::value reply;
  if (is_done) {
    reply = work.result();
    const int status = reply.is_null() ? 202 : status_of(reply, is_stateless);
    if (!reply.is_null() || !is_request)
      co_return co_await send_json(client, call.request, status, reply, session);
  }
  call.begin_answer("text/event-stream");
  while (!is_done) {
    co_await call.send(":\n\n");
    is_done = co_await is_done_within(keep_alive_interval, work);
    if (is_done) reply = work.result();
  }
  const std::string event = reply.is_null() ? "" : "data: " + json::serialize(reply) + "\n\n";
  co_await call.send(event, true);
}

Async<> serve_request(McpServer& protocol, const std::string& token, ClientStream& client,
                      Request& request, std::optional<Refusal> fault) {
  Call call(client, std::move(request));
  std::optional<std::string> body;
  json::value refusal;
  int status = 400;
  try {
    if (fault) throw ApiError(fault->reason == Reason::host_mismatch ? 403 : 400, fault->message);
    admit(call.request, token);
    body = co_await with_timeout(max_request_time, whole_body(call));
    if (!body) throw ApiError(400, "the body took longer than 30s");
  } catch (const ApiError& error) {
    status = error.status;
    refusal = error_reply(nullptr, ErrorCode::invalid_request, error.what());
  }
  if (!body) co_return co_await send_json(client, call.request, status, refusal);

  Result<json::value> message = parse_message(*body);
  refusal = message ? fault_in_headers(call.request, *message)
                    : error_reply(nullptr, ErrorCode::parse_error, message.error().message);
  if (!refusal.is_null()) co_return co_await send_json(client, call.request, status, refusal);
  const bool is_stateless =
      header_or_empty(call.request, "mcp-protocol-version") == stateless_version;
  Async<> replying = reply_to(protocol, client, call, std::move(*message), is_stateless);
  // Only in the stateless revision does closing the connection cancel a request.
  if (!is_stateless) co_return co_await replying;
  Async<> gone = client.gone();
  co_await FirstOf(replying, gone);
}

Async<> serve_http_client(const Handler& handler, uint16_t port, std::unique_ptr<Stream> stream) {
  Flag never;
  const ServerTimeouts timeouts{std::chrono::minutes(2), max_request_time, never};
  const Destination destination{.port = port};
  co_await serve_http1(std::move(stream), destination, handler, timeouts);
}

}  // namespace

Async<> serve_http(McpServer& protocol, Fd listening, std::string token) {
  const Handler handler = std::bind_front(serve_request, std::ref(protocol), std::cref(token));
  const uint16_t port = Listener::port_of(listening);
  Listener listener(std::move(listening));
  for (TaskGroup clients;; co_await next_turn()) {
    std::unique_ptr<Socket> socket = co_await listener.accept();
    if (clients.size() < max_http_connections)
      clients.spawn(serve_http_client(handler, port, std::move(socket)));
  }
}

}  // namespace keymoat::inline api::mcp
