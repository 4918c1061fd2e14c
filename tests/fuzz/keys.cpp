// Keys on their way into requests.
#include "base/encoding.h"
#include "policy/load/load.h"
#include "proxy/http/overrides.h"
#include "proxy/keys/aws_check.h"
#include "proxy/keys/aws_errors.h"
#include "proxy/keys/body_slots.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/messages.h"
#include "vault-adapters/fields.h"
#include "vault-adapters/sources/key_text.h"

namespace keymoat::fuzz {
namespace {

constexpr std::string_view keyed_policy = R"(
version: 1
credentials:
  api:
    from: env:API_KEY
    hosts: [api.example.test]
    header: [Authorization, X-Api-Key]
    query: key
    paths: ["/v1/**"]
  slots:
    from: env:SLOTS_KEY
    hosts: [slots.example.test]
    header: Authorization
    in_path: ["/bot{{key}}/**", "/file/*/{{key}}"]
    cookie: d
    subprotocol: [token, "key.{{key}}"]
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
  CredentialRef api =
      std::make_shared<CredentialValue>(CredentialValue{secret("sk-real+9876543210/fedcba")});
  CredentialRef aws = std::make_shared<CredentialValue>(
      CredentialValue{secret("realSecret"), secret("AKIAREAL"), secret("realToken")});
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
    const auto checked = std::make_shared<SigningTerms>();
    if (!passes_aws_check(request, *first.key, *checked)) return;
    first.terms = checked;
    WholeRequest altered = request;
    altered.head.method += "X";
    SigningTerms ignored;
    require(!passes_aws_check(altered, *first.key, ignored), "a signature covers the request");
  }
  std::vector<Swap> swaps;
  for (KeyUse& use : *uses) swaps.push_back({use, use.key == &keys.fakes[0] ? keys.api : keys.aws});
  const std::string before = text_of(request);
  const WholeRequest received = as_received(request, swaps);
  require(text_of(request) == before, "a request holds the fakes again once it is sent");
  require(received.body == request.body, "a swap leaves the body alone");
  require(!keys.aws->key.appears_in(text_of(received)) || keys.aws->key.appears_in(before),
          "AWS's secret key is never sent");
  if (first.key == &keys.fakes[0]) require_only_slots_change(request.head, received.head, keys);
  SigningTerms terms;
  require(!is_signed || passes_aws_check(received, keys.as_aws_knows_it, terms),
          "the new signature is right for what arrives");
}

void swap_in_other_slots(WholeRequest request) {
  static const Keys keys;
  static const std::vector<Key> fakes = {{keys.policy->credentials.at("slots"), "12:fakefakefake"}};
  static const CredentialRef real =
      std::make_shared<CredentialValue>(CredentialValue{secret("98:realrealreal")});
  const auto with_fakes = [](const WholeRequest& whole) {
    return replace_all(percent_decode(text_of(whole)), "98:realrealreal", fakes[0].fake);
  };
  if (is_near_a_limit(request)) return;
  const auto uses = check_keys(fakes, request.head, {request.head.method});
  if (!uses || uses->empty()) return;
  require(may_carry(*fakes[0].credential, request.head.method, request.head.url),
          "a key goes only where it is bound");
  std::vector<Swap> swaps;
  for (const KeyUse& use : *uses) {
    if (use.encoding != KeyUse::Encoding::base64) swaps.push_back({use, real});
  }
  require(with_fakes(as_received(request, swaps)) == with_fakes(as_received(request)),
          "only the key changes");
}

// A body that comes in pieces.
struct CutBody final : BodySource {
  explicit CutBody(std::string_view text) : pieces(cut(text)) {}
  Result<BodyChunk> take() override {
    const std::string_view piece = pieces.at(taken++);
    return BodyChunk{piece, taken == pieces.size()};
  }
  Async<> more() override { co_return; }
  Headers& trailers() override { return none; }

  Pieces pieces;
  size_t taken = 0;
  Headers none;
};

void swap_in_fields(const Headers& headers, std::string_view body) {
  static const CredentialRef real =
      std::make_shared<CredentialValue>(CredentialValue{secret("a+\"real\\&key")});
  const auto slots = slots_in_body(headers, body, {"token"});
  if (!slots || slots->empty()) return;
  std::vector<Swap> swaps;
  for (const Slot& slot : *slots) {
    if (!slot.text.empty()) swaps.push_back({slot.place, real});
  }
  CutBody pieces(body);
  SwappedBody swapped(pieces, swaps);
  std::string sent;
  while (pieces.taken < pieces.pieces.size()) sent += must(swapped.take()).data;
  require(sent.size() == swapped.length(body.size()), "the length is mended");
  const auto again = slots_in_body(headers, sent, {"token"});
  require(again && again->size() == slots->size(), "a swap keeps a body's fields");
  for (size_t i = 0; i < slots->size(); ++i) {
    require((*again)[i].text == ((*slots)[i].text.empty() ? "" : real->key.reveal()),
            "a field then holds the key alone");
  }
}

void read_as_key_file(std::string_view input) {
  const auto outcome = [](const Result<std::string>& key) {
    return key ? *key : key.error().message;
  };
  const std::string clean = normalize_text_file(input);
  const std::string from_windows = "\xef\xbb\xbf" + replace_all(clean, "\n", "\r\n");
  require(outcome(key_in_file(input)) == outcome(key_in_file(from_windows)) &&
              outcome(key_in_value(input)) == outcome(key_in_value(from_windows)) &&
              outcome(field_of(input, "KEY")) == outcome(field_of(from_windows, "KEY")),
          "line ends make no difference to a key");
  const std::string_view key = first_line_and_rest(clean)[0];
  std::string copy(key);
  if (!Secret::from_text(copy) || trim(key) != key) return;
  require(outcome(key_in_file(as_key_file(key))) == key, "a stored key reads back the same");
}

}  // namespace

// Requests to the proxy port, which may hold fakes of any kind; or a form or JSON, a key file,
// or AWS's error.
void sigv4(std::string_view input) {
  read_as_key_file(input);
  for (const char* type : {"application/x-www-form-urlencoded", "application/json",
                           "multipart/form-data; boundary=edge"})
    swap_in_fields({{"content-type", type}}, input);
  const Headers as_header = {{"x-amzn-errortype", std::string(input)}};
  require(contains(input, aws_error_code(as_header, "")), "an error's code is a part of its text");
  require(aws_error_code({}, input).find_first_of(":;#") == std::string::npos, "a code is bare");
  Server server;
  server.serve_http1({input}, true);
  for (WholeRequest& request : server.accepted) {
    request.trailers.clear();
    pass_key_stages(request);
    swap_in_other_slots(request);
  }
}

}  // namespace keymoat::fuzz
