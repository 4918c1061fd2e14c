#include <csignal>
#include <latch>

#include "base/process.h"
#include "net/dial/dialer.h"
#include "net/dial/resolver_files.h"
#include "net/http/http1_wire.h"
#include "net/http/http2_session.h"
#include "net/http/relay.h"
#include "net/runtime/task_group.h"
#include "net/runtime/threads.h"
#include "tests/unit/catch.h"

using namespace keymoat;

namespace {

// Opens no socket, so any address can be tried on it.
class RecordingDialer final : public Dialer {
 public:
  RecordingDialer(Upstream upstream, Strings answers)
      : Dialer(std::move(upstream)), answers_(std::move(answers)) {}

  std::string attempt(const char* endpoint) {
    const OrStream stream = run_loop(dial(must(Endpoint::parse(endpoint)), Security::none));
    return dialled_.empty() ? std::string(reason_code(stream.error().reason)) : join(dialled_, " ");
  }

 private:
  Async<Result<std::vector<Address>>> resolve(Host /*host*/) override {
    std::vector<Address> addresses;
    for (const std::string& text : answers_) addresses.push_back(*Address::parse(text));
    co_return addresses;
  }
  Async<Result<std::unique_ptr<Socket>>> connect(Address address, uint16_t /*port*/) override {
    dialled_.push_back(address.text());
    co_return Error{"only recorded"};
  }

  Strings answers_;
  Strings dialled_;
};

Async<int> after(Duration delay, std::shared_ptr<int> held) {
  co_await Sleep(delay);
  co_return *held;
}

}  // namespace

TEST_CASE("the dialer connects only to addresses that pass the guard") {
  CHECK(RecordingDialer({}, {"10.0.0.1", "8.8.8.8", "::1"}).attempt("a.test:80") == "8.8.8.8");
  CHECK(RecordingDialer({}, {"10.0.0.1"}).attempt("a.test:80") == "private-address");
}

TEST_CASE("no setting makes the dialer connect to metadata") {
  Upstream open;
  open.allow_private = {{must(AddressRange::parse("0.0.0.0/0"))},
                        {must(AddressRange::parse("::/0"))}};
  open.connect_to = {{must(Endpoint::parse("b.test:80")), must(Endpoint::parse("c.test:80"))}};
  for (const char* endpoint : {"a.test:80", "b.test:80"}) {
    CHECK(RecordingDialer(open, {"10.0.0.1"}).attempt(endpoint) == "10.0.0.1");
    for (const char* address : {"169.254.169.254", "168.63.129.16", "64:ff9b::a9fe:a9fe"}) {
      CHECK(RecordingDialer(open, {"8.8.8.8", address}).attempt(endpoint) == "metadata-address");
    }
  }
  CHECK(RecordingDialer(open, {"8.8.8.8"}).attempt("metadata.goog:80") == "metadata-address");
}

TEST_CASE("a time limit or the end of its owner cancels a coroutine and frees what it holds") {
  const auto held = std::make_shared<int>(7);
  CHECK(run_loop(with_timeout(std::chrono::hours(1), after(Duration(1), held))) == 7);
  CHECK_FALSE(run_loop(with_timeout(Duration(1), after(std::chrono::hours(1), held))));
  {
    TaskGroup tasks;
    tasks.spawn(pause_for(Duration(0)));
    tasks.spawn(pause_for(std::chrono::hours(1)));
    run_loop(pause_for(Duration(20)));
    run_loop(pause_for(Duration(1)));
    CHECK(tasks.size() == 1);
  }
  CHECK(held.use_count() == 1);
}

