#include "proxy/keys/token_capture.h"

#include "base/encoding.h"
#include "base/strict_json.h"
#include "proxy/http/held_request.h"
#include "proxy/keys/fake_key.h"
#include "proxy/keys/scrub/response_scrub.h"
#include "proxy/keys/token_formats.h"

namespace keymoat::inline proxy {
namespace {

using TokenKind = MintedToken::Kind;

// RFC 6749, section 5.1; OpenID Connect; and the token specification of container registries.
constexpr std::pair<std::string_view, TokenKind> token_fields[] = {
    {"access_token", TokenKind::access},   {"accessToken", TokenKind::access},
    {"id_token", TokenKind::access},       {"idToken", TokenKind::access},
    {"refresh_token", TokenKind::refresh}, {"refreshToken", TokenKind::refresh},
    {"token", TokenKind::access}};

constexpr std::string_view token_service_names[] = {"token", "access_token", "access_tokens",
                                                    "accesstoken", "auth"};

// Such as /v2/token or /jwt/auth, where nobody could have stored a file.
bool is_all_stock_words(std::string_view path) {
  static constexpr std::string_view words[] = {"",     "api",   "v1",     "v2",      "jwt",
                                               "auth", "oauth", "oauth2", "service", "token"};
  const std::vector<std::string_view> segments = split(path, '/');
  return std::all_of(segments.begin(), segments.end(),
                     [](std::string_view segment) { return listed(words, segment); });
}

// Any host can name any realm, so a registry that the policy does not bind must be in the token
// service's domain, and be named by the challenge's `service` or be called `registry`.
bool is_believable(const Challenge& challenge, const Host& token_host) {
  const std::string& host = challenge.registry.host.text();
  const std::string& minter = token_host.text();
  const std::string parent = minter.substr(minter.find('.') + 1);
  // Where anyone may have a subdomain, these names are not given out.
  static const Strings own_names = {"auth.*.*", "api.*.*", "login.*.*", "token.*.*"};
  const bool is_kin = is_in_domain(host, minter) ||
                      (host.substr(host.find('.') + 1) == parent && matches_any(own_names, minter));
  return is_kin && !token_host.address() &&
         (challenge.service == host || challenge.service == challenge.registry.text() ||
          host.starts_with("registry.") || host.starts_with("registry-1."));
}

// As a request for a registry's token does.
bool names_service(const Url& url) {
  return contains(url.target, "?service=") || contains(url.target, "&service=");
}

bool looks_minted(const boost::json::value& answer) {
  const boost::json::object* fields = answer.if_object();
  return fields && (fields->contains("token_type") || fields->contains("expires_in"));
}

Refusal cannot_quarantine(const std::string& why) {
  return {Reason::unscannable_response, "a token in the response cannot be given a fake: " + why};
}

}  // namespace

TokenCapture::TokenCapture(KeyRing& ring, const Request& request, const std::vector<KeyUse>& uses)
    : ring_(ring), request_(request) {
  for (const KeyUse& use : uses) {
    if (carried_key_ || (use.token && !use.token->came_by_key)) continue;
    key_ = use.key;
    carried_key_ = true;
  }
  for (const Key& key : ring.keys()) {
    if (!key_ && request.url.tls && key.credential->is_bound_to(request.url.endpoint)) key_ = &key;
  }
}

OrRefusal<Ok> TokenCapture::read_head(const Response& response) {
  for (const Header& header : response.headers) {
    if (response.status == 401 && iequals(header.name, "www-authenticate"))
      read_challenge(header.value);
    if (!key_ || !iequals(header.name, "set-cookie")) continue;
    const std::vector<Parameter> parts = parameters_in(header.value, ';');
    const bool replaces_key = listed(key_->credential->cookies, parts[0].name) &&
                              parts[0].value.size() >= shortest_secret_part;
    if (!replaces_key && !is_session_cookie(parts)) continue;
    MintedToken cookie = blank(TokenKind::cookie);
    cookie.cookie_name = parts[0].name;
    cookie.cookie_domain = lower(value_of(parts, "domain"));
    if (cookie.cookie_domain.starts_with('.')) cookie.cookie_domain.erase(0, 1);
    if (auto kept = keep(std::move(cookie), std::string(parts[0].value)); !kept) return kept;
  }
  return Ok{};
}

void TokenCapture::read_challenge(std::string_view header) {
  constexpr std::string_view scheme = "bearer ";
  if (!request_.url.tls || header.size() > 4 * kib ||
      !iequals(header.substr(0, scheme.size()), scheme))
    return;
  const std::vector<Parameter> parts = parameters_in(header.substr(scheme.size()), ',', true);
  const Result<Url> realm = Url::parse(value_of(parts, "realm"));
  if (!realm || !realm->tls) return;
  const Challenge challenge{request_.url.endpoint, realm->without_query(),
                            std::string(value_of(parts, "service"))};
  for (const Key& key : ring_.keys()) {
    if (key.credential->is_bound_to(realm->endpoint) &&
        (key.credential->is_bound_to(challenge.registry) ||
         is_believable(challenge, realm->endpoint.host)))
      return ring_.tokens().add(challenge);
  }
}

TokenCapture::Role TokenCapture::role_for(const Response& response) const {
  if (!key_ || response.status / 100 != 2 || !response.has_body) return Role::none;
  const bool is_post = request_.method == "POST";
  if (!is_post && request_.method != "GET") return Role::none;
  if (ring_.tokens().has_challenges() &&
      !ring_.tokens().challenges_naming(request_.url.without_query()).empty())
    return Role::token_service;
  if (!is_post && (!carried_key_ || key_->credential->aws)) return Role::none;
  // The host may read the path in any of these ways.
  std::string path = lower(percent_decode(request_.url.path()));
  path.erase(std::min(path.find(';'), path.find_last_not_of('/') + 1));
  const bool is_named_so = listed(token_service_names, path.substr(path.rfind('/') + 1));
  if (is_named_so && (is_post || is_all_stock_words(path))) return Role::token_service;
  const std::string* type = find_header(response.headers, "content-type");
  if (!type || !icontains(*type, "/json")) return Role::none;
  static const Strings logins = {"*oauth*",    "*/auth/*", "*/authenticate",
                                 "*/login",    "*/signin", "*/session",
                                 "*/sessions", "*/tokens", "*/token/*"};
  if (is_post && matches_any(logins, path)) return Role::login;
  if (is_named_so || names_service(request_.url)) return Role::other;
  return response.length && *response.length <= 16 * kib ? Role::other : Role::none;
}

OrRefusal<Ok> TokenCapture::read_body(const Response& response,
                                      std::optional<std::string_view> whole) {
  const Role role = role_for(response);
  const bool is_service = role == Role::token_service;
  Result<std::optional<std::string>> text = std::optional<std::string>();
  if (whole) text = decode_whole(*whole, response.headers, ResponseScrub::max_preview);
  if (!text || !*text) {
    if (is_service) return cannot_quarantine("the body is faulty, or longer than 1MiB");
    return Ok{};
  }
  const std::string& body = **text;
  if (!contains(body, "token") && !contains(body, "Token")) return Ok{};
  const Result<boost::json::value> json = parse_strict_json(body);
  const std::vector<Parameter> form =
      parameters_in(json || !is_service ? std::string_view() : body, '&');
  if (is_service && !json && contains(body, "access_token") &&
      value_of(form, "access_token").empty())
    return cannot_quarantine("the body is neither JSON nor a form");
  if (role == Role::other && !(json && looks_minted(*json)) && !names_service(request_.url))
    return Ok{};
  // A registry gives tokens to anonymous clients too.
  const bool is_ours = role != Role::other && (carried_key_ || request_.method == "GET");
  for (const auto& [name, kind] : token_fields) {
    std::string value =
        json ? std::string(string_at(*json, name)) : form_decode(value_of(form, name));
    if (value.size() < 8) continue;
    MintedToken token = blank(is_ours ? kind : TokenKind::foreign);
    token.registry = registry();
    if (auto kept = keep(std::move(token), std::move(value)); !kept) return kept;
  }
  return Ok{};
}

// The registry that sent the client here for this service's token.
std::optional<Endpoint> TokenCapture::registry() const {
  const std::string& target = request_.url.target;
  Strings services;
  for (const Parameter& parameter :
       parameters_in(std::string_view(target).substr(target.find('?') + 1), '&')) {
    if (form_decode(parameter.name) == "service") services.push_back(form_decode(parameter.value));
  }
  if (request_.method != "GET" || services.size() != 1) return std::nullopt;
  for (const Challenge& challenge :
       ring_.tokens().challenges_naming(request_.url.without_query())) {
    if (challenge.service == services[0] && is_believable(challenge, request_.url.endpoint.host) &&
        !key_->credential->is_bound_to(challenge.registry))
      return challenge.registry;
  }
  return std::nullopt;
}

MintedToken TokenCapture::blank(TokenKind kind) const {
  return {.kind = kind,
          .credential = key_->credential->name,
          .source = {true, request_.url.endpoint, std::string(request_.url.path())},
          .came_by_key = carried_key_};
}

OrRefusal<Ok> TokenCapture::keep(MintedToken token, std::string value) {
  // A value that holds a real key is an echo, which the scrubber handles. A fake needs nothing.
  const SecretMatcher& keys = *ring_.matcher_for(request_.url.endpoint.host);
  keys.refresh();
  if (!keys.find(value, value.size()).empty()) return Ok{};
  for (const Key& key : ring_.keys()) {
    if (contains(value, key.fake)) return Ok{};
  }
  value = trim(value);
  token.public_size = public_size_of(value);
  token.fake = value.substr(0, token.public_size);
  std::string secret_part = value.substr(token.public_size);
  const Result<Secret> part = Secret::from_text(secret_part);
  Result<Secret> real = Secret::from_text(value);
  if (!part || !real)
    return cannot_quarantine("it " + (real ? part.error() : real.error()).message);
  token.fake += make_fake(shape_of(*part, {}), random_bytes(32));
  token.real = std::make_shared<CredentialValue>(CredentialValue{std::move(*real)});
  ring_.tokens().add(std::move(token));
  return Ok{};
}

}  // namespace keymoat::inline proxy
