// Under libFuzzer, runs the target that $KEYMOAT_FUZZ_TARGET names. Otherwise runs each target on
// the files in its part of the folder that is given.
#include <sys/socket.h>

#include <cstdio>
#include <filesystem>

#include "base/folders.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"

namespace keymoat::fuzz {
namespace {

struct Target {
  const char* name;
  void (*run)(std::string_view input);
};

constexpr Target targets[] = {{"http1", http1},
                              {"http2", http2},
                              {"sigv4", sigv4},
                              {"scrubber", scrubber},
                              {"websocket", websocket},
                              {"dns", dns},
                              {"names", names},
                              {"policy", policy},
                              {"guest", guest},
                              {"gates", gates},
                              {"graphql", graphql},
                              {"postgres-wire", postgres_wire},
                              {"sql", sql},
                              {"log", log},
                              {"tar", tar},
                              {"manifest", manifest},
                              {"env-file", env_file},
                              {"policy-edit", policy_edit},
                              {"redaction", redaction},
                              {"terminal", terminal},
                              {"git-config", git_config},
                              {"git-index", git_index},
                              {"git-push", git_push},
                              {"git-pattern", git_pattern},
                              {"git-reftable", git_reftable},
                              {"ssh-command", ssh_command},
                              {"ssh-agent", ssh_agent},
                              {"ssh-key-file", ssh_key_file},
                              {"known-hosts", known_hosts},
                              {"roots", roots},
                              {"api", api},
                              {"identity-token", identity_token},
                              {"stored-state", stored_state},
                              {"model-reply", model_reply},
                              {"model-request", model_request}};

}  // namespace

void require(bool holds, const char* property) {
  if (holds) return;
  (void)std::fprintf(stderr, "this does not hold: %s\n", property);
  std::abort();
}

uint64_t hash_of(std::string_view text) { return std::hash<std::string_view>()(text); }

Pieces cut(std::string_view text, size_t many) {
  uint64_t dice = hash_of(text);
  const size_t longest = (size_t{1} << dice % 7) + text.size() / many;
  Pieces pieces;
  for (; !text.empty(); text.remove_prefix(pieces.back().size())) {
    dice = dice * 6364136223846793005 + 1442695040888963407;
    pieces.push_back(text.substr(0, 1 + (dice >> 33) % longest));
  }
  return pieces;
}

std::string inflated(std::string_view input) {
  constexpr size_t max_marks = 160;
  std::string text;
  for (size_t marks = 0, at = 0; marks < max_marks && (at = input.find("<4k>")) < input.size();
       ++marks) {
    text.append(input.substr(0, at)).append(4096, 'a');
    input.remove_prefix(at + 4);
  }
  return text.append(input);
}

std::array<std::string_view, 2> first_line_and_rest(std::string_view text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  return {line, text.substr(std::min(line.size() + 1, text.size()))};
}

bool is_printable(std::string_view text) {
  return std::ranges::none_of(text, is_control) && printable(text) == text;
}

std::array<Fd, 2> socket_pair() {
  std::array<int, 2> ends{};
  check(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), "make a socket pair");
  return {Fd(ends[0]), Fd(ends[1])};
}

}  // namespace keymoat::fuzz

using namespace keymoat;

#ifdef KEYMOAT_LIBFUZZER

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
  static const auto run = [] {
    for (const fuzz::Target& target : fuzz::targets) {
      if (variable("KEYMOAT_FUZZ_TARGET") == target.name) return target.run;
    }
    throw Failure("KEYMOAT_FUZZ_TARGET must name a target");
  }();
  run({reinterpret_cast<const char*>(bytes), size});
  return 0;
}

#else

int main(int count, char** arguments) {
  fuzz::require(count == 2, "the one argument is the folder of seeds");
  for (const fuzz::Target& target : fuzz::targets) {
    const std::string folder = std::string(arguments[1]) + "/" + target.name;
    for (const auto& seed : std::filesystem::directory_iterator(folder)) {
      (void)std::fprintf(stderr, "%s\n", seed.path().c_str());
      target.run(must(read_file(seed.path())));
    }
  }
}

#endif
