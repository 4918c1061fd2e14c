// Serves `postgres:` rules: checks the client's fake password, logs in with the real one, and hands
// the session to the relay.
#include "base/encoding.h"
#include "policy/decide.h"
#include "proxy/postgres/cancel_keys.h"
#include "proxy/postgres/client_login.h"
#include "proxy/postgres/relay.h"
#include "proxy/postgres/server_login.h"
#include "proxy/postgres/sql_parser.h"

namespace keymoat::inline proxy::postgres {
namespace {

constexpr Duration max_farewell_time(1000);

Async<OrRefusal<std::string>> dial_server(GrantContext& context, Endpoint target,
                                          std::unique_ptr<Stream>& server) {
  OrStream stream = co_await context.proxy->dialer.dial(target, Security::tls_postgres);
  if (!stream) co_return stream.error();
  server = std::move(*stream);
  co_return server->socket().peer;
}

Async<std::optional<Refusal>> await_sql_parser() {
  static std::atomic<bool> is_loaded = false;
  if (is_loaded) co_return std::nullopt;
  const Status loaded = co_await run_on(ThreadPool::files, &load_sql_parser);
  if (!loaded)
    co_return Refusal{Reason::statement_denied, loaded.error().message, "install libpg_query"};
  is_loaded = true;
  co_return std::nullopt;
}

class DatabaseSession {
 public:
  DatabaseSession(Gateway& gateway, Stream& client, const Endpoint& target, Startup startup)
      : gateway_(gateway),
        client_(client),
        startup_(std::move(startup)),
        url_{true, target, "/" + percent_encode(startup_.database)},
        admission_(gateway.current_grant(), {{"CONNECT", url_, "postgres"},
                                             std::bind_front(&DatabaseSession::decide, this),
                                             std::bind_front(&DatabaseSession::dial, this)}) {}

  Async<> serve() {
    std::optional<Refusal> refusal = co_await gateway_.admit_request();
    if (!refusal) refusal = admission_.decide();
    if (!refusal) refusal = co_await admission_.unless_withdrawn(run());
    if (!refusal) co_return;
    admission_.refuse(*refusal);
    if (relay_ && !relay_->is_between_messages()) co_return;
    const std::string error = error_response(*refusal, true);
    co_await with_timeout(max_farewell_time, send(client_, error));
  }

 private:
  // A session keeps the terms that it began with, so it ends if a newer policy has others.
  OrRefusal<std::string> decide(const Grant& grant) {
    const OrRefusal<const TcpRule*> rule =
        find_postgres_rule(grant.task(), url_.endpoint, startup_.user, startup_.database);
    if (!rule) return rule.error();
    const std::shared_ptr<const PostgresRule>& terms = (*rule)->postgres;
    if (rule_ && *rule_ != *terms)
      return Refusal{Reason::denied_by_rule, "the postgres rule has changed; connect again"};
    if (std::optional<Refusal> refusal = check_startup(startup_, *terms)) return *refusal;
    const Key* key = find_key(grant, terms->credential);
    if (!key)
      return Refusal{Reason::denied_by_rule,
                     "this grant lacks the key " + quote(terms->credential)};
    if (!rule_) {
      rule_ = terms;
      ring_ = grant.ring();
      key_ = key;
    }
    return (*rule)->place;
  }

  static const Key* find_key(const Grant& grant, const std::string& name) {
    for (const Key& key : grant.keys()) {
      if (key.credential->name == name) return &key;
    }
    return nullptr;
  }

  Async<OrRefusal<std::string>> dial(GrantContext& context) {
    login_ = co_await key_->cache->obtain();
    if (!login_)
      co_return Refusal{Reason::credential_unavailable,
                        "the key " + quote(rule_->credential) + " cannot be fetched",
                        "find the cause with `keymoat check --secrets`"};
    if (login_->user.empty() && rule_->user.empty())
      co_return Refusal{Reason::credential_unavailable,
                        "the key " + quote(rule_->credential) + " comes with no user's name",
                        "add 'user' to the postgres rule"};
    co_return co_await dial_server(context, url_.endpoint, server_);
  }

  Async<std::optional<Refusal>> run() {
    const Duration patience = gateway_.timeouts().head;
    const auto password = co_await with_timeout(patience, ask_for_password(client_, startup_));
    // psql hangs up here to ask its user for the password.
    if (!password || !*password) co_return std::nullopt;
    if (!constant_time_equal(**password, key_->fake))
      co_return Refusal{Reason::foreign_credential,
                        "the password is not this sandbox's; use the one in $PGPASSWORD"};
    admission_.attempt().presented = {rule_->credential};
    std::optional<Refusal> refusal = co_await await_sql_parser();
    if (refusal) co_return refusal;

    OrRefusal<Greeting> greeting = co_await connect();
    if (!greeting && greeting.error().reason == Reason::credential_unavailable && server_) {
      const bool has_newer = co_await key_->cache->replace(login_);
      if (has_newer && admission_.response()) admission_.response()->outcome = "repeated";
      if (has_newer) greeting = co_await connect();
    }
    if (!greeting) co_return greeting.error();

    const ConcurrencyLimit::Slot slot(gateway_.account().requests);
    const CancelKey cancel_key(gateway_.account(), url_.endpoint, greeting->cancel_key);
    client_.output().append(scrubbed(greeting->messages, session_matcher()));
    relay_.emplace(client_, *server_, rule_, admission_, ring_, session_matcher());
    refusal = co_await relay_->run();
    admission_.response()->outcome = "complete";
    co_return refusal;
  }

