// The fuzz targets, and what they share. Each takes any bytes, and aborts if a property fails.
// None resolves a name or dials: their only sockets are pairs.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/fd.h"

namespace keymoat::fuzz {

void http1(std::string_view input);
void http2(std::string_view input);
void sigv4(std::string_view input);
void scrubber(std::string_view input);
void websocket(std::string_view input);
void dns(std::string_view input);
void names(std::string_view input);
void policy(std::string_view input);
void guest(std::string_view input);
void gates(std::string_view input);
void graphql(std::string_view input);
void log(std::string_view input);
void api(std::string_view input);
void identity_token(std::string_view input);
void stored_state(std::string_view input);
void model_reply(std::string_view input);
void model_request(std::string_view input);
void policy_edit(std::string_view input);
void redaction(std::string_view input);
void terminal(std::string_view input);
void tar(std::string_view input);
void manifest(std::string_view input);
void env_file(std::string_view input);
void postgres_wire(std::string_view input);
void sql(std::string_view input);
void git_config(std::string_view input);
void git_index(std::string_view input);
void git_push(std::string_view input);
void git_pattern(std::string_view input);
void git_reftable(std::string_view input);
void ssh_command(std::string_view input);
void ssh_agent(std::string_view input);
void ssh_key_file(std::string_view input);
void known_hosts(std::string_view input);
void roots(std::string_view input);

void require(bool holds, const char* property);

using Pieces = std::vector<std::string_view>;

// Pieces of uneven sizes, which depend only on the text. One under `many` bytes may come bytewise.
Pieces cut(std::string_view text, size_t many = 256);
uint64_t hash_of(std::string_view text);

// With 4 KiB of letters for each "<4k>", so that a short input can reach a limit.
std::string inflated(std::string_view input);

// What comes before the first line break, and what comes after it.
std::array<std::string_view, 2> first_line_and_rest(std::string_view text);

bool is_printable(std::string_view text);

// Connected to each other, and non-blocking.
std::array<Fd, 2> socket_pair();

}  // namespace keymoat::fuzz
