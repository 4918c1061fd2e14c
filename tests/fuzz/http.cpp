// Requests and responses on the wire, and keys on their way into requests.
#include "base/encoding.h"
#include "net/http1_origin.h"
#include "net/http2_origin.h"
#include "policy/decide.h"
#include "policy/load.h"
#include "proxy/aws_check.h"
#include "proxy/http2_server.h"
#include "proxy/overrides.h"
#include "proxy/refuse.h"
#include "proxy/swap.h"
#include "tests/fuzz/fuzz.h"

namespace keymoat::fuzz {
namespace {

constexpr Duration never = std::chrono::hours(1);
constexpr std::string_view preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

// Gives its pieces one at a time, and then closes.
class ScriptedStream final : public Stream {
 public:
  ScriptedStream(Pieces pieces, std::string& sent) : pieces_(std::move(pieces)), sent_(sent) {}

  Flow receive() override {
    if (next_ == pieces_.size()) return Flow::closed;
    input().append(pieces_[next_++]);
    return Flow::data;
  }
  Async<bool> flush() override {
    sent_ += output().view();
    output().consume(output().size());
    co_return true;
  }
  Async<> end_output() override { co_await flush(); }
  Socket& socket() override {
    if (!closed_socket_) closed_socket_.emplace(std::move(socket_pair()[0]));
    return *closed_socket_;
  }

 private:
  Pieces pieces_;
  size_t next_ = 0;
  std::string& sent_;
  std::optional<Socket> closed_socket_;
};

std::unique_ptr<Stream> scripted(Pieces pieces, std::string& sent) {
  std::erase(pieces, "");
  return std::make_unique<ScriptedStream>(std::move(pieces), sent);
}

template <class Head>
struct Whole {
  Head head;
  std::optional<std::string> body = {};  // nothing if it failed
  Headers trailers = {};
};
using WholeRequest = Whole<Request>;
using WholeResponse = Whole<Response>;

std::string text_of(const Headers& headers) {
  std::string text;
  for (const Header& header : headers) {
    require(is_token(header.name), "a header's name is a token");
    require(header.value.find_first_of("\r\n\0", 0, 3) == std::string::npos,
            "a header's value is one line");
    text += header.name + ": " + header.value + "\n";
  }
  return text;
}

template <class Head>
std::string rest_of(const Whole<Head>& message) {
  return text_of(message.head.headers) + "\n" +
         (message.body ? *message.body + "\n" + text_of(message.trailers) : "(failed)");
}

std::string text_of(const WholeRequest& request) {
  const Request& head = request.head;
  return head.method + " " + head.url.endpoint.text() + head.url.target +
         (head.websocket ? " websocket\n" : "\n") + rest_of(request);
}

std::string text_of(const WholeResponse& response) {
  return std::to_string(response.head.status) + " " + response.head.phrase + "\n" +
         rest_of(response);
}

// Writing a message adds framing, which may take it over a limit.
template <class Head>
bool is_near_a_limit(const Whole<Head>& message) {
  return message.head.headers.size() > most_headers - 8 ||
         text_of(message).size() - message.body.value_or("").size() > 8 * kib;
}

template <class Head>
Async<> read_body(BodySource& source, Whole<Head>& message) {
  const Head& head = message.head;
  std::string body;
  for (;;) {
    const Result<Piece> piece = source.take();
    if (!piece) co_return;
    body += piece->data;
    require(!head.has_body || body.size() <= head.length.value_or(body.size()),
            "a body is no longer than was declared");
    if (piece->last) break;
    co_await source.more();
  }
  require(!head.has_body || body.size() == head.length.value_or(body.size()),
          "a body is as long as was declared");
  message.body = std::move(body);
  message.trailers = source.trailers();
}

template <class Head>
Async<> write_body(BodySink& sink, const Whole<Head>& message) {
  sink.put(message.body.value_or(""));
  sink.finish(message.trailers);
  co_await sink.flush();
}

// Notes each request, and answers with `answer` or else an echo.
struct Server {
  Async<> handle(ClientStream& client, Request request, std::optional<Refusal> fault) {
    const auto line = check_request_line(request.method, request.url.target);
    if (!fault && !line) fault = line.error();
    if (fault) {
      story += std::string(reason_code(fault->reason)) + "\n";
      if (request.has_body) settled = std::min(settled, story.size());
      co_await send_refusal(client, request, std::move(*fault));
      co_return;
    }
    require(request.has_body || request.length.value_or(0) == 0, "a declared body is there");
    WholeRequest whole{std::move(request)};
    co_await read_body(client.request_body(), whole);
    story += text_of(whole);
    if (!whole.body) co_return;
    accepted.push_back(whole);
    const WholeResponse response = answer ? *answer : echo_of(whole);
    client.respond(response.head);
    co_await write_body(client.response_body(), response);
  }

