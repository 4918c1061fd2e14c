// The least that a proxy with keymoat's log must do for a small request: decrypt it, write a
// chained record, encrypt it again, and do the same for the response. It parses no HTTP, has no
// policy and searches for no key. It takes each message to be one TLS record.
//
// Usage: floor PORT ORIGIN_PORT SERVER_NAME, in a folder that has both.pem.
#include <fcntl.h>
#include <openssl/ssl.h>
#include <sys/epoll.h>
#include <sys/stat.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <span>
#include <unordered_map>

#include "audit/chain.h"
#include "base/folders.h"
#include "base/openssl.h"
#include "base/owned.h"
#include "base/tcp.h"
#include "base/text.h"
#include "model/address.h"

namespace keymoat {
namespace {

// Of keymoat's records for the benchmark's request, without their hashes.
constexpr size_t request_record_size = 346;
constexpr size_t response_record_size = 273;

SocketAddress local_port(const char* port) {
  return {Address::parse("127.0.0.1").value(), static_cast<uint16_t>(parse_number(port).value())};
}

Fd tcp_socket() {
  Fd socket(check(::socket(AF_INET, SOCK_STREAM, 0), "make a socket"));
  send_without_delay(socket);
  return socket;
}

bool replace_first(std::string& text, std::string_view part, std::string_view with) {
  const size_t at = text.find(part);
  if (at != std::string::npos) text.replace(at, part.size(), with);
  return at != std::string::npos;
}

class ChainedLog {
 public:
  void add(size_t size) {
    queued_.append(size, 'x');
    hash_ = chain_hash(hash_, std::string_view(queued_).substr(queued_.size() - size));
    queued_.append(hash_field).append(hash_).append("\"}\n");
  }

  void write() {
    struct stat status {};
    check(::stat(path_.c_str(), &status), "find the log in its place");
    if (!write_all(file_.get(), queued_)) check(-1, "write the log");
    queued_.clear();
  }

 private:
  const std::string path_ = absolute_path("floor.log");
  const Fd file_{::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND, 0600)};
  std::string queued_;
  std::string hash_;
};

class Relay {
 public:
  Relay(const SocketAddress& own, const SocketAddress& origin, std::string server_name)
      : origin_(origin), server_name_(std::move(server_name)) {
    check_openssl(SSL_CTX_use_certificate_file(server_.get(), "both.pem", SSL_FILETYPE_PEM) &&
                      SSL_CTX_use_PrivateKey_file(server_.get(), "both.pem", SSL_FILETYPE_PEM),
                  "load both.pem");
    SSL_CTX_set_mode(server_.get(), SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_session_cache_mode(server_.get(), SSL_SESS_CACHE_OFF);
    check(::bind(listener_.get(), own.get(), own.size()), "bind");
    check(::listen(listener_.get(), SOMAXCONN), "listen");
    watch(listener_, nullptr);
  }

  // Takes all that has arrived. The requests among it share one write to the log.
  void turn() {
    std::array<epoll_event, 64> events;
    const int count = ::epoll_wait(poller_.get(), events.data(), events.size(), -1);
    for (const epoll_event& event : std::span(events).first(std::max(count, 0)))
      event.data.ptr ? receive(*static_cast<Side*>(event.data.ptr)) : accept();
    if (!requests_.empty()) log_.write();
    for (Side* client : requests_) forward_request(*client);
    for (Side* origin : responses_) forward_response(*origin);
    requests_.clear();
    responses_.clear();
  }

 private:
  struct Side {
    Fd socket;
    Owned<SSL, SSL_free> tls;
    Side* peer = nullptr;  // while a request is under way
    bool asked_to_close = false;
    std::string message = {};
  };

  void watch(const Fd& socket, Side* side) const {
    epoll_event event{EPOLLIN, {side}};
    check(::epoll_ctl(poller_.get(), EPOLL_CTL_ADD, socket.get(), &event), "watch a socket");
  }

  Side& add(Fd socket, SSL_CTX* context) {
    Side& side = sides_[socket.get()];
    side = {std::move(socket), Owned<SSL, SSL_free>(SSL_new(context))};
    SSL_set_fd(side.tls.get(), side.socket.get());
    SSL_set_read_ahead(side.tls.get(), 1);
    watch(side.socket, &side);
    return side;
  }

  void remove(Side& side) {
    if (side.peer) side.peer->peer = nullptr;
    std::erase(idle_origins_, &side);
    sides_.erase(side.socket.get());
  }

  void accept() {
    Fd socket(check(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK), "accept"));
    SSL_set_accept_state(add(std::move(socket), server_.get()).tls.get());
  }

