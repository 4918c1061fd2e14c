#include "policy/presets/presets.h"

#include <set>

#include "policy/decide.h"
#include "policy/inspection_plan.h"
#include "policy/load/load.h"
#include "policy/models/model_apis.h"
#include "proxy/http/inspect/graphql.h"
#include "proxy/http/inspect/provider_tools.h"
#include "tests/unit/catch.h"
#include "tests/unit/preset_cases.h"

namespace keymoat {
namespace {

const Headers json_headers = {{"Content-Type", "application/json; charset=utf-8"}};

struct PresetCase {
  std::string preset;
  std::string verdict;
  Request request;
  std::string body;
};

std::vector<PresetCase> read_preset_cases() {
  std::vector<PresetCase> cases;
  std::string preset;
  std::string host;
  for (const std::string_view line : split(preset_cases, '\n')) {
    const auto parts = split(line, ' ');
    const Strings words(parts.begin(), parts.end());
    if (words.size() == 2) std::tie(preset, host) = std::tie(words[0], words[1]);
    if (words.size() < 3) continue;
    PresetCase& added = cases.emplace_back(
        PresetCase{preset, words[0], {}, join({words.begin() + 3, words.end()}, " ")});
    added.request.method = words[1];
    added.request.url = must(Url::parse("https://" + (words[2][0] == '/' ? host : "") + words[2]));
    added.request.headers = json_headers;
    added.request.has_body = !added.body.empty();
  }
  return cases;
}

std::shared_ptr<const Policy> policy_of(const Additions& additions) {
  const LoadedPolicy loaded = compile_policy("version: 1", "", additions);
  INFO(join(loaded.problems.lines(Problem::Severity::warning), "\n"));
  REQUIRE(!loaded.problems.reach(Problem::Severity::warning));
  return loaded.policy;
}

// The rules, then the gates.
std::string outcome_of(const Policy& policy, const PresetCase& asked) {
  const Task& task = policy.task("default");
  const Request& request = asked.request;
  const OrRefusal<const Rule*> rule = decide(task, request.method, request.url);
  if (!rule) return std::string(reason_code(rule.error().reason));
  const InspectionPlan plan = inspection_plan_for(task, {request.method}, request.url);
  std::optional<Refusal> refusal;
  if (plan.provider) {
    const ProviderCheck check(task, *plan.provider);
    refusal = check.check_head(task, request, {request.method});
    if (!refusal && !check.is_upload(request))
      refusal = check.check_body(request.headers, asked.body);
  }
  if (!refusal && plan.reads_graphql())
    refusal = GraphqlCheck::of(plan, request)(request.headers, asked.body);
  return refusal ? std::string(reason_code(refusal->reason)) : "allow";
}

// Under a rule for queries alone.
bool passes_as_query(const std::string& body, const std::string& parameters = "",
                     const Headers& headers = json_headers) {
  const GraphqlCheck check{.url = must(Url::parse("https://a.test/graphql" + parameters)),
                           .queries_place = "here"};
  return !check(headers, body);
}

}  // namespace

TEST_CASE("each preset allows its work, and refuses the like that mints or goes out") {
  const std::map<std::string, std::string> reasons = {{"allow", "allow"},
                                                      {"deny", "denied-by-rule"},
                                                      {"host", "host-not-allowed"},
                                                      {"method", "method-not-allowed"},
                                                      {"path", "path-not-allowed"},
                                                      {"web", "provider-tool-denied"},
                                                      {"mcp", "provider-tool-denied"},
                                                      {"unknown", "provider-tool-denied"}};
  std::map<bool, std::set<std::string>> tried;
  for (const PresetCase& each : read_preset_cases()) {
    CAPTURE(each.preset, each.request.method, each.request.url.target, each.body);
    const auto outcome = [&](const Strings& kinds) {
      return outcome_of(*policy_of({.allow = {"preset:" + each.preset}, .provider_tools = kinds}),
                        each);
    };
    const std::string& reason = reasons.at(each.verdict);
    CHECK(outcome({}) == reason);
    CHECK(outcome({"web", "mcp"}) == (reason == "provider-tool-denied" ? "allow" : reason));
    if (each.verdict == "web" || each.verdict == "mcp") CHECK(outcome({each.verdict}) == "allow");
    tried[reason == "allow"].insert(must(find_preset(each.preset))->name);
  }
  CHECK(tried[true].size() == preset_texts().size());
  CHECK(tried[false].size() == preset_texts().size());
}

TEST_CASE("no preset narrows another") {
  const std::vector<PresetCase> cases = read_preset_cases();
  std::set<std::string> rules;
  for (const PresetCase& each : cases) rules.insert("preset:" + each.preset);
  const auto policy = policy_of({.allow = {rules.begin(), rules.end()}});
  for (const PresetCase& each : cases) {
    CAPTURE(each.preset, each.request.url.target, each.body);
    if (each.verdict == "allow") CHECK(outcome_of(*policy, each) == "allow");
  }
}

TEST_CASE("every preset loads, and reaches its own key") {
  std::set<std::string> names;
  for (const PresetCase& each : read_preset_cases()) names.insert(each.preset);
  for (const std::string& name : names) {
    CAPTURE(name);
    if (!must(find_preset(name))->credential) continue;
    CHECK(policy_of({.keys = {name}})->task("default").credentials.size() == 1);
  }
}

TEST_CASE("no preset sends a key or a write to a name that anyone can get") {
  // Google alone gives out the names directly below googleapis.com.
  const auto is_safe = [](const HostPattern& host) {
    return host.kind() == HostPattern::Kind::exact || host.name() == "*-aiplatform.googleapis.com";
  };
  for (const Preset* preset : all_presets()) {
    CAPTURE(preset->name);
    if (preset->credential) CHECK(std::ranges::all_of(preset->credential->hosts, is_safe));
    for (const Rule& rule : preset->allow)
      CHECK((is_safe(rule.host) || rule.scope.methods == Strings{"GET"}));
  }
}

TEST_CASE("a login goes no further than its agent needs, under a wider rule too") {
  const auto carries = [](const char* preset, const char* url) {
    return may_carry(*must(find_preset(preset))->credential, "GET", must(Url::parse(url)));
  };
  CHECK(carries("gemini-login", "https://www.googleapis.com/oauth2/v2/userinfo"));
  CHECK(carries("gemini-login", "https://cloudcode-pa.googleapis.com/v1internal:countTokens"));
  CHECK_FALSE(carries("gemini-login", "https://www.googleapis.com/storage/v1/b"));
  CHECK(carries("chatgpt-login", "https://chatgpt.com/backend-api/codex/responses"));
  CHECK_FALSE(carries("chatgpt-login", "https://chatgpt.com/backend-api/conversations"));
}

TEST_CASE("the prefixes found without parsing are those of the presets") {
  Strings parsed;
  for (const Preset* preset : all_presets()) {
    if (preset->credential)
      std::ranges::copy(preset->credential->prefixes, std::back_inserter(parsed));
  }
  CHECK(known_key_prefixes() == parsed);
}

TEST_CASE("a preset takes one host or region") {
  CHECK(must(find_preset("Bedrock@eu-west-1"))->env.at("AWS_REGION") == "eu-west-1");
  CHECK(must(find_preset("azure-openai@https://A.test/"))->env.at("AZURE_OPENAI_ENDPOINT") ==
        "https://a.test");
  for (const char* name : {"azure-openai@*.openai.azure.com", "azure-openai@http://a.test",
                           "gitlab@a.test\", \"b.test", "gitlab@https://me:secret@a.test",
                           "bedrock@a.s3", "bedrock@*", "npm@a.test"}) {
    CAPTURE(name);
    const Result<const Preset*> preset = find_preset(name);
    REQUIRE(!preset);
    CHECK_FALSE(contains(preset.error().message, "secret"));
  }
}

TEST_CASE("a GraphQL document is a query only if no server could find a mutation in it") {
  const auto is_query = [](std::string_view document) {
    const Result<GraphqlOutline> outline = outline_graphql(document);
    return outline && outline->only_queries;
  };
  for (const char* document :
       {"{a}", "query Q($n: [Int!] = [1, -2.5e+3], $o: O = {a: 1}) @live {a(n: $n) {...F}}",
        "{mutation {subscription}} fragment F on Mutation {a}", R"({a(s: "} \" mutation {\\")})",
        "{a(s: \"\"\"\n\" } mutation {\n\"\"\", t: \"\")}", "# é mutation {\r\n{a} #"}) {
    CAPTURE(document);
    CHECK(is_query(document));
  }
  for (const char* document :
       {"mutation{a}", "query A{a},mutation B{b}", "subscription{a}", "#\nmutation{a}",
        "#\r\"\"\"\nmutation{a} #\"\"\"", "#\u2028mutation{a}", "{a(s: \"\n)} mutation{b(s: \")}",
        R"({a(s: """\\""")} mutation{b(s: """)})", R"({a(s: """a"""")})", "{a(s: \"", "{a", "{a)",
        "}mutation{a", "1mutation{a}", "\ufeffmutation{a}", "\\u006dutation{a}"}) {
    CAPTURE(document);
    CHECK_FALSE(is_query(document));
  }
  CHECK(must(outline_graphql("query Q($v: T) {x: a(b: {c: d}) {e}}")).names ==
        std::vector<std::string_view>{"x", "a", "e"});
}

