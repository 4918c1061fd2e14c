#include <random>

#include "base/encoding.h"
#include "proxy/keys/fake_key.h"
#include "proxy/keys/leak_check.h"
#include "proxy/keys/scrub/head_scrub.h"
#include "proxy/keys/scrub/scrubber.h"
#include "tests/unit/catch.h"

using namespace keymoat;

namespace {

struct Pair {
  explicit Pair(const std::string& key) : real(key) {
    std::string text = key;
    const Secret secret = must(Secret::from_text(text));
    fake = make_fake(shape_of(secret, {"sk-"}), random_bytes(16));
    matcher.add(secret, fake, 0);
  }

  std::string real;
  std::string fake;
  SecretMatcher matcher;
};

// Each character in the spelling that `styles` picks for its place.
std::string spell(const std::string& text, const std::string& styles) {
  std::string spelt;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string hex = to_hex(text.substr(i, 1));
    const char style = styles[i % styles.size()];
    spelt += style == '%'                     ? "%" + hex
             : style == 'u'                   ? "\\u00" + hex
             : style == '/' && text[i] == '/' ? "\\/"
                                              : text.substr(i, 1);
  }
  return spelt;
}

std::string in_pieces(const SecretMatcher& matcher, std::string_view text, std::mt19937& dice,
                      Hits& hits) {
  Scrubber scrubber(matcher, hits);
  std::string result;
  const size_t longest = 1 + dice() % 200;
  while (!text.empty()) {
    const std::string_view chunk = text.substr(0, dice() % (longest + 1));
    result += scrubber.push(chunk, false);
    text.remove_prefix(chunk.size());
  }
  return result.append(scrubber.push("", true));
}

}  // namespace

TEST_CASE("streaming gives what a naive replacement in the whole text gives") {
  std::mt19937 dice(GENERATE(1U, 2U, 3U));
  const auto pick = [&](std::string_view alphabet, size_t count) {
    std::string text;
    while (text.size() < count) text += alphabet[dice() % alphabet.size()];
    return text;
  };
  for (int round = 0; round < 40; ++round) {
    const Pair key((round % 2 ? "sk-" : "") + pick("abcXYZ0189", 12) +
                   pick("abcdefXYZ0123456789/+=_~%\\", dice() % 30) + "Q");
    // Everything that was planted, and what the same spelling of the fake looks like.
    std::vector<std::pair<std::string, std::string>> planted;
    std::string text;
    for (int part = 0; part < 30; ++part) {
      const std::string styles = pick(pick("...%u/", 2), 7);
      const std::string before = pick("xyz", dice() % 3);
      const std::string after = pick("xyz", dice() % 3);
      const bool base64 = dice() % 2;
      const auto form = [&](const std::string& bytes) {
        return spell(base64 ? to_base64(before + bytes + after) : bytes, styles);
      };
      text += pick(key.real + "%\\u0 \n\xff", dice() % 80) + " ";
      text += form(key.real.substr(0, dice() % (key.real.size() - 1))) + " ";  // a near miss
      if (dice() % 2) text += planted.emplace_back(form(key.real), form(key.fake)).first + " ";
    }
    std::string naive = text;
    for (const auto& [real, fake] : planted) naive = replace_all(naive, real, fake);
    Hits hits;
    CAPTURE(key.real, key.fake);
    REQUIRE(in_pieces(key.matcher, text, dice, hits) == naive);
    CHECK(hits.size() == !planted.empty());
  }
}

TEST_CASE("only what could begin a key is held back, and that does not tell the key") {
  const Pair key("sk-Abcdefgh12345678");
  const auto released = [&](const std::string& text) {
    Hits hits;
    return std::string(Scrubber(key.matcher, hits).push(text, false));
  };
  CHECK(released("data: {\"text\":\"sk-Abc\"}\n\n") == "data: {\"text\":\"sk-Abc\"}\n\n");
  CHECK(released("hello") == "hello");
  CHECK(released("key: s") == "key: ");
  CHECK(released("key: sk-Abcd") == "key: ");
  CHECK(released("key: sk-Awrong") == "key: ");
  CHECK(released("key: sk-B") == "key: sk-B");
}

TEST_CASE("a key in UTF-16 is replaced, in either byte order") {
  const Pair key("sk-Abcdefgh12345678");
  const size_t zero_at = GENERATE(0, 1);
  const auto wide = [&](const std::string& text) {
    std::string bytes;
    for (const char c : text) bytes += std::string(1, c).insert(zero_at, 1, '\0');
    return bytes;
  };
  std::mt19937 dice(zero_at);
  Hits hits;
  const std::string near_miss = wide("<" + key.real.substr(0, key.real.size() - 1) + "9>");
  CHECK(in_pieces(key.matcher, near_miss, dice, hits) == near_miss);
  CHECK(hits.empty());
  CHECK(in_pieces(key.matcher, wide("<" + key.real + ">"), dice, hits) ==
        wide("<" + key.fake + ">"));
  CHECK(hits.size() == 1);
}

