#include "net/dial/dialer.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/crypto.h>

#include <cerrno>
#include <system_error>

#include "base/tcp.h"
#include "net/http/http1_parser.h"

namespace keymoat::inline net {
namespace {

// How long one address may take while others are left to try.
constexpr Duration patience_per_address = std::chrono::seconds(3);

// Keeps NAT and firewall state alive under streams that are silent for minutes.
void keep_alive(int fd) {
  const int on = 1;
  const int idle_seconds = 60;
  ::setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof on);
  ::setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &idle_seconds, sizeof idle_seconds);
}

// Nothing of the proxy's answer but its status is passed on: error pages may quote our login.
Refusal refused(const std::string& how, std::string remedy = "") {
  return {Reason::upstream_unreachable, "the upstream proxy " + how, std::move(remedy)};
}

// Asks a corporate proxy for a tunnel. `authorization` is a header's value, or empty.
Async<OrRefusal<Ok>> request_tunnel(Stream& stream, Endpoint target, std::string authorization) {
  Buffer& output = stream.output();
  output.append("CONNECT " + target.text() + " HTTP/1.1\r\nHost: " + target.text() + "\r\n");
  if (!authorization.empty()) {
    output.append("Proxy-Authorization: ");
    output.append(authorization);
    output.append("\r\n");
    OPENSSL_cleanse(authorization.data(), authorization.size());
  }
  output.append("\r\n");
  co_await stream.flush();
  Http1Parser parser;
  for (;;) {
    Http1Head head;
    if (!parser.head(stream.input(), Http1Parser::Expect::response_without_body, head))
      co_return refused("does not speak HTTP");
    const int status = head.status;
    if (status / 100 == 2) co_return Ok{};
    if (status == 407) co_return refused("refused the login (407)", "set upstream.proxy_auth");
    if (status >= 300) co_return refused("refused a tunnel (" + std::to_string(status) + ")");
    if (status) continue;
    const ReadResult result = co_await stream.fill();
    if (result != ReadResult::data) co_return refused("closed the connection");
  }
}

// Sends an SSLRequest. Anything after the answer came unencrypted, so it counts as a refusal.
Async<bool> request_postgres_tls(Stream& stream) {
  stream.output().append(std::string_view("\0\0\0\x08\x04\xd2\x16\x2f", 8));
  co_await stream.flush();
  if (stream.input().empty()) co_await stream.fill();
  const bool agrees = stream.input().view() == "S";
  stream.input().consume(stream.input().size());
  co_return agrees;
}

}  // namespace

Dialer::Dialer(Upstream upstream, ProxyLogin proxy_login)
    : upstream_(std::move(upstream)),
      proxy_login_(std::move(proxy_login)),
      resolver_(upstream_.dns),
      tls_(upstream_.ca_files) {}

Async<OrStream> Dialer::dial(Endpoint endpoint, Security security) {
  const Endpoint* redirection = upstream_.redirection(endpoint);
  return dial_in_time({endpoint, redirection ? *redirection : endpoint, false}, security);
}

Async<OrStream> Dialer::dial_operators(Endpoint endpoint, Security security) {
  return dial_in_time({endpoint, endpoint, true}, security);
}

Async<OrStream> Dialer::dial_in_time(Route route, Security security) {
  try {
    auto stream = co_await with_timeout(upstream_.connect_timeout, dial_secured(route, security));
    if (stream) co_return std::move(*stream);
  } catch (const Failure& failure) {  // as when no descriptor is left
    co_return Refusal{Reason::upstream_unreachable, failure.what()};
  }
  co_return Refusal{Reason::upstream_timeout, "no connection to " + route.named.text() +
                                                  " within " +
                                                  format_duration(upstream_.connect_timeout)};
}