TEST_CASE("every place in a request that could hold GraphQL is read") {
  const std::string query = R"({"query":"{a}","variables":{"a":"mutation{b}="}})";
  CHECK(passes_as_query(query));
  CHECK(passes_as_query("[" + query + "," + query + "]", "?name=A"));
  CHECK_FALSE(passes_as_query("[" + query + R"(,{"query":"mutation{a}"}])"));
  CHECK_FALSE(passes_as_query(R"({"query":"{a}","query":"mutation{a}"})"));
  CHECK_FALSE(passes_as_query(R"({"query":"{a}","Query":"mutation{a}"})"));
  CHECK_FALSE(passes_as_query(R"({"query":"{a}","_json":[{"query":"mutation{a}"}]})"));
  CHECK_FALSE(passes_as_query(R"({"extensions":{"persistedQuery":{}}})"));
  CHECK(passes_as_query("", "?query=query+%7Ba%7D"));
  for (const char* parameters :
       {"?query=mutation%7Ba%7D", "?%71uery=mutation+%7Ba%7D", "?a=b;query=mutation%7Ba%7D",
        "?_json[][query]=mutation%7Ba%7D", "?QUERY=mutation%7Ba%7D"}) {
    CAPTURE(parameters);
    CHECK_FALSE(passes_as_query(query, parameters));
  }
  CHECK_FALSE(passes_as_query("", "?id=1"));
  const Headers form = {{"Content-Type", "application/x-www-form-urlencoded"}};
  CHECK(passes_as_query(R"({"query":"{a}"})", "", form));
  CHECK_FALSE(passes_as_query(R"({"query":"{a}#&query=mutation{a}&"})", "", form));
}

}  // namespace keymoat

TEST_CASE("each count in a model's reply has the mark by which its event is found") {
  const ModelApis& apis = model_apis();
  REQUIRE_FALSE(apis.reply_mark.empty());
  for (const auto& [path, field] : apis.reply_fields) {
    CAPTURE(path);
    CHECK((field == ModelApis::Field::model || contains(path, apis.reply_mark)));
  }
}