  static WholeResponse echo_of(const WholeRequest& request) {
    Response head;
    head.status = request.head.websocket && !request.head.came_by_http2 ? 101 : 200;
    head.has_body = request.head.method != "HEAD" && head.status == 200;
    head.length = request.head.length;
    return {head, request.body, request.trailers};
  }

  // As the gateway does: at the proxy port if the first request names a whole URL.
  void serve_http1(const Pieces& pieces, bool at_proxy_port) {
    const Destination first{.port = static_cast<uint16_t>(at_proxy_port ? 0 : 80)};
    std::optional<Tunnel> tunnel =
        run_loop(keymoat::serve_http1(scripted(pieces, sent), first, handler, timeouts()));
    if (!tunnel) return;
    story += "tunnel to " + tunnel->endpoint.text() + "\n";
    const size_t before = accepted.size();
    const Destination inner{.port = tunnel->endpoint.port, .tunnel_host = tunnel->endpoint.host};
    require(!run_loop(keymoat::serve_http1(std::move(tunnel->stream), inner, handler, timeouts())),
            "a tunnel holds no tunnel");
    for (size_t i = before; i < accepted.size(); ++i)
      require(accepted[i].head.url.endpoint == tunnel->endpoint, "a tunnel leads to one place");
  }

  ServerTimeouts timeouts() { return {never, never, draining}; }

  std::optional<WholeResponse> answer;
  std::vector<WholeRequest> accepted;
  std::string story;
  // After a refusal, a connection goes on only if the body has arrived already.
  size_t settled = std::string::npos;
  std::string sent;
  Flag draining;
  Handler handler = [this](ClientStream& client, Request request, std::optional<Refusal> fault) {
    return handle(client, std::move(request), std::move(fault));
  };
};

Http1Origin origin_on(std::unique_ptr<Stream> stream) {
  return {std::move(stream), false, [](std::unique_ptr<Stream> /*spare*/) {}};
}

std::string wire_of(WholeRequest& request, const std::vector<KeyUse>& uses) {
  std::string wire;
  Http1Origin origin = origin_on(scripted({}, wire));
  send_with_real_keys(origin, request.head, uses);
  run_loop(write_body(origin.request_body(), request));
  return wire;
}

// What an HTTP/1.1 origin makes of the request.
WholeRequest as_received(WholeRequest& request, const std::vector<KeyUse>& uses = {}) {
  const std::string wire = wire_of(request, uses);
  const Destination there{.port = request.head.url.endpoint.port, .tls = request.head.url.tls};
  Server origin;
  run_loop(serve_http1(scripted({wire}, origin.sent), there, origin.handler, origin.timeouts()));
  require(origin.accepted.size() == 1 && origin.story == text_of(origin.accepted[0]),
          "one request is forwarded as one request");
  return origin.accepted[0];
}

void require_faithful_forwarding(std::vector<WholeRequest> requests) {
  for (WholeRequest& request : requests) {
    request.trailers.clear();
    if (is_near_a_limit(request)) continue;
    require(text_of(as_received(request)) == text_of(request), "a request is forwarded as it is");
  }
}

// The final response to a plain request, if its head can be read.
Async<std::optional<WholeResponse>> ask(OriginStream& origin) {
  Request request;
  request.method = "GET";
  request.url = must(Url::parse("http://api.example.test/"));
  origin.send(request);
  origin.request_body().finish({});
  co_await origin.request_body().flush();
  for (;;) {
    Result<Response> head = co_await origin.response();
    if (!head) co_return std::nullopt;
    if (head->status < 200) continue;
    WholeResponse response{std::move(*head)};
    co_await read_body(origin.response_body(), response);
    co_return std::move(response);
  }
}

std::optional<WholeResponse> response_in(const Pieces& pieces) {
  std::string sent;
  Http1Origin origin = origin_on(scripted(pieces, sent));
  return run_loop(ask(origin));
}

void require_faithful_return(std::optional<WholeResponse> response) {
  if (!response || !response->body || is_near_a_limit(*response)) return;
  if (response->head.length || !response->head.has_body) response->trailers.clear();
  Server server;
  server.answer = response;
  server.serve_http1({"GET / HTTP/1.1\r\nHost: api.example.test\r\n\r\n"}, false);
  const std::optional<WholeResponse> returned = response_in({server.sent});
  require(returned && text_of(*returned) == text_of(*response), "a response is returned as it is");
}

// The other end of a connection, which lets our end have its turn after each piece.
class Peer {
 public:
  explicit Peer(std::string_view says) : Peer(says, socket_pair()) {}

