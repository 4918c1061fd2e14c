#include <malloc.h>

#include <random>
#include <set>
#include <thread>

#include "base/blocks.h"
#include "base/buffer.h"
#include "base/encoding.h"
#include "base/ipc/channel.h"
#include "base/prefix_filter.h"
#include "base/process.h"
#include "model/upstream.h"
#include "tests/unit/catch.h"

using namespace keymoat;

namespace {

AddressClass class_of(const char* text) { return classify(Address::parse(text).value()); }

}  // namespace

TEST_CASE("metadata addresses are known in every wrapping") {
  for (const char* text :
       {"169.254.169.254", "169.254.0.0", "100.100.100.200", "100.96.0.96", "192.0.0.192",
        "168.63.129.16", "fe80::1", "fd00:ec2::254", "fd20:ce::254", "fd00:c1::a9fe:a9fe",
        "fd00:42::42", "fd00:a9fe:a9fe::1", "fd00:100::100:200", "::ffff:169.254.169.254",
        "::169.254.169.254", "64:ff9b::a9fe:a9fe", "64:ff9b:1::a9fe:a9fe", "2002:a9fe:a9fe::1"}) {
    CAPTURE(text);
    CHECK(class_of(text) == AddressClass::metadata);
  }
}

TEST_CASE("only global unicast addresses are global") {
  for (const char* text : {"0.0.0.0", "10.1.2.3", "100.64.0.1", "127.0.0.1", "172.31.255.255",
                           "192.168.0.1", "224.0.0.1", "255.255.255.255", "::", "::1", "fc00::1",
                           "ff02::1", "2001::1", "2002:7f00:1::", "64:ff9b::a00:1", "::8.8.8.8"}) {
    CAPTURE(text);
    CHECK(class_of(text) == AddressClass::non_global);
  }
  for (const char* text : {"8.8.8.8", "172.32.0.0", "169.255.0.0", "168.63.129.17", "2606:4700::1",
                           "64:ff9b::808:808"}) {
    CAPTURE(text);
    CHECK(class_of(text) == AddressClass::global);
  }
}

TEST_CASE("this machine's own public address counts as private") {
  const Address address = *Address::parse("8.8.8.8");
  const Endpoint endpoint = must(Endpoint::parse("a.test:443"));
  CHECK(Upstream().guard(endpoint, address, {}));
  CHECK(Upstream().guard(endpoint, address, {&address, 1}).error().reason ==
        Reason::private_address);
}

TEST_CASE("hosts have one spelling") {
  CHECK(must(Host::parse("API.Example.COM.")).text() == "api.example.com");
  CHECK(must(Host::parse("[::FFFF:1.2.3.4]")).text() == "1.2.3.4");
  CHECK(must(Host::parse("[2001:DB8:0::1]")).url_form() == "[2001:db8::1]");
  CHECK(Host::parse("1password.com"));
  for (const char* text : {"", ".", "a..b", "a.test..", "0x7f.0.0.1", "0177.0.0.1", "127.1",
                           "2130706433", "0x7f000001", "a b", "a/b", "a@b", "a%2eb", "a,DNS:b",
                           "[fe80::1%eth0]", "[a:b]", "b\xc3\xbc.test"}) {
    CAPTURE(text);
    CHECK_FALSE(Host::parse(text));
  }
}

TEST_CASE("a wildcard covers what is below a name, and nothing beside it") {
  const HostPattern pattern = must(HostPattern::parse("*.example.com"));
  const auto covers = [&](const char* name) { return pattern.covers(must(Host::parse(name))); };
  CHECK(covers("a.example.com"));
  CHECK(covers("a.b.example.com"));
  CHECK_FALSE(covers("example.com"));
  CHECK_FALSE(covers("badexample.com"));
  CHECK_FALSE(covers("a.example.com.evil.test"));
}

TEST_CASE("amounts need units") {
  CHECK(must(parse_duration("1h 30m")) == std::chrono::minutes(90));
  CHECK(must(parse_size("1.5GiB")) == 1536 * mib);
  for (const char* text : {"", "5", "0s", "-1s", "1x", "infs", "99999999999d"}) {
    CAPTURE(text);
    CHECK_FALSE(parse_duration(text));
  }
}