  void dial() {
    Fd socket = tcp_socket();
    check(::connect(socket.get(), origin_.get(), origin_.size()), "reach the origin");
    Side& origin = add(std::move(socket), client_.get());
    SSL_set_tlsext_host_name(origin.tls.get(), server_name_.c_str());
    check_openssl(SSL_connect(origin.tls.get()), "reach the origin");
    check(::fcntl(origin.socket.get(), F_SETFL, O_NONBLOCK), "prepare a socket");
    idle_origins_.push_back(&origin);
  }

  void receive(Side& side) {
    const int size = SSL_read(side.tls.get(), block_.data(), static_cast<int>(block_.size()));
    if (size <= 0) {
      if (SSL_get_error(side.tls.get(), size) != SSL_ERROR_WANT_READ) remove(side);
      return;
    }
    side.message.assign(block_.data(), size);
    const bool is_request = SSL_is_server(side.tls.get());
    log_.add(is_request ? request_record_size : response_record_size);
    (is_request ? requests_ : responses_).push_back(&side);
  }

  static void send(const Side& to, const std::string& message) {
    SSL_write(to.tls.get(), message.data(), static_cast<int>(message.size()));
  }

  void forward_request(Side& client) {
    client.asked_to_close = replace_first(client.message, "Connection: close\r\n", "");
    if (idle_origins_.empty()) dial();
    client.peer = idle_origins_.back();
    idle_origins_.pop_back();
    client.peer->peer = &client;
    send(*client.peer, client.message);
  }

  void forward_response(Side& origin) {
    idle_origins_.push_back(&origin);
    Side* client = std::exchange(origin.peer, nullptr);
    if (!client) return;
    client->peer = nullptr;
    if (client->asked_to_close) replace_first(origin.message, "keep-alive", "close");
    send(*client, origin.message);
    if (!client->asked_to_close) return;
    SSL_shutdown(client->tls.get());
    remove(*client);
  }

  const SocketAddress origin_;
  const std::string server_name_;
  const Owned<SSL_CTX, SSL_CTX_free> server_{SSL_CTX_new(TLS_server_method())};
  const Owned<SSL_CTX, SSL_CTX_free> client_{SSL_CTX_new(TLS_client_method())};
  const Fd listener_ = tcp_socket();
  const Fd poller_{::epoll_create1(0)};
  ChainedLog log_;
  std::unordered_map<int, Side> sides_;  // by descriptor
  std::vector<Side*> idle_origins_;
  std::vector<Side*> requests_;
  std::vector<Side*> responses_;
  std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> block_{};
};

}  // namespace
}  // namespace keymoat

int main(int count, char** words) try {
  if (count != 4) throw keymoat::Failure("usage: floor PORT ORIGIN_PORT SERVER_NAME");
  keymoat::speed_up_openssl_allocations();
  (void)std::signal(SIGPIPE, SIG_IGN);
  keymoat::Relay relay(keymoat::local_port(words[1]), keymoat::local_port(words[2]), words[3]);
  for (;;) relay.turn();
} catch (const std::exception& failure) {
  (void)std::fprintf(stderr, "floor: %s\n", failure.what());
  return 1;
}
