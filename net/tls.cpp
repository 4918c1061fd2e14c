#include "net/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <filesystem>
#include <map>

#include "base/folders.h"
#include "base/ipc/broker.h"
#include "base/owned.h"
#include "base/stamp.h"
#include "net/runtime/threads.h"
#include "net/trusted_roots.h"

namespace keymoat::inline net {
namespace {

constexpr std::string_view both_protocols = "\x02h2\x08http/1.1";
constexpr std::string_view http1_only = both_protocols.substr(3);

// A flag of the BIO, under which it gives only what the stream has received already.
constexpr int receive_no_more = 1 << 16;

int read_from_stream(BIO* bio, char* data, size_t size, size_t* count) {
  Stream& stream = *static_cast<Stream*>(BIO_get_data(bio));
  BIO_clear_retry_flags(bio);
  if (stream.input().empty() &&
      (BIO_test_flags(bio, receive_no_more) || stream.receive() == ReadResult::again))
    BIO_set_retry_read(bio);
  *count = stream.input().view().copy(data, size);
  stream.input().consume(*count);
  return *count > 0;
}

// Never blocks: records gather in the inner stream, to leave in one system call.
int write_to_stream(BIO* bio, const char* data, size_t size, size_t* count) {
  static_cast<Stream*>(BIO_get_data(bio))->output().append(std::string_view(data, size));
  *count = size;
  return 1;
}

const BIO_METHOD* stream_method() {
  static const BIO_METHOD* method = [] {
    BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "keymoat stream");
    check_openssl(made && BIO_meth_set_read_ex(made, read_from_stream) &&
                      BIO_meth_set_write_ex(made, write_to_stream),
                  "set up TLS");
    BIO_meth_set_ctrl(
        made, [](BIO*, int command, long, void*) -> long { return command == BIO_CTRL_FLUSH; });
    return made;
  }();
  return method;
}

std::shared_ptr<SSL_CTX> make_context(const SSL_METHOD* method) {
  std::shared_ptr<SSL_CTX> context(SSL_CTX_new(method), SSL_CTX_free);
  check_openssl(context && SSL_CTX_set_min_proto_version(context.get(), TLS1_2_VERSION) &&
                    SSL_CTX_set1_groups_list(context.get(), "X25519:P-256:P-384:P-521") &&
                    SSL_CTX_set_ciphersuites(context.get(),
                                             "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:"
                                             "TLS_CHACHA20_POLY1305_SHA256"),
                "set up TLS");
  SSL_CTX_set_mode(context.get(), SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_options(context.get(),
                      SSL_OP_NO_RENEGOTIATION | SSL_OP_NO_TICKET | SSL_OP_CIPHER_SERVER_PREFERENCE);
  SSL_CTX_set_session_cache_mode(context.get(), SSL_SESS_CACHE_OFF);
  return context;
}

// Through `read_file`, which works in a confined process.
Status trust_file(TrustedRoots& roots, const std::string& path, TrustedRoots::Decode when) {
  const Result<std::string> text = read_file(path);
  return text ? roots.add(*text, when) : text.error();
}

// Each connection keeps its context. So all workers and policies share one, for as long as its
// files are unchanged.
Result<std::shared_ptr<SSL_CTX>> context_trusting(const Strings& ca_files) {
  static std::mutex mutex;
  static auto& known = *new std::map<Strings, std::pair<std::string, std::shared_ptr<SSL_CTX>>>;
  const std::lock_guard lock(mutex);
  std::string stamp = stamp_of(TlsClient::system_roots_file());
  for (const std::string& file : ca_files) stamp += stamp_of(file);
  for (std::error_code absent; const std::string& folder : TlsClient::system_roots_folders())
    stamp +=
        std::to_string(std::filesystem::last_write_time(folder, absent).time_since_epoch().count());
  if (known.contains(ca_files) && known[ca_files].first == stamp) return known[ca_files].second;

  auto roots = std::make_unique<TrustedRoots>();
  // Some systems have only the folder.
  (void)trust_file(*roots, TlsClient::system_roots_file(), TrustedRoots::Decode::when_needed);
  for (const std::string& file : ca_files) {
    if (const Status trusted = trust_file(*roots, file, TrustedRoots::Decode::now); !trusted)
      return Error{"a file of upstream.ca_files cannot be loaded: " + trusted.error().message};
  }
  const auto context = make_context(TLS_client_method());
  SSL_CTX_set_verify(context.get(), SSL_VERIFY_PEER, nullptr);
  TrustedRoots::give_to(SSL_CTX_get_cert_store(context.get()), std::move(roots));
  SSL_CTX_set_default_verify_dir(context.get());
  if (known.size() >= 4) known.clear();
  return (known[ca_files] = {stamp, context}).second;
}

int use_chosen_identity(SSL* ssl, void* choose) noexcept try {
  const char* name = SSL_get_servername(ssl, TLSEXT_NAMETYPE_host_name);
  const auto identity = (*static_cast<TlsServer::ChooseIdentity*>(choose))(name ? name : "");
  return identity && SSL_use_certificate(ssl, identity->certificate.get()) == 1 &&
         SSL_use_PrivateKey(ssl, identity->key.get()) == 1 && SSL_clear_chain_certs(ssl) == 1 &&
         std::all_of(identity->chain.begin(), identity->chain.end(),
                     [&](const auto& link) { return SSL_add1_chain_cert(ssl, link.get()) == 1; });
} catch (const std::exception&) {
  return 0;
}

int select_protocol(SSL* /*ssl*/, const unsigned char** chosen, unsigned char* chosen_size,
                    const unsigned char* offered, unsigned offered_size, void* offers_http2) {
  const std::string_view protocols =
      *static_cast<bool*>(offers_http2) ? both_protocols : http1_only;
  const int outcome =
      SSL_select_next_proto(const_cast<unsigned char**>(chosen), chosen_size, octets(protocols),
                            protocols.size(), offered, offered_size);
  return outcome == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

}  // namespace

TlsStream::TlsStream(std::unique_ptr<Stream> inner, SSL_CTX* context)
    : inner_(std::move(inner)), ssl_(SSL_new(context), SSL_free) {
  BIO* bio = ssl_ ? BIO_new(stream_method()) : nullptr;
  check_openssl(bio != nullptr, "start TLS");
  BIO_set_data(bio, inner_.get());
  SSL_set_bio(ssl_.get(), bio, bio);
}

Async<Status> TlsStream::handshake() {
  for (;;) {
    ERR_clear_error();
    const int outcome = SSL_do_handshake(ssl());
    const bool waiting = outcome != 1 && SSL_get_error(ssl(), outcome) == SSL_ERROR_WANT_READ;
    std::string fault;
    if (const long verdict = SSL_get_verify_result(ssl()); verdict != X509_V_OK) {
      fault = X509_verify_cert_error_string(verdict);
    } else if (outcome != 1 && !waiting) {
      fault = ERR_peek_error() ? take_openssl_error() : "the peer closed the connection";
    }
    ERR_clear_error();
    co_await inner_->flush();
    if (!fault.empty()) co_return Error{fault};
    if (!waiting) co_return Ok{};
    co_await inner_->fill();
  }
}

ReadResult TlsStream::receive() {
  const size_t before = input_.size();
  BIO* bio = SSL_get_rbio(ssl());
  // Bounded in rounds, since a peer can send records of one byte.
  for (int round = 0; !ended_ && round < 64; ++round) {
    const bool has_data = input_.size() > before;
    // All that was received is decrypted, and no more, so a stalled stream holds only one buffer.
    if (has_data) BIO_set_flags(bio, receive_no_more);
    if (inner_->input().empty() && !SSL_pending(ssl()) &&
        (has_data || inner_->receive() == ReadResult::again))
      break;
    size_t room = std::max<size_t>(inner_->input().size(), SSL_pending(ssl()));
    // OpenSSL may hold the start of a record from the last time.
    if (!has_data && room > SSL3_RT_MAX_PLAIN_LENGTH) room += SSL3_RT_MAX_PLAIN_LENGTH;
    const std::span<char> space = input_.prepare(std::max<size_t>(room, 1));
    size_t count = 0;
    if (SSL_read_ex(ssl(), space.data(), space.size(), &count) == 1) {
      input_.commit(count);
      continue;
    }
    const int error = SSL_get_error(ssl(), 0);
    if (error == SSL_ERROR_WANT_READ) break;
    // An end without close_notify may be a truncation, so it counts as broken.
    ended_ = error == SSL_ERROR_ZERO_RETURN ? ReadResult::closed : ReadResult::broken;
    closed_unannounced_ = ended_ == ReadResult::broken && inner_->input().empty() &&
                          inner_->receive() == ReadResult::closed &&
                          std::string_view(SSL_rstate_string(ssl())) == "RH" &&
                          (!ERR_peek_error() ||
                           ERR_GET_REASON(ERR_peek_error()) == SSL_R_UNEXPECTED_EOF_WHILE_READING);
    ERR_clear_error();
  }
  BIO_clear_flags(bio, receive_no_more);
  inner_->input().shrink();
  return input_.size() > before ? ReadResult::data : ended_.value_or(ReadResult::again);
}

SendResult TlsStream::send() {
  const size_t size = output_.size();
  size_t count = 0;
  if (size > 0) inner_->output().prepare(size + size / 512 + 64);
  const bool sealed = size == 0 || SSL_write_ex(ssl(), output_.view().data(), size, &count) == 1;
  output_ = Buffer();
  if (!sealed) ERR_clear_error();
  const SendResult result = inner_->send();
  return sealed ? result : SendResult::broken;
}

Async<> TlsStream::end_output() {
  const bool flushed = co_await flush();
  if (flushed && ended_ != ReadResult::broken && SSL_shutdown(ssl()) < 0) ERR_clear_error();
  co_await inner_->end_output();
}

std::optional<Identity> TlsStream::peer_certificates() const {
  Identity identity{{SSL_get1_peer_certificate(ssl_.get()), X509_free}};
  if (!identity.certificate) return std::nullopt;
  const STACK_OF(X509)* chain = SSL_get_peer_cert_chain(ssl_.get());
  for (int i = 0; i < sk_X509_num(chain); ++i)
    identity.chain.emplace_back(X509_dup(sk_X509_value(chain, i)), X509_free);
  return identity;
}

bool TlsStream::chose_http2() const {
  const unsigned char* name = nullptr;
  unsigned size = 0;
  SSL_get0_alpn_selected(ssl_.get(), &name, &size);
  return as_text(name, size) == "h2";
}

// OpenSSL reads a copy of the hello, in a handshake that fails for want of a certificate.
Async<std::string> peek_server_name(Stream& stream) {
  static const std::shared_ptr<SSL_CTX> context = make_context(TLS_server_method());
  const Owned<SSL, SSL_free> ssl(SSL_new(context.get()));
  check_openssl(ssl != nullptr, "start TLS");
  SSL_set_bio(ssl.get(), BIO_new(BIO_s_mem()), BIO_new(BIO_s_null()));
  std::string name;
  TlsServer::ChooseIdentity note = [&name](std::string_view asked) {
    name = asked;
    return std::nullopt;
  };
  SSL_set_cert_cb(ssl.get(), use_chosen_identity, &note);
  for (size_t fed = 0; fed < Stream::block;) {
    const std::string_view fresh = stream.input().view().substr(fed);
    BIO_write(SSL_get_rbio(ssl.get()), fresh.data(), static_cast<int>(fresh.size()));
    fed += fresh.size();
    const int error = SSL_get_error(ssl.get(), SSL_accept(ssl.get()));
    ERR_clear_error();
    if (error != SSL_ERROR_WANT_READ) break;
    const ReadResult result = co_await stream.fill();
    if (result != ReadResult::data) break;
  }
  co_return name;
}

Async<OrTlsStream> TlsServer::accept(std::unique_ptr<Stream> inner, ChooseIdentity choose) {
  if (!context_) {
    context_ = make_context(TLS_server_method());
    SSL_CTX_set_num_tickets(context_.get(), 0);
    SSL_CTX_set_mode(context_.get(), SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_alpn_select_cb(context_.get(), select_protocol, &offers_http2_);
    if (asks_for_certificate_) {
      SSL_CTX_set_verify(context_.get(), SSL_VERIFY_PEER, nullptr);
      SSL_CTX_set_cert_verify_callback(
          context_.get(), [](X509_STORE_CTX*, void*) { return 1; }, nullptr);
    }
  }
  auto stream = std::make_unique<TlsStream>(std::move(inner), context_.get());
  SSL_set_accept_state(stream->ssl());
  SSL_set_cert_cb(stream->ssl(), use_chosen_identity, &choose);
  const Status shaken = co_await stream->handshake();
  SSL_set_cert_cb(stream->ssl(), nullptr, nullptr);
  if (!shaken) co_return shaken.error();
  co_return std::move(stream);
}

std::string TlsClient::system_roots_file() {
  return variable(X509_get_default_cert_file_env()).value_or(X509_get_default_cert_file());
}

Strings TlsClient::system_roots_folders() {
  const std::string list =
      variable(X509_get_default_cert_dir_env()).value_or(X509_get_default_cert_dir());
  const auto folders = split(list, ':');
  return {folders.begin(), folders.end()};
}

Async<OrTlsStream> TlsClient::connect(std::unique_ptr<Stream> inner, Host host, bool offer_http2,
                                      std::string_view other_protocol) {
  std::string_view protocols = offer_http2 ? both_protocols : http1_only;
  if (!other_protocol.empty()) protocols = other_protocol;
  if (!context_) {
    const auto load = [files = ca_files_] { return context_trusting(files); };
    // A process that is yet to be confined must start no thread.
    std::optional<Result<std::shared_ptr<SSL_CTX>>> loaded;
    if (Broker::process && !Broker::current) loaded = load();
    if (!loaded) loaded = co_await run_on(ThreadPool::files, load);
    if (!*loaded) co_return loaded->error();
    context_ = **loaded;
  }
  auto stream = std::make_unique<TlsStream>(std::move(inner), context_.get());
  SSL* ssl = stream->ssl();
  SSL_set_connect_state(ssl);
  SSL_set_hostflags(ssl,
                    X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
  const char* name = host.text().c_str();
  check_openssl(host.address() ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), name)
                               : SSL_set_tlsext_host_name(ssl, name) && SSL_set1_host(ssl, name),
                "set the name to verify");
  check_openssl(SSL_set_alpn_protos(ssl, octets(protocols), protocols.size()) == 0, "offer HTTP");
  const Status shaken = co_await stream->handshake();
  if (!shaken) co_return shaken.error();
  co_return std::move(stream);
}

}  // namespace keymoat::inline net
