#include "api/connection.h"

#include "base/encoding.h"
#include "engine/holder.h"
#include "net/http/http1_server.h"

namespace keymoat::inline api {
namespace {

std::optional<Strings> match(std::string_view pattern, std::string_view path) {
  const auto wanted = split(pattern, '/');
  const auto given = split(path, '/');
  if (wanted.size() != given.size()) return std::nullopt;
  Strings captures;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i] == "*") captures.push_back(percent_decode(given[i]));
    if (wanted[i] != "*" && wanted[i] != given[i]) return std::nullopt;
  }
  return captures;
}

Async<> dispatch(const Routes& routes, Call& call) {
  co_await find_route(routes, call).serve(call);
}

Async<> refuse_malformed(std::string why) {
  throw ApiError(400, why);
  co_return;
}

Async<> serve_call(const std::function<Async<>(Call&)>& serve, ClientStream& client,
                   Request request, std::optional<Refusal> fault) {
  Call call(client, std::move(request));
  Async<> work = fault ? refuse_malformed(fault->message) : serve(call);
  co_await answer_failures(call, std::move(work));
}

}  // namespace

const Route& find_route(const Routes& routes, Call& call) {
  Strings methods;
  for (const Route& route : routes) {
    std::optional<Strings> captures = match(route.path, call.request.url.path());
    if (!captures) continue;
    methods.emplace_back(route.method);
    if (route.method != call.request.method) continue;
    call.captures = std::move(*captures);
    return route;
  }
  if (methods.empty()) throw ApiError(404, "there is no route " + quote(call.request.url.path()));
  throw ApiError(405, "this route takes " + join(methods, " or "));
}

Async<> answer_failures(Call& call, Async<> work) {
  std::optional<ApiError> error;
  try {
    co_await work;
  } catch (const ApiError& thrown) {
    error = thrown;
  } catch (const Forbidden& forbidden) {
    error.emplace(403, forbidden);
  } catch (const NotFound& missing) {
    error.emplace(404, missing);
  } catch (const TooMany& full) {
    error.emplace(429, full);
  } catch (const Conflict& conflict) {
    error.emplace(409, conflict);
  } catch (const Unavailable& unavailable) {
    error.emplace(503, unavailable);
  } catch (const UnfetchedKey& key) {
    error.emplace(422, key.what() + (call.caller ? "; the audit log says why" : ": " + key.cause));
  } catch (const Failure& failure) {
    error.emplace(422, failure);
  }
  if (error && !call.has_begun_answer()) co_await call.answer(error->status, error_body(*error));
}

Async<> serve_api(const Routes& routes, std::unique_ptr<Stream> stream) {
  return serve_api(std::bind_front(dispatch, std::cref(routes)), std::move(stream));
}

Async<> serve_api(std::function<Async<>(Call&)> serve, std::unique_ptr<Stream> stream) {
  const Handler handler = [&](ClientStream& client, Request& request,
                              std::optional<Refusal> fault) {
    return serve_call(serve, client, std::move(request), std::move(fault));
  };
  Flag never;
  const ServerTimeouts timeouts{std::chrono::minutes(10), std::chrono::seconds(30), never};
  const Destination destination{.port = 80, .is_ours = true};
  co_await serve_http1(std::move(stream), destination, handler, timeouts);
}

}  // namespace keymoat::inline api