Async<OrStream> Dialer::dial_secured(Route route, Security security) {
  const Host& host = route.named.host;
  if (host.is_metadata() || route.target.host.is_metadata()) co_return metadata_refusal(host);
  const bool direct = route.operators || !upstream_.uses_proxy_for(route.named);
  Async<OrStream> dialling = direct ? dial_directly(route) : dial_through_proxy(route);
  OrStream plain = co_await dialling;
  if (!plain || security == Security::none) co_return std::move(plain);
  std::string_view protocol;
  if (security == Security::tls_postgres) {
    protocol = "\x0apostgresql";
    const bool agrees = co_await request_postgres_tls(**plain);
    if (!agrees)
      co_return Refusal{Reason::upstream_tls, route.named.text() + " does not offer TLS",
                        "turn TLS on at the database, since a password is never sent without it"};
  }
  OrTlsStream secure =
      co_await tls_.connect(std::move(*plain), host, security == Security::tls, protocol);
  if (secure) co_return std::unique_ptr<Stream>(std::move(*secure));
  co_return Refusal{
      Reason::upstream_tls, "TLS with " + route.named.text() + " failed: " + secure.error().message,
      "add the authority to upstream.ca_files, if a private one signed the certificate"};
}

Async<OrStream> Dialer::dial_directly(Route route) {
  const auto addresses = co_await checked_addresses(route);
  if (!addresses) co_return addresses.error();
  std::string fault = "timed out";
  for (const Address& address : *addresses) {
    // The last one has until the time for the whole dial is up.
    const bool last = &address == &addresses->back();
    const Duration patience = last ? 2 * upstream_.connect_timeout : patience_per_address;
    auto socket = co_await with_timeout(patience, connect(address, route.target.port));
    if (socket && *socket) co_return std::unique_ptr<Stream>(std::move(**socket));
    if (socket) fault = socket->error().message;
  }
  co_return Refusal{Reason::upstream_unreachable,
                    "cannot connect to " + route.named.text() + ": " + fault};
}

Async<OrStream> Dialer::dial_through_proxy(Route route) {
  Endpoint target = route.target;
  if (!upstream_.proxy_resolves || target.host.address()) {
    const auto addresses = co_await checked_addresses(route);
    if (!addresses) co_return addresses.error();
    target.host = Host(addresses->front());
  }
  const Url& proxy = *upstream_.proxy;
  OrStream stream =
      co_await dial_operators(proxy.endpoint, proxy.tls ? Security::tls_http1 : Security::none);
  if (!stream) co_return stream.error();
  std::string login = proxy_login_ ? proxy_login_() : "";
  const OrRefusal<Ok> opened = co_await request_tunnel(**stream, target, std::move(login));
  if (!opened) co_return opened.error();
  (*stream)->socket().peer = target.host.text();
  co_return std::move(stream);
}

// One metadata address condemns the whole answer; private ones are only left out.
Async<OrRefusal<std::vector<Address>>> Dialer::checked_addresses(Route route) {
  const auto found = co_await resolve(route.target.host);
  Refusal refusal{Reason::upstream_dns, "cannot resolve " + route.named.host.text()};
  if (!found) co_return Refusal{refusal.reason, refusal.message + ": " + found.error().message};
  const std::vector<Address> own = own_addresses();
  std::vector<Address> passed;
  for (const Address& address : *found) {
    const auto verdict = upstream_.guard(route.named, address, own);
    if (!verdict) refusal = verdict.error();
    if (refusal.reason == Reason::metadata_address) co_return refusal;
    if (verdict || route.operators) passed.push_back(address);
  }
  if (passed.empty()) co_return refusal;
  co_return passed;
}

Async<Result<std::vector<Address>>> Dialer::resolve(Host host) {
  return resolver_.resolve(std::move(host));
}

Async<Result<std::unique_ptr<Socket>>> Dialer::connect(Address address, uint16_t port) {
  const SocketAddress remote(address, port);
  Fd fd(::socket(remote.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd || (::connect(fd.get(), remote.get(), remote.size()) != 0 && errno != EINPROGRESS)) {
    co_return Error{std::generic_category().message(errno)};
  }
  send_without_delay(fd);
  auto socket = std::make_unique<Socket>(std::move(fd));
  co_await socket->watch().writable();
  int error = 0;
  socklen_t size = sizeof error;
  if (::getsockopt(socket->fd(), SOL_SOCKET, SO_ERROR, &error, &size) != 0) error = errno;
  if (error) co_return Error{std::generic_category().message(error)};
  keep_alive(socket->fd());
  socket->peer = address.text();
  co_return std::move(socket);
}

}  // namespace keymoat::inline net
