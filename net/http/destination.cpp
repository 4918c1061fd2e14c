#include "net/http/destination.h"

namespace keymoat::inline net {
namespace {

Refusal malformed(std::string message) { return {Reason::malformed_request, std::move(message)}; }

Refusal mismatch(const std::string& asked, const char* other, const std::string& named) {
  return {Reason::host_mismatch, "the request is for " + asked + ", but " + other + " " + named};
}

}  // namespace

OrRefusal<Ok> Destination::locate(std::string_view target, const std::string* host_header,
                                  Url& url) const {
  if (is_ours) {
    url.target = target;
    return Ok{};
  }
  const bool absolute = !target.starts_with('/');
  if (absolute) {
    auto parsed = Url::parse(target);
    if (!parsed) return malformed(parsed.error().message);
    url = std::move(*parsed);
  } else if (is_open()) {
    return malformed("a request to the proxy needs a whole URL");
  } else {
    url = {tls, {server_name.value_or(tunnel_host.value_or(Host())), port}, std::string(target)};
  }
  if (host_header && (url.endpoint.host.address() || *host_header != url.endpoint.host.text())) {
    // Some clients leave the port out of Host, whatever it is.
    auto named = Endpoint::parse(*host_header, url.endpoint.port);
    if (!named) return malformed("in the Host header, " + named.error().message);
    if (absolute && *named != url.endpoint) {
      return mismatch(url.endpoint.text(), "its Host header says", named->text());
    }
    url.endpoint = std::move(*named);
  }
  const Host& host = url.endpoint.host;
  if (host.text().empty()) return malformed("the request names no host");
  if (is_open()) return Ok{};
  if (url.endpoint.port != port || url.tls != tls) {
    return mismatch(url.without_query(), tls ? "it came over TLS to port" : "it came to port",
                    std::to_string(port));
  }
  if (tunnel_host && host != *tunnel_host) {
    return mismatch(host.text(), "the tunnel was opened to", tunnel_host->text());
  }
  if (server_name && host != *server_name) {
    return mismatch(host.text(), "the TLS server name is", server_name->text());
  }
  return Ok{};
}

}  // namespace keymoat::inline net
