#include "net/http/http.h"

#include "net/stream.h"

namespace keymoat::inline net {
namespace {

void add_items(std::string_view list, Strings& items) {
  while (!list.empty()) {
    const std::string_view item = list.substr(0, list.find(','));
    if (!trim(item).empty()) items.push_back(lower(trim(item)));
    list.remove_prefix(std::min(item.size() + 1, list.size()));
  }
}

// "close", since our own `Connection: close` would name such a header for the next hop to drop.
bool is_hop_header(std::string_view name) {
  return is_any_of(name, "connection", "keep-alive", "proxy-connection", "proxy-authorization",
                   "te", "upgrade", "content-length", "transfer-encoding", "proxy-authenticate",
                   "http2-settings", "close");
}

}  // namespace

const char* phrase_for(int status) {
  switch (status) {
    case 200: return "OK";
    case 201: return "Created";
    case 400: return "Bad Request";
    case 401: return "Unauthorized";
    case 402: return "Payment Required";
    case 403: return "Forbidden";
    case 404: return "Not Found";
    case 405: return "Method Not Allowed";
    case 407: return "Proxy Authentication Required";
    case 409: return "Conflict";
    case 413: return "Content Too Large";
    case 422: return "Unprocessable Content";
    case 426: return "Upgrade Required";
    case 429: return "Too Many Requests";
    case 502: return "Bad Gateway";
    case 503: return "Service Unavailable";
    case 504: return "Gateway Timeout";
    default: return "";
  }
}

void remove_header(Headers& headers, std::string_view name) {
  std::erase_if(headers, [&](const Header& header) { return iequals(header.name, name); });
}

std::vector<std::string> header_items(const Headers& headers, std::string_view name) {
  Strings items;
  for (const Header& header : headers) {
    if (iequals(header.name, name)) add_items(header.value, items);
  }
  return items;
}

bool is_in_utf8(const Headers& headers) {
  for (const std::string& type : header_items(headers, "content-type")) {
    for (const std::string_view parameter : split(type, ';')) {
      const std::string bare = replace_all(replace_all(std::string(parameter), "\"", ""), " ", "");
      if (contains(bare, "charset") && bare != "charset=utf-8" && bare != "charset=utf8")
        return false;
    }
  }
  return true;
}

void remove_hop_headers(Headers& headers) {
  Strings named;
  std::erase_if(headers, [&](const Header& header) {
    if (!is_hop_header(header.name)) return false;
    if (iequals(header.name, "connection") && !is_hop_header(header.value))
      add_items(header.value, named);
    return true;
  });
  for (const std::string& name : named) remove_header(headers, name);
}

void Request::take_message(Message&& message) {
  static_cast<Message&>(*this) = std::move(message);
  websocket = method == "GET" && !has_body && listed(header_items(headers, "upgrade"), "websocket");
  accepts_trailers = listed(header_items(headers, "te"), "trailers");
  // HTTP/1.1 origins expect a length with these.
  if (!has_body && (method == "POST" || method == "PUT" || method == "PATCH")) length = 0;
  if (const std::string* login = find_header(headers, "proxy-authorization")) proxy_login = *login;
  remove_header(headers, "host");
  remove_hop_headers(headers);
}

Async<> write_whole(BodySink& sink, std::string_view body) {
  for (; body.size() > Stream::block; body.remove_prefix(Stream::block)) {
    sink.put(body.substr(0, Stream::block));
    const bool sent = co_await sink.flush();
    if (!sent) co_return;
    co_await Sleep(Duration(0));
  }
  sink.put(body);
  sink.finish({});
  co_await sink.flush();
}

Async<> respond_whole(ClientStream& client, std::string_view method, Response response,
                      std::string body) {
  (void)client.request_body().take();  // a short body is dropped, which keeps the connection
  response.length = body.size();
  response.has_body = method != "HEAD";
  client.respond(response);
  if (!response.has_body) body.clear();
  co_await write_whole(client.response_body(), body);
}

}  // namespace keymoat::inline net
