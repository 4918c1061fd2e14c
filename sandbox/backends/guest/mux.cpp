#include "sandbox/backends/guest/mux.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>

#include "base/tcp.h"

namespace keymoat::inline sandbox {
namespace {

// A peer that provokes frames and never reads them.
constexpr size_t max_unsent = 64 * mib;

// Only a command is larger, and the guest sends none.
constexpr size_t max_held_of_guest = 256 * kib;

// In an `end` frame, so that a connection which was cut does not look complete.
constexpr std::string_view reset_mark = "reset";

uint32_t number_in(std::string_view bytes) {
  uint32_t number = 0;
  bytes.copy(reinterpret_cast<char*>(&number), sizeof number);
  return number;
}

std::string_view bytes_of(const uint32_t& number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

[[noreturn]] void broken(const char* how) {
  throw Failure(std::string("the guest's channel is broken: ") + how);
}

}  // namespace

std::optional<Frame> Frame::take(Buffer& input) {
  const std::string_view held = input.view();
  if (held.size() < head_size) return std::nullopt;
  const size_t size = number_in(held.substr(5));
  if (static_cast<uint8_t>(held[0]) > static_cast<uint8_t>(Frame::Type::unwanted) || size > largest)
    broken("a frame is faulty");
  if (held.size() < head_size + size) return std::nullopt;
  input.consume(head_size + size);
  return Frame{static_cast<Frame::Type>(held[0]), number_in(held.substr(1)),
               held.substr(head_size, size)};
}

Mux::Mux(Fd channel, bool is_guest) : channel_(std::move(channel)), last_number_(is_guest ? 1 : 0) {
  check(::fcntl(channel_.get(), F_SETFL, O_NONBLOCK), "prepare the guest's channel");
}

void Mux::send_frame(Frame::Type type, uint32_t number, std::string_view payload) {
  if (output_.size() > max_unsent) broken("it is not being read");
  const auto size = static_cast<uint32_t>(payload.size());
  output_.append(
      std::string(1, static_cast<char>(type)).append(bytes_of(number)).append(bytes_of(size)));
  output_.append(payload);
}

void Mux::send(std::string_view type, const boost::json::value& body) {
  send_frame(Frame::Type::message, 0, boost::json::serialize(boost::json::object{{type, body}}));
}

void Mux::send_datagram(std::string_view bytes) { send_frame(Frame::Type::datagram, 0, bytes); }

void Mux::attach(uint32_t number, Fd fd, Way way, Filter filter) {
  if (streams_.contains(number)) broken("a stream was opened twice");
  if (!fd || ::fcntl(fd.get(), F_SETFL, O_NONBLOCK) != 0) {
    send_frame(Frame::Type::end, number);
    return send_frame(Frame::Type::unwanted, number);
  }
  streams_.emplace(number,
                   Stream{std::move(fd), way != Way::writes, way != Way::reads, std::move(filter)});
}

int Mux::fd_of(uint32_t number) const {
  return streams_.contains(number) ? streams_.at(number).fd.get() : -1;
}

bool Mux::is_written(uint32_t number) const {
  return !streams_.contains(number) || streams_.at(number).unwritten.empty();
}

uint64_t Mux::bytes_read(uint32_t number) const {
  return streams_.contains(number) ? streams_.at(number).bytes_read : 0;
}

std::optional<uint64_t> Mux::bytes_written(uint32_t number) const {
  if (!streams_.contains(number)) return std::nullopt;
  return streams_.at(number).bytes_written;
}

bool Mux::read_now(uint32_t number) {
  const auto found = streams_.find(number);
  if (found == streams_.end()) return true;
  while (found->second.reading && found->second.room > 0) {
    if (!read(number, found->second)) return true;
  }
  return !found->second.reading;
}

void Mux::take_input(std::string_view bytes) {
  input_.append(bytes);
  while (const std::optional<Frame> frame = Frame::take(input_)) take(*frame);
  const bool is_enclosure = last_number_ % 2 == 0;
  if (is_enclosure && input_.size() > max_held_of_guest) broken("a frame is too large");
}

void Mux::take(const Frame& frame) {
  if (frame.type == Frame::Type::datagram) return on_datagram(frame.payload);
  if (frame.type == Frame::Type::message) {
    boost::json::parse_options options;
    options.allow_invalid_utf8 = true;  // paths and arguments are bytes
    boost::system::error_code fault;
    const boost::json::value message = boost::json::parse(frame.payload, fault, {}, options);
    if (!message.is_object() || message.get_object().empty()) broken("a message is faulty");
    const auto& [type, body] = *message.get_object().begin();
    return on_message(Envelope{type, body, {}});
  }
  const auto found = streams_.find(frame.number);
  if (found == streams_.end()) return;  // it has just ended here
  Stream& stream = found->second;
  if (frame.type == Frame::Type::credit)
    stream.room = std::min<size_t>(window, stream.room + number_in(frame.payload));
  if (frame.type == Frame::Type::unwanted) stream.reading = false;
  if (frame.type == Frame::Type::end) stream.peer_has_ended = true;
  if (frame.type == Frame::Type::end && frame.payload == reset_mark) stream.was_reset = true;
  if (frame.type == Frame::Type::data && stream.writing) {
    const std::string filtered = stream.filter ? stream.filter(frame.payload) : "";
    const std::string_view kept = stream.filter ? filtered : frame.payload;
    stream.to_credit += frame.payload.size() - kept.size();
    stream.unwritten.append(kept);
  }
  if (stream.unwritten.size() > window) broken("a stream overran its window");
  write(frame.number, stream);
}

// Whether there was anything to read.
bool Mux::read(uint32_t number, Stream& stream) {
  std::array<char, 64 * kib> read_buffer;
  const ssize_t count =
      ::read(stream.fd.get(), read_buffer.data(), std::min(read_buffer.size(), stream.room));
  if (count > 0) {
    stream.room -= count;
    stream.bytes_read += count;
    send_frame(Frame::Type::data, number, {read_buffer.data(), static_cast<size_t>(count)});
  } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
    stream.reading = false;
    stream.was_reset = stream.was_reset || (count < 0 && errno == ECONNRESET);
    send_frame(Frame::Type::end, number, stream.was_reset ? reset_mark : "");
  }
  return count > 0;
}

void Mux::write(uint32_t number, Stream& stream) {
  if (!stream.writing) return;
  const ssize_t count =
      stream.unwritten.empty()
          ? 0
          : ::write(stream.fd.get(), stream.unwritten.view().data(), stream.unwritten.size());
  if (count < 0 && (errno == EAGAIN || errno == EINTR)) return;
  if (count < 0 && errno == ECONNRESET) stream.was_reset = true;
  stream.unwritten.consume(count < 0 ? stream.unwritten.size() : count);
  stream.unwritten.shrink();
  stream.bytes_written += std::max<ssize_t>(count, 0);
  if (count < 0) {
    stream.writing = false;
    send_frame(Frame::Type::unwanted, number);
  } else if (stream.peer_has_ended && stream.unwritten.empty()) {
    stream.writing = false;
    if (!stream.was_reset) return (void)::shutdown(stream.fd.get(), SHUT_WR);
    reset_on_close(stream.fd);
    if (std::exchange(stream.reading, false)) send_frame(Frame::Type::end, number);
  } else if ((stream.to_credit += count) >= window / 4) {
    const auto credit = static_cast<uint32_t>(std::exchange(stream.to_credit, 0));
    send_frame(Frame::Type::credit, number, bytes_of(credit));
  }
}

void Mux::flush() {
  while (!output_.empty()) {
    const ssize_t count = ::write(channel_.get(), output_.view().data(), output_.size());
    if (count <= 0) return;
    output_.consume(count);
  }
}

bool Mux::turn(std::vector<pollfd>& others, int milliseconds) {
  flush();
  std::erase_if(streams_,
                [](const auto& entry) { return !entry.second.reading && !entry.second.writing; });
  std::vector<pollfd> sources = others;
  sources.push_back(
      {channel_.get(), static_cast<short>(output_.empty() ? POLLIN : POLLIN | POLLOUT), 0});
  const bool may_send = output_.size() < window;
  for (const auto& [number, stream] : streams_) {
    const auto wanted =
        static_cast<short>((stream.reading && stream.room && may_send ? POLLIN : 0) |
                           (stream.unwritten.empty() ? 0 : POLLOUT));
    sources.push_back({wanted ? stream.fd.get() : -1, wanted, 0});
  }
  if (::poll(sources.data(), sources.size(), milliseconds) < 0 && errno != EINTR)
    check(-1, "wait for the guest's channel");
  std::copy_n(sources.begin(), others.size(), others.begin());
  auto source = sources.begin() + others.size();
  const bool has_input = source->revents & ~POLLOUT;
  for (auto& [number, stream] : streams_) {
    if (!(++source)->revents) continue;
    if (source->events & POLLIN) read(number, stream);
    write(number, stream);
  }
  if (!has_input) return true;
  std::array<char, 64 * kib> read_buffer;
  const ssize_t count = ::read(channel_.get(), read_buffer.data(), read_buffer.size());
  if (count > 0) take_input({read_buffer.data(), static_cast<size_t>(count)});
  return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

}  // namespace keymoat::inline sandbox
