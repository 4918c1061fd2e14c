#include "net/stream.h"

#include <fcntl.h>
#include <netinet/in.h>

#include <cerrno>

#include "base/tcp.h"

namespace keymoat::inline net {
namespace {

constexpr int on = 1;

}  // namespace

Async<ReadResult> Stream::fill() {
  // A peer that always has more to send must not keep the loop to itself.
  if (++fills_without_waiting_ % 4 == 0) co_await Sleep(Duration(0));
  for (;;) {
    const ReadResult result = receive();
    if (result != ReadResult::again) co_return result;
    fills_without_waiting_ = 0;
    input_.shrink();
    co_await socket().watch().readable();
  }
}

Async<bool> Stream::flush() {
  while ((last_send_ = send()) == SendResult::again) co_await socket().watch().writable();
  co_return last_send_ == SendResult::sent;
}

bool Stream::is_quiet(bool ask_kernel) {
  if (ask_kernel) socket().watch().assume_readable();
  const bool quiet = input_.empty() && receive() == ReadResult::again;
  input_.shrink();
  return quiet;
}

ReadResult Socket::receive() {
  if (ended_) return *ended_;
  if (!watch_.may_read()) return ReadResult::again;
  // Allocating a whole buffer for each small message costs more than copying the message. This one
  // is on the heap, since each new thread would have to clear it otherwise.
  thread_local const auto landing = std::make_unique_for_overwrite<char[]>(max_read);
  const bool direct = in_bulk_;
  const ssize_t count = ::recv(fd_.get(), direct ? input_.prepare(max_read).data() : landing.get(),
                               max_read, MSG_DONTWAIT);
  if (count > 0) {
    direct ? input_.commit(count) : input_.append(std::string_view(landing.get(), count));
    in_bulk_ = count > static_cast<ssize_t>(max_read / 16);
    if (count < static_cast<ssize_t>(max_read)) watch_.drained();
    return ReadResult::data;
  }
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
    watch_.drained();
    return ReadResult::again;
  }
  return *(ended_ = count == 0 ? ReadResult::closed : ReadResult::broken);
}

SendResult Socket::send() {
  while (!output_.empty()) {
    const ssize_t count =
        ::send(fd_.get(), output_.view().data(), output_.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
    if (count >= 0) {
      output_.consume(count);
    } else if (errno == EAGAIN) {
      return SendResult::again;
    } else if (errno != EINTR) {
      output_ = Buffer();
      return SendResult::broken;
    }
  }
  output_.shrink();
  return SendResult::sent;
}

Async<> Socket::end_output() {
  co_await flush();
  ::shutdown(fd_.get(), SHUT_WR);
}

void Socket::reset_on_close() { keymoat::reset_on_close(fd_); }

Listener::Listener(Fd fd) : fd_(std::move(fd)), watch_(fd_.get()) {
  check(::fcntl(fd_.get(), F_SETFL, O_NONBLOCK), "prepare a listener");
  send_without_delay(fd_);
}

Fd Listener::listen_on(const Address& address, uint16_t port) {
  const SocketAddress local(address, port);
  const std::string action = "listen on " + address.text() + " port " + std::to_string(port);
  Fd fd(check(::socket(local.family(), SOCK_STREAM | SOCK_CLOEXEC, 0), action));
  ::setsockopt(fd.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  send_without_delay(fd);
  check(::bind(fd.get(), local.get(), local.size()), action);
  check(::listen(fd.get(), SOMAXCONN), action);
  return fd;
}

Async<std::unique_ptr<Socket>> Listener::accept() {
  Fd fd = co_await accept_fd();
  co_return std::make_unique<Socket>(std::move(fd));
}

Async<Fd> Listener::accept_fd() {
  for (;;) {
    co_await watch_.readable();
    Fd fd(::accept4(fd_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
    if (fd) co_return std::move(fd);
    // Out of descriptors or memory: the client stays in the backlog until some are free.
    if (errno != EAGAIN && errno != ECONNABORTED) co_await Sleep(Duration(50));
  }
}

uint16_t Listener::port_of(const Fd& socket) {
  sockaddr_in6 local{};  // the port lies at the same offset for IPv4
  socklen_t size = sizeof local;
  check(::getsockname(socket.get(), reinterpret_cast<sockaddr*>(&local), &size), "name a listener");
  return ntohs(local.sin6_port);
}

}  // namespace keymoat::inline net