TEST_CASE("text is made inert") {
  CHECK(printable("a\x1b[2J\n\xc3\xa9\xc2\x9b\xff") == "a\\x1b[2J\\x0a\xc3\xa9\\xc2\\x9b\\xff");
  CHECK(shell_word("it's $x") == "'it'\\''s $x'");
  CHECK(percent_decode("%41%4%") == "A%4%");
  CHECK(from_base64("YTpiYw") == "a:bc");
  CHECK_FALSE(from_base64("YT piYw"));
}

TEST_CASE("a prefix filter misses no prefix, wherever it stands in a text") {
  std::mt19937 dice(GENERATE(1U, 2U, 3U));
  const auto draw = [&](size_t count) {
    constexpr std::string_view alphabet("ab%\\s-\0\xe1", 8);
    std::string text;
    while (text.size() < count) text += alphabet[dice() % alphabet.size()];
    return text;
  };
  PrefixFilter filter;
  std::set<std::string> prefixes;
  for (unsigned group = 0; group < 12; ++group)
    filter.add(prefixes.insert(draw(PrefixFilter::width)).first->c_str(), group);
  size_t found = 0;
  size_t passed_over = 0;
  for (size_t size = 0; size < 300; ++size) {
    const std::string text = draw(size);
    for (size_t at = 0, next = filter.find(text, 0); at < size; ++at) {
      const bool is_prefix = prefixes.contains(text.substr(at, PrefixFilter::width));
      REQUIRE((at == next || !is_prefix));
      found += is_prefix;
      passed_over += at != next;
      if (at == next) next = filter.find(text, at + 1);
    }
  }
  CHECK(found > 50);
  CHECK(passed_over > 10 * found);
}

TEST_CASE("a block holds what was asked for, whichever thread returned it") {
  std::vector<std::pair<void*, size_t>> blocks;
  for (int round = 0; round < 2; ++round) {
    for (size_t size = 1; size < 5000; ++size) blocks.emplace_back(take_block(size), size);
    for (size_t size = 16'300; size < 17'500; size += 5)
      blocks.emplace_back(take_block(size), size);
    for (const auto& [block, size] : blocks) REQUIRE(::malloc_usable_size(block) >= size);
    const auto return_half = [&](size_t first) {
      for (size_t i = first; i < blocks.size(); i += 2) {
        const auto [block, size] = blocks[i];
        size % 3 ? return_block(block) : return_block(block, size);
      }
    };
    std::thread(return_half, 0).join();
    return_half(1);
    blocks.clear();
  }
}

TEST_CASE("a buffer keeps its bytes in order as it grows, is cut and is copied") {
  Buffer buffer;
  std::string expected;
  for (size_t step = 0; step < 300; ++step) {
    const std::string text(step * 7 % 500, static_cast<char>('a' + step % 26));
    buffer.append(text, "|", Decimal(step));
    expected += text + "|" + std::to_string(step);
    const size_t taken = step % 50 == 0 ? expected.size() : expected.size() / 9;
    buffer.consume(taken);
    expected.erase(0, taken);
    if (step % 7 == 0) {
      expected.resize(expected.size() / 2);
      buffer.truncate(expected.size());
    }
    if (step % 11 == 0) buffer = Buffer(buffer);
    buffer.shrink();
    REQUIRE(buffer.view() == expected);
  }
  CHECK(std::string_view(Decimal(UINT64_MAX)) == "18446744073709551615");
}

TEST_CASE("a message that is too large is refused, and the channel stays usable") {
  auto [one, other] = socket_pair();
  Channel sender(std::move(one));
  Channel receiver(std::move(other));
  CHECK_THROWS_WITH(sender.send("large", boost::json::string(64 * mib, 'a')),
                    Catch::Contains("at most 64MiB"));
  const std::jthread sending([&] { sender.send("smaller", boost::json::string(mib, 'a')); });
  CHECK(receiver.receive().value().body.as_string().size() == mib);
}