  Async<OrRefusal<Greeting>> connect() {
    const std::optional<Refusal> refusal = co_await admission_.open();
    if (refusal) co_return *refusal;
    if (!admission_.sent(startup_packet(startup_, *rule_, "").size()))
      co_return gateway_.account().recorder.sent_too_much();
    const Duration patience = gateway_.timeouts().head;
    auto greeting = co_await with_timeout(patience, log_in(*server_, startup_, *rule_, login_));
    if (!greeting) co_return Refusal{Reason::upstream_timeout, "the login took too long"};
    if (*greeting) co_return std::move(*greeting);
    Refusal failure = greeting->error();
    failure.message = scrubbed(failure.message, *ring_->matcher_for(url_.endpoint.host));
    co_return failure;
  }

  // A short password may be a word such as "postgres", and replacing that would spoil the data.
  const SecretMatcher& session_matcher() const {
    constexpr size_t shortest_sought = 12;
    return key_->fake.size() < shortest_sought ? *ring_->matcher()
                                               : *ring_->matcher_for(url_.endpoint.host);
  }

  static std::string scrubbed(std::string text, const SecretMatcher& matcher) {
    Hits hits;
    matcher.overwrite(text, hits);
    return text;
  }

  Gateway& gateway_;
  Stream& client_;
  const Startup startup_;
  const Url url_;
  std::shared_ptr<const PostgresRule> rule_;
  std::shared_ptr<KeyRing> ring_;
  const Key* key_ = nullptr;  // of `ring_`
  CredentialRef login_;
  std::unique_ptr<Stream> server_;
  Admission admission_;
  std::optional<SessionRelay> relay_;
};

// The server answers by closing, and so do we: clients wait for that before their next statement.
Async<std::optional<Refusal>> send_cancel(Admission& admission, std::unique_ptr<Stream>& server,
                                          std::string packet, Duration patience) {
  std::optional<Refusal> refusal = co_await admission.open();
  if (refusal || !admission.sent(packet.size())) co_return refusal;
  co_await send(*server, packet);
  const auto closed = co_await with_timeout(patience, server->fill());
  admission.response()->outcome = closed ? "complete" : "broken";
  co_return std::nullopt;
}

Async<> serve_cancel(Gateway& gateway, Endpoint target, std::string key) {
  const Url url{true, target, ""};
  const bool is_own = CancelKey::is_open(gateway.account(), target, key);
  const auto decide = [&](const Grant& grant) -> OrRefusal<std::string> {
    const TcpRule* rule = find_tcp_rule(grant.task(), target);
    if (!rule || !rule->postgres) return explain_tcp_refusal(grant.task(), target);
    if (is_own) return rule->place;
    return Refusal{Reason::denied_by_rule, "this holder has no open session with that cancel key"};
  };
  std::unique_ptr<Stream> server;
  Admission admission(gateway.current_grant(),
                      {{"CANCEL", url, "postgres"}, decide, [&](GrantContext& context) {
                         return dial_server(context, target, server);
                       }});
  std::optional<Refusal> refusal = co_await gateway.admit_request();
  if (!refusal) {
    refusal = co_await admission.unless_withdrawn(
        send_cancel(admission, server, cancel_packet(key), gateway.timeouts().head));
  }
  if (refusal) admission.refuse(*refusal);
}

Async<> serve_connection(Gateway& gateway, Connection& connection) {
  const Duration patience = gateway.timeouts().head;
  if (connection.is_tunnel)
    co_await with_timeout(patience, send(*connection.stream, tunnel_opened));
  auto startup = co_await with_timeout(patience, read_startup(gateway, connection));
  if (!startup || (!*startup && startup->error().message.empty())) co_return;
  if (!*startup) {
    const Url url{true, connection.target, ""};
    const Refusal refusal{Reason::malformed_request, startup->error().message};
    gateway.account().recorder.denied({"CONNECT", url, "postgres"}, refusal);
    const std::string error = error_response(refusal, true);
    if (connection.stream)
      co_await with_timeout(max_farewell_time, send(*connection.stream, error));
  } else if ((*startup)->kind == Startup::Kind::cancel) {
    co_await serve_cancel(gateway, connection.target, (*startup)->cancel_key);
  } else {
    DatabaseSession session(gateway, *connection.stream, connection.target, std::move(**startup));
    co_await session.serve();
  }
}

std::vector<ListenerSpec> listeners(const Task& task) {
  return listeners_for(task, [](const TcpRule& rule) { return rule.postgres != nullptr; });
}

bool takes_tunnel(const Task& task, const Endpoint& target) {
  return std::ranges::any_of(
      task.tcp, [&](const TcpRule& rule) { return rule.postgres && rule.endpoint == target; });
}

}  // namespace
}  // namespace keymoat::inline proxy::postgres

namespace keymoat::inline proxy {

const Protocol postgres_protocol{postgres::listeners, postgres::serve_connection,
                                 postgres::takes_tunnel};

}  // namespace keymoat::inline proxy
