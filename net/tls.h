// TLS over any `Stream`, as a server that picks its certificate by name or as a verifying client.
#pragma once

#include <functional>

#include "base/openssl.h"
#include "base/text.h"
#include "model/host.h"
#include "net/stream.h"

namespace keymoat::inline net {

class TlsStream final : public Stream {
 public:
  TlsStream(std::unique_ptr<Stream> inner, SSL_CTX* context);

  ReadResult receive() override;
  SendResult send() override;
  Async<> end_output() override;
  Socket& socket() override { return inner_->socket(); }

  bool chose_http2() const override;
  bool closed_unannounced() const override { return closed_unannounced_; }

  SSL* ssl() { return ssl_.get(); }
  Async<Status> handshake();
  // A client's, with no key.
  std::optional<Identity> peer_certificates() const;

 private:
  std::unique_ptr<Stream> inner_;
  std::shared_ptr<SSL> ssl_;
  std::optional<ReadResult> ended_;
  bool closed_unannounced_ = false;
};

using OrTlsStream = Result<std::unique_ptr<TlsStream>>;

// The server name in the ClientHello at the start of `stream`, or "". Consumes no input.
Async<std::string> peek_server_name(Stream& stream);

class TlsServer {
 public:
  // Gets the name that the client asked for, or "". Giving nothing ends the handshake.
  using ChooseIdentity = std::function<std::optional<Identity>(std::string_view server_name)>;

  // If it `asks_for_certificate`, it takes any or none: the client has only shown that it holds the
  // key. The caller must verify `peer_certificates`.
  explicit TlsServer(bool offers_http2 = true, bool asks_for_certificate = false)
      : offers_http2_(offers_http2), asks_for_certificate_(asks_for_certificate) {}

  Async<OrTlsStream> accept(std::unique_ptr<Stream> inner, ChooseIdentity choose);

 private:
  bool offers_http2_;
  bool asks_for_certificate_;
  std::shared_ptr<SSL_CTX> context_;  // made on first use, to keep start-up short
};

// There is no way to make this skip verification.
class TlsClient {
 public:
  // Trusts the system's roots and those in `ca_files`.
  explicit TlsClient(Strings ca_files) : ca_files_(std::move(ca_files)) {}

  // `other_protocol` is offered in place of HTTP, in ALPN's form. It must be a literal.
  Async<OrTlsStream> connect(std::unique_ptr<Stream> inner, Host host, bool offer_http2,
                             std::string_view other_protocol = {});

  static std::string system_roots_file();
  static Strings system_roots_folders();

 private:
  Strings ca_files_;
  std::shared_ptr<SSL_CTX> context_;  // found on first use
};

}  // namespace keymoat::inline net