  std::unique_ptr<Stream> our_end() { return std::move(our_end_); }

 private:
  Peer(std::string_view says, std::array<Fd, 2> ends)
      : our_end_(std::make_unique<Socket>(std::move(ends[0]))), socket_(std::move(ends[1])) {
    Jobs::report_failure = [](std::string_view why) { require(false, std::string(why).c_str()); };
    jobs_.spawn(talk(cut(says, 8)));
    jobs_.spawn(listen());
  }

  Async<> talk(Pieces pieces) {
    for (const std::string_view piece : pieces) {
      socket_.output().append(piece);
      const bool sent = co_await socket_.flush();
      if (!sent) break;
      co_await Sleep(Duration(0));
    }
    co_await Sleep(Duration(0));
    co_await socket_.end_output();
  }

  Async<> listen() {
    for (Flow flow = Flow::data; flow == Flow::data;) flow = co_await socket_.fill();
  }

  std::unique_ptr<Stream> our_end_;
  Socket socket_;
  Jobs jobs_;
};

constexpr std::string_view keyed_policy = R"(
version: 1
credentials:
  api:
    from: env:API_KEY
    hosts: [api.example.test]
    header: [Authorization, X-Api-Key]
    query: key
    paths: ["/v1/**"]
  aws:
    from: aws:env
    hosts: ["*.aws.example.test"]
    sigv4: {services: [s3, sts, iam, ecr, iot], regions: [eu-west-1]}
)";

Secret secret(std::string text) { return must(Secret::from_text(text)); }

struct Keys {
  std::shared_ptr<const Policy> policy = compile_policy(keyed_policy, "/policy.yaml").policy;
  std::vector<Key> fakes = {{policy->credentials.at("api"), "sk-fake+0123456789/abcdef"},
                            {policy->credentials.at("aws"), "fakeSecret", "AKIAFAKE"}};
  LoginRef api = std::make_shared<Login>(Login{secret("sk-real+9876543210/fedcba")});
  LoginRef aws =
      std::make_shared<Login>(Login{secret("realSecret"), secret("AKIAREAL"), secret("realToken")});
  Key as_aws_knows_it{fakes[1].credential, "realSecret", "AKIAREAL"};
};

// Signs in place of the sandbox where it says "Signature=?". Returns whether it did.
bool fill_in_signature(WholeRequest& request, const Key& key, SigningTerms terms) {
  if (terms.payload_hash.empty()) terms.payload_hash = to_hex(sha256(*request.body));
  const std::string to_sign =
      string_to_sign(canonical_request(request.head, terms, terms.is_s3()), terms);
  for (Header& header : request.head.headers) {
    if (!iequals(header.name, "authorization") || !header.value.ends_with(" Signature=?")) continue;
    header.value.replace(header.value.size() - 1, 1, signature_of(to_sign, terms, key.fake));
    return true;
  }
  return false;
}

bool passes_aws_check(const WholeRequest& request, const Key& key, SigningTerms& terms) {
  auto read = read_aws_terms(request.head, key);
  if (read) terms = *read;
  return read && verify_aws_request(request.head, *request.body, key, terms);
}

void require_only_slots_change(const Request& sent, const Request& received, const Keys& keys) {
  const Credential& credential = *keys.fakes[0].credential;
  const auto with_fakes = [&](std::string_view text) {
    return replace_all(std::string(text), "real+9876543210/fedcba", "fake+0123456789/abcdef");
  };
  require(may_carry(credential, sent.method, sent.url), "a key goes only where it is bound");
  require(
      received.url.path() == sent.url.path() && with_fakes(percent_decode(received.url.target)) ==
                                                    with_fakes(percent_decode(sent.url.target)),
      "only the key changes in a target");
  require(received.headers.size() == sent.headers.size(), "a swap adds no header");
  for (size_t i = 0; i < sent.headers.size(); ++i) {
    require(received.headers[i].value == sent.headers[i].value ||
                listed(credential.headers, lower(sent.headers[i].name)),
            "a key goes only into its own headers");
  }
}

void pass_key_stages(WholeRequest request) {
  static const Keys keys;
  remove_target_overrides(request.head);
  const OrRefusal<Strings> methods = methods_meant(request.head);
  if (!methods || is_near_a_limit(request)) return;
  auto uses = check_keys(keys.fakes, request.head, *methods);
  if (!uses || uses->empty()) return;
  KeyUse& first = uses->front();
  const bool is_signed = first.encoding == KeyUse::Encoding::signature;
  if (is_signed) {
    const auto terms = read_aws_terms(request.head, *first.key);
    if (!terms || !fill_in_signature(request, *first.key, *terms)) return;
    if (!passes_aws_check(request, *first.key, first.terms)) return;
    WholeRequest altered = request;
    altered.head.method += "X";
    SigningTerms ignored;
    require(!passes_aws_check(altered, *first.key, ignored), "a signature covers the request");
  }
  for (KeyUse& use : *uses) use.login = use.key == &keys.fakes[0] ? keys.api : keys.aws;
  const std::string before = text_of(request);
  const WholeRequest received = as_received(request, *uses);
  require(text_of(request) == before, "a request holds the fakes again once it is sent");
  require(received.body == request.body, "a swap leaves the body alone");
  require(!keys.aws->key.appears_in(text_of(received)) || keys.aws->key.appears_in(before),
          "AWS's secret key is never sent");
  if (first.key == &keys.fakes[0]) require_only_slots_change(request.head, received.head, keys);
  SigningTerms terms;
  require(!is_signed || passes_aws_check(received, keys.as_aws_knows_it, terms),
          "the new signature is right for what arrives");
}

}  // namespace

