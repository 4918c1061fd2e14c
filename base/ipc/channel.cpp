#include "base/ipc/channel.h"

#include <sys/socket.h>

#include <poll.h>
#include <array>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include <cstring>

#include "base/units.h"

namespace keymoat::inline base {
namespace {

namespace json = boost::json;

constexpr size_t max_fds = 250;
constexpr size_t largest_message = 64 * mib;

// A message starts with its size, and the descriptors travel with those four bytes.
struct Preamble {
  Preamble() = default;
  Preamble(const Preamble&) = delete;

  uint32_t size = 0;
  iovec data{&size, sizeof size};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(max_fds * sizeof(int))> control{};
  msghdr message{.msg_iov = &data,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = control.size()};
};

// An end that a loop watches may be non-blocking.
bool wait_until(short condition, int fd) {
  pollfd state{fd, condition, 0};
  while (::poll(&state, 1, -1) < 0) {
    if (errno != EINTR) return false;
  }
  return true;
}

}  // namespace

bool Channel::send(std::string_view type, const json::value& body, const std::vector<Fd>& fds) {
  if (fds.size() > max_fds) throw Failure("a sandbox cannot be given more than 250 sockets");
  std::string text = json::serialize(json::array({json::string_view(type), body}));
  if (text.size() > largest_message)
    throw Failure(
        "a message between keymoat's processes, such as the files and paths that a "
        "sandbox is given, may take at most 64MiB");
  Preamble preamble;
  preamble.size = text.size();
  cmsghdr* header = CMSG_FIRSTHDR(&preamble.message);
  *header = {CMSG_LEN(fds.size() * sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
  for (size_t i = 0; i < fds.size(); ++i) {
    const int number = fds[i].get();
    std::memcpy(CMSG_DATA(header) + i * sizeof number, &number, sizeof number);
  }
  preamble.message.msg_controllen = fds.empty() ? 0 : CMSG_SPACE(fds.size() * sizeof(int));
  // In one call, or a short message could mix with that of another process that shares the socket.
  std::array<iovec, 2> parts{preamble.data, {text.data(), text.size()}};
  preamble.message.msg_iov = parts.data();
  preamble.message.msg_iovlen = parts.size();
  ssize_t sent = 0;
  while ((sent = ::sendmsg(fd(), &preamble.message, MSG_NOSIGNAL)) < 0) {
    if (errno != EAGAIN || !wait_until(POLLOUT, fd())) return false;
  }
  return write_all(fd(), std::string_view(text).substr(sent - sizeof preamble.size));
}

std::optional<Envelope> Channel::receive() {
  Preamble preamble;
  if (!wait_until(POLLIN, fd()) ||
      ::recvmsg(fd(), &preamble.message, MSG_WAITALL | MSG_CMSG_CLOEXEC) != sizeof preamble.size) {
    return std::nullopt;
  }
  Envelope envelope;
  if (const cmsghdr* header = CMSG_FIRSTHDR(&preamble.message)) {
    for (size_t at = 0; at < header->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(header) + at, sizeof number);
      envelope.fds.emplace_back(number);
    }
  }

  std::string text(std::min<size_t>(preamble.size, largest_message), '\0');
  for (size_t have = 0; have < text.size();) {
    const ssize_t count =
        wait_until(POLLIN, fd()) ? ::recv(fd(), text.data() + have, text.size() - have, 0) : -1;
    if (count <= 0) return std::nullopt;
    have += count;
  }
  // Only now, so that the next message can still be read.
  if (preamble.message.msg_flags & MSG_CTRUNC) throw Failure("out of file descriptors");
  json::parse_options options;
  options.allow_invalid_utf8 = true;  // paths and arguments are bytes
  json::value parsed = json::parse(text, {}, options);
  envelope.type = std::string_view(parsed.at(0).as_string());
  envelope.body = std::move(parsed.at(1));
  return envelope;
}

}  // namespace keymoat::inline base