TEST_CASE("messages parse alike wherever they are split") {
  const std::string head = "POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n";
  const std::string wire = head + "3\r\na\nc\r\nA;x=y\r\n0123456789\r\n0\r\nSum: 1\r\n\r\n" + head +
                           "0\r\n\r\nPUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 3\r\n\r\nxyz";
  for (size_t step = 1; step <= wire.size(); ++step) {
    Http1Parser parser;
    Buffer input;
    std::string seen;
    for (size_t at = 0; at < wire.size(); at += step) {
      input.append(std::string_view(wire).substr(at, step));
      for (bool moved = true; moved;) {
        if (parser.is_done()) {
          Http1Head read;
          moved = must(parser.head(input, Http1Parser::Expect::request, read));
          if (moved) seen += read.method + std::to_string(read.headers.size());
          continue;
        }
        const BodyChunk chunk = must(parser.body(input));
        seen += chunk.data;
        if ((moved = chunk.last)) seen += "|" + std::to_string(parser.trailers().size());
      }
    }
    CAPTURE(step);
    CHECK(seen == "POST2a\nc0123456789|1POST2|0PUT2xyz|0");
  }
}

TEST_CASE("a folded header is refused wherever the head is split") {
  for (const std::string start : {"", " ", "\t"}) {
    // The body may start with a blank.
    const std::string wire =
        "PUT / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nA: b\r\n" + start + "C: d\r\n\r\n ";
    for (size_t split = 0; split < wire.size() - 1; ++split) {
      Http1Parser parser;
      Buffer input;
      Http1Head head;
      input.append(wire.substr(0, split));
      Result<bool> read = parser.head(input, Http1Parser::Expect::request, head);
      input.append(wire.substr(split));
      if (read) read = parser.head(input, Http1Parser::Expect::request, head);
      CAPTURE(start, split);
      CHECK((read ? std::to_string(head.headers.size()) : read.error().message) ==
            (start.empty() ? "4" : "a header is folded over two lines"));
    }
  }
}

TEST_CASE("a header that Connection names is dropped, wherever it stands") {
  Headers headers = {{"X-First", "1"},        {"Connection", "keep-alive"},
                     {"Keep-Alive", "max=1"}, {"CONNECTION", "x-first , close,X-LAST"},
                     {"X-Kept", "2"},         {"x-last", "3"}};
  remove_hop_headers(headers);
  REQUIRE(headers.size() == 1);
  CHECK(headers[0].name == "X-Kept");
}

TEST_CASE("work that is in step passes each stage together, and work that is alone does not wait") {
  std::string order;
  const auto work = [&](char name) -> Async<> {
    order += name;
    co_await InStep();
    order += upper({&name, 1});
  };
  CHECK(work('a').start());
  TaskGroup tasks;
  for (const char name : {'b', 'c', 'd'}) tasks.spawn(work(name));
  while (tasks.size() > 0) turn_loop();
  CHECK(order == "aAbcdBCD");
}

TEST_CASE("a relay that fails lets the other direction send what it has taken") {
  auto [origin, from_origin] = socket_pair();
  auto [client, to_client] = socket_pair();
  Http1Wire source(std::make_unique<Socket>(std::move(from_origin)));
  Http1Wire sink(std::make_unique<Socket>(std::move(to_client)));
  source.go_raw();
  sink.go_raw();
  source.stream().input().append("answer");
  IdleTimer idle(std::chrono::hours(1));
  const Meter any = [](size_t) { return true; };
  const Meter none = [](size_t) { return false; };
  const auto both = [&]() -> Async<RelayEnd> {
    Async<RelayEnd> down = relay(source, sink, idle, any);
    Async<RelayEnd> up = relay(sink, source, idle, none);
    co_await FirstOf(down, up);
    co_return up.result();
  };
  TaskGroup other_work;
  other_work.spawn(pause_for(Duration(0)));
  CHECK(run_loop(both()).kind == RelayEnd::Kind::over_cap);
  sink.release();
  CHECK(must(read_all(client.get(), kib)) == "answer");
}