// What an origin sends if it starts with "HTTP/", else what a client sends.
void http1(std::string_view input) {
  const std::string text = inflated(input);
  if (text.starts_with("HTTP/")) {
    const auto whole = response_in({text});
    const auto pieced = response_in(cut(text));
    require(whole ? pieced && text_of(*whole) == text_of(*pieced) : !pieced,
            "a response reads the same however it is split");
    return require_faithful_return(whole);
  }
  const bool at_proxy_port = !contains(first_line_and_rest(text)[0], " /");
  Server whole;
  Server pieced;
  whole.serve_http1({text}, at_proxy_port);
  pieced.serve_http1(cut(text), at_proxy_port);
  require(whole.story.substr(0, whole.settled) == pieced.story.substr(0, pieced.settled),
          "requests read the same however they are split");
  require_faithful_forwarding(whole.accepted);
}

// The frames of a client if it starts with "C", else of an origin.
void http2(std::string_view input) {
  const std::string frames = inflated(input.substr(std::min<size_t>(1, input.size())));
  if (!input.starts_with('C')) {
    Peer peer(frames);
    Http2Origin origin(std::make_shared<Http2Session>(peer.our_end()), false);
    return require_faithful_return(run_loop(ask(origin)));
  }
  const std::string text = std::string(preface) + frames;
  const Host host = must(Host::parse("api.example.test"));
  const Destination destination{.port = 443, .tls = true, .server_name = host};
  Server server;
  Peer peer(text);
  run_loop(serve_http2(peer.our_end(), destination, server.handler, server.timeouts()));
  for (const WholeRequest& request : server.accepted)
    require(request.head.url.endpoint == Endpoint{host, 443}, "a connection leads to one place");
  require_faithful_forwarding(server.accepted);
}

// Requests to the proxy port, which may hold fakes of either kind.
void sigv4(std::string_view input) {
  Server server;
  server.serve_http1({input}, true);
  for (WholeRequest& request : server.accepted) {
    request.trailers.clear();
    pass_key_stages(request);
  }
}

}  // namespace keymoat::fuzz
