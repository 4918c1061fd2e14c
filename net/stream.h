// A buffered two-way byte stream, and the socket at the bottom of every one.
#pragma once

#include <optional>

#include "base/buffer.h"
#include "base/fd.h"
#include "model/address.h"
#include "net/runtime/loop.h"

namespace keymoat::inline net {

enum class ReadResult {
  data,    // more input has arrived
  again,   // none yet
  closed,  // the peer ended its output in good order
  broken,
};

enum class SendResult {
  sent,   // all of the output
  again,  // the rest, once the socket is writable
  broken,
};

class Socket;

class Stream {
 public:
  // The most that one `receive` takes from the kernel. This is seven TLS records, which go on to a
  // sandbox in two packets of loopback. An eighth would spill into a third, and cost a tenth more.
  static constexpr size_t max_read = 112 * kib;
  // How much of a long text to work on before other work has its turn.
  static constexpr size_t block = 64 * kib;

  virtual ~Stream() = default;

  Buffer& input() { return input_; }
  Buffer& output() { return output_; }

  // Adds to the input whatever has arrived, without waiting.
  virtual ReadResult receive() = 0;
  // Waits until there is more input, or there will be none.
  Async<ReadResult> fill();
  // Whether the peer has neither sent anything nor closed: as of this turn of the loop, or now.
  bool is_quiet(bool ask_kernel);

  // Sends as much of the output as it can without waiting.
  virtual SendResult send() = 0;
  // Sends all of the output. One coroutine at a time may flush.
  Async<bool> flush();
  // Whether the last flush has succeeded, and nothing has been added since.
  bool is_flushed() const { return last_send_ == SendResult::sent && output_.empty(); }
  // Flushes, and tells the peer that nothing more will come.
  virtual Async<> end_output() = 0;

  virtual Socket& socket() = 0;
  // Whether a `broken` stream was only closed between TLS records, without close_notify.
  virtual bool closed_unannounced() const { return false; }
  // Whether TLS negotiated HTTP/2.
  virtual bool chose_http2() const { return false; }

 protected:
  Buffer input_;
  Buffer output_;

 private:
  unsigned fills_without_waiting_ = 0;
  SendResult last_send_ = SendResult::sent;
};

class Socket final : public Stream {
 public:
  explicit Socket(Fd fd) : fd_(std::move(fd)), watch_(fd_.get()) {}

  ReadResult receive() override;
  SendResult send() override;
  Async<> end_output() override;
  Socket& socket() override { return *this; }

  FdWatcher& watch() { return watch_; }
  int fd() const { return fd_.get(); }

  void reset_on_close();

  // The address that was dialled, as text.
  std::string peer;

 private:
  Fd fd_;
  FdWatcher watch_;
  std::optional<ReadResult> ended_;
  bool in_bulk_ = false;  // the last read was large
};

// A listening socket.
class Listener {
 public:
  explicit Listener(Fd fd);
  static Fd listen_on(const Address& address, uint16_t port);
  static uint16_t port_of(const Fd& socket);

  Async<std::unique_ptr<Socket>> accept();
  // For a connection that another thread is to serve.
  Async<Fd> accept_fd();

 private:
  Fd fd_;
  FdWatcher watch_;
};

}  // namespace keymoat::inline net