TEST_CASE("an end that arrives together with the last data is still noticed") {
  auto [ours, theirs] = socket_pair();
  Socket socket(std::move(ours));
  CHECK_FALSE(run_loop(with_timeout(Duration(1), socket.fill())));
  REQUIRE(write_all(theirs.get(), "last"));
  theirs.reset();
  const Duration patience = std::chrono::seconds(20);
  CHECK(run_loop(with_timeout(patience, socket.fill())) == ReadResult::data);
  CHECK(run_loop(with_timeout(patience, socket.fill())) == ReadResult::closed);
}

TEST_CASE("a descriptor that was not read to its end is reported again") {
  Pipe pipe;
  FdWatcher watch(pipe.read.get());
  CHECK_FALSE(run_loop(with_timeout(Duration(1), until_readable(watch))));
  REQUIRE(write_all(pipe.write.get(), "x"));
  for (int round = 0; round < 2; ++round)
    CHECK(run_loop(with_timeout(std::chrono::seconds(20), until_readable(watch))));
}

TEST_CASE("work in a pool gives its result or its exception, and may outlast its waiter") {
  CHECK(run_loop(run_on(ThreadPool::files, std::this_thread::get_id)) !=
        std::this_thread::get_id());
  CHECK_THROWS_WITH(run_loop(run_on(ThreadPool::files, [] { throw Failure("no"); })), "no");
  std::promise<void> go_on;
  const auto slow = [going = go_on.get_future().share()] { going.wait(); };
  CHECK_FALSE(run_loop(with_timeout(Duration(1), run_on(ThreadPool::files, slow))));
  go_on.set_value();
  wait_until_idle(ThreadPool::files);
}

TEST_CASE("a pool that a burst has grown shrinks again under a trickle of work") {
  std::array<pid_t, 4> threads{};
  std::latch together(threads.size());
  for (pid_t& thread : threads) {
    submit(ThreadPool::snapshots, [&] {
      thread = ::gettid();
      together.arrive_and_wait();
    });
  }
  wait_until_idle(ThreadPool::snapshots);
  const auto still_there = [&] {
    return std::ranges::count_if(threads,
                                 [](pid_t id) { return ::tgkill(::getpid(), id, 0) == 0; });
  };
  for (int turn = 0; turn < 3000 && still_there() > 1; ++turn) {
    submit(ThreadPool::snapshots, [] {});
    wait_until_idle(ThreadPool::snapshots);
    std::this_thread::sleep_for(Duration(10));
  }
  CHECK(still_there() <= 1);
}

TEST_CASE("a service that fails is reported, and an ordinary job is not") {
  const auto fail = []() -> Async<> {
    co_await next_turn();
    throw std::system_error(EAGAIN, std::generic_category());
  };
  TaskGroup tasks;
  tasks.spawn(fail());
  CHECK_FALSE(run_loop(with_timeout(Duration(5), until_a_service_fails())));
  tasks.spawn_service("the upkeep", fail());
  CHECK(run_loop(until_a_service_fails()).starts_with("the upkeep has failed: "));
}

TEST_CASE("a hosts file gives each name its addresses, with IPv4 first") {
  const HostTable table = parse_hosts(
      "# a.test\n::1\tA.test  b.test # c.test\r\nnonsense d.test\n 127.0.0.2 a.test\r\n");
  CHECK(table.size() == 2);
  CHECK(table.at("a.test") == std::vector{*Address::parse("127.0.0.2"), *Address::parse("::1")});
  CHECK(table.at("b.test") == std::vector{*Address::parse("::1")});
}

TEST_CASE("HTTP/2 requests that are not sent yet take up room on their connection") {
  auto [ours, theirs] = socket_pair();
  Http2Session session(std::make_unique<Socket>(std::move(ours)));
  std::list<Http2Stream> streams;
  while (session.has_room() && streams.size() <= Http2Session::max_streams)
    streams.emplace_back(session);
  CHECK(streams.size() <= Http2Session::max_streams);
  streams.pop_back();
  CHECK(session.has_room());
}