TEST_CASE("a key that begins another is not mistaken for it") {
  Pair shorter("sk-abcdefgh1");
  std::string longer = "sk-abcdefgh1-23456789";
  shorter.matcher.add(must(Secret::from_text(longer)), "sk-LLLLLLLLL-LLLLLLLL", 1);
  std::string text = "sk-abcdefgh1-23456789 sk-abcdefgh1";
  Hits hits;
  shorter.matcher.overwrite(text, hits);
  CHECK(text == "sk-LLLLLLLLL-LLLLLLLL " + shorter.fake);
  CHECK(hits == Hits{0, 1});
}

TEST_CASE("a key is found escaped twice, and in wrapped base64, however it is split") {
  const Pair key("sk-Ab/cd+efgh12345678%41z");
  std::mt19937 dice(1);
  const auto check = [&](const auto& form) {
    Hits hits;
    CAPTURE(form(key.real));
    CHECK(in_pieces(key.matcher, form(key.real), dice, hits) == form(key.fake));
    KeySearch search(key.matcher);
    const std::string text = form(key.real);
    CHECK(std::any_of(text.begin(), text.end(), [&](char c) { return search.push({&c, 1}); }));
  };
  for (const char* inner : {"%", "u", ".%", "u./"}) {
    for (const char* outer : {"%", "u"})
      check([&](const std::string& text) { return spell(spell(text, inner), outer); });
  }
  for (const char* line_break : {"\n", "\r\n", "\n    ", "\\n", "\\r\\n", "%0D%0A", "\\\\n"}) {
    for (size_t at = 1; at < 34; ++at) {
      check([&](const std::string& text) {
        return to_base64(std::string(at % 3, '.') + text).insert(at, line_break);
      });
    }
  }
}

TEST_CASE("text that overlaps a key's beginning does not hide the key") {
  Pair key("sk-Abcdefgh12345678");
  std::string other = "some-other-token-sk-A";
  key.matcher.add(must(Secret::from_text(other)), "ssss-sssss-sssss-sk-A", 1);
  std::mt19937 dice(GENERATE(1U, 2U, 3U));
  Hits hits;
  CHECK(in_pieces(key.matcher, "some-other-token-" + key.real, dice, hits) ==
        "ssss-sssss-sssss-sk-A" + key.fake.substr(4));
}

TEST_CASE("a key is overwritten in any part of a head, whatever the next part starts with") {
  const std::string key =
      "sk-Zq4mW8xT1vB6nR3kL9pD" + GENERATE(as<std::string>(), "a", "%", "%4", "\\");
  const std::string next = GENERATE(as<std::string>(), "", "41", "1", "n", "u0041");
  const Pair pair(key);
  for (const std::string& spelt : {key, spell(key, "%.u"), to_base64("x" + key)}) {
    std::string alone = spelt;
    Hits hits;
    pair.matcher.overwrite(alone, hits);
    REQUIRE(alone != spelt);
    for (size_t place = 0; place < 5; ++place) {
      Strings texts(5, next);
      texts[place] = spelt;
      Headers headers = {{texts[1], texts[2]}, {texts[3], texts[4]}};
      hits.clear();
      overwrite_head({texts.data()}, headers, pair.matcher, hits);
      Strings expected(5, next);
      expected[place] = alone;
      CHECK(Strings{texts[0], headers[0].name, headers[0].value, headers[1].name,
                    headers[1].value} == expected);
      CHECK(hits == Hits{0});
    }
  }
}

TEST_CASE("halves of a key in two headers are no key") {
  const Pair pair("sk-Zq4mW8xT1vB6nR3kL9pD");
  Headers headers = {{"a", pair.real.substr(0, 12)}, {pair.real.substr(12), "b"}};
  Hits hits;
  overwrite_head({}, headers, pair.matcher, hits);
  CHECK(hits.empty());
  CHECK(headers[0].value + headers[1].name == pair.real);
}

TEST_CASE("what the leak check holds back does not depend on the key") {
  const Pair key("sk-Abcdefgh12345678");
  const auto passed = [&](const std::string& text) {
    Request request;
    request.has_body = true;
    GivenBody body({text});
    ConcurrencyLimit decoders;
    LeakCheck check(body);
    REQUIRE(check.watch_body(request, key.matcher, decoders));
    const Result<BodyChunk> chunk = check.take();
    return chunk ? std::optional(chunk->data.size()) : std::nullopt;
  };
  const std::string before(5000, ' ');
  for (size_t size = 1; size < key.real.size(); ++size) {
    CHECK(passed(before + key.real.substr(0, size)) == passed(before + std::string(size, '!')));
    CHECK(passed(key.real.substr(0, size) + "\n") == size + 1);
  }
  CHECK(passed(before + key.real) == std::nullopt);
}
