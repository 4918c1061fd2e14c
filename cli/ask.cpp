// `keymoat ask`
#include <poll.h>
#include <termios.h>
#include <unistd.h>

#include <set>

#include "base/diagnostics.h"
#include "base/encoding.h"
#include "base/folders.h"
#include "cli/running.h"

namespace keymoat::inline cli {
namespace {

namespace json = boost::json;

struct Waiting {
  std::string socket;
  json::value ask;
};

std::vector<Waiting> find_waiting(const ControlFlags& flags) {
  static std::set<std::string> silent;  // each is named once
  std::vector<Waiting> found;
  const auto add_from = [&](const std::string& socket) {
    const json::object answer = ask_server(socket, "GET", "/v1/asks", {}, run_patience);
    for (const json::value& ask : answer.at("asks").as_array()) found.push_back({socket, ask});
  };
  if (!flags.control.empty() || variable("KEYMOAT_CONTROL")) add_from(flags.control);
  for (const std::string& socket : run_sockets()) {
    try {
      add_from(socket);
    } catch (const Failure& failure) {
      debug(failure.what());
      if (path_exists(socket) && silent.insert(socket).second)
        warn("the run " + std::string(file_name(socket)) +
             " does not answer, so its requests are left out; it may be suspended");
    }
  }
  return found;
}

void give(const Waiting& waiting, const char* answer) {
  ask_server(waiting.socket, "POST", "/v1/asks/" + percent_encode(text_at(waiting.ask, "id")),
             {{"answer", answer}}, run_patience);
}

int answer_by_id(const ControlFlags& flags, const char* answer) {
  for (const Waiting& waiting : find_waiting(flags)) {
    if (text_at(waiting.ask, "id") != flags.id) continue;
    give(waiting, answer);
    return 0;
  }
  throw Failure("no request " + quote(flags.id) + " is waiting; see `keymoat ask list`");
}

// Every row of the agent's text starts with a bar, so that none can pass for ours, even by
// wrapping.
void print_quoted(std::string_view text) {
  constexpr size_t width = 76;
  for (const std::string_view line : split(text, '\n')) {
    const std::string shown = printable(line);
    size_t at = 0;
    do {
      size_t end = std::min(at + width, shown.size());
      while (end < shown.size() && (shown[end] & 0xc0) == 0x80) --end;
      print("  | " + shown.substr(at, end - at));
      at = end;
    } while (at < shown.size());
  }
}

void show(const json::value& ask) {
  const json::value& request = ask.at("request");
  print("");
  print_quoted(text_at(request, "method") + " " + text_at(request, "url"));
  for (const json::value& header : request.at("headers").as_array())
    print_quoted(std::string(header.at(0).as_string()) + ": " +
                 std::string(header.at(1).as_string()));
  if (request.at("body").is_null()) {
    print("  The body is not shown (" + text_at(request, "body_omitted") +
          "), and would pass unseen.");
  } else if (!text_at(request, "body").empty()) {
    print_quoted("\n" + text_at(request, "body"));
  }
  print(text_at(ask, "id") + ": run " + text_at(ask, "run") + " of task " + text_at(ask, "task") +
        " asks to " + text_at(request, "method") + " on " + text_at(request, "host") +
        ", with the keys " + text_at(request, "credentials") + ", until " +
        text_at(ask, "expires"));
}

// Nothing at the end of the input.
std::optional<std::string> read_line(const std::string& prompt) {
  ::tcflush(STDIN_FILENO, TCIFLUSH);  // what was typed before this question is no answer to it
  (void)write_all(STDOUT_FILENO, prompt);
  std::string line;
  for (char c = 0; c != '\n'; line += c) {
    if (::read(STDIN_FILENO, &c, 1) != 1) return std::nullopt;
  }
  return lower(trim(line));
}

int ask_command(const ControlFlags& flags) {
  if (!::isatty(STDIN_FILENO))
    throw Failure("this needs a terminal; scripts can use `keymoat ask list`, `allow` and `deny`");
  print("Waiting for requests that need approval. Ctrl-C leaves.");
  for (;; ::poll(nullptr, 0, 200)) {
    const std::vector<Waiting> waiting = find_waiting(flags);
    if (waiting.empty()) continue;
    show(waiting[0].ask);
    const char* answer = nullptr;
    while (!answer) {
      const auto word =
          read_line("Allow [o]nce, allow this method on this host for the [r]un, or [d]eny? ");
      if (!word) return 0;
      for (const char* choice : {"once", "run", "deny"}) {
        if (word == choice || word == std::string(choice, 1)) answer = choice;
      }
    }
    try {
      give(waiting[0], answer);
    } catch (const Failure& failure) {
      print(failure.what());
    }
  }
}

int ask_list_command(const ControlFlags& flags) {
  json::array asks;
  for (Waiting& waiting : find_waiting(flags)) {
    json::object& ask = asks.emplace_back(std::move(waiting.ask)).as_object();
    if (flags.format == "json") continue;
    const json::value request = ask.at("request");
    ask["method"] = request.at("method");
    const std::string url = text_at(request, "url");
    ask["url"] = url.size() > 200 ? url.substr(0, 200) + "..." : url;
    ask["body"] = request.at("body").is_null()
                      ? "unseen"
                      : std::to_string(text_at(request, "body").size()) + "B";
  }
  print_list(asks, {"id", "run", "task", "expires", "body", "method", "url"},
             flags.format == "json");
  return 0;
}

int ask_allow_command(const ControlFlags& flags) {
  return answer_by_id(flags, flags.for_run ? "run" : "once");
}

int ask_deny_command(const ControlFlags& flags) { return answer_by_id(flags, "deny"); }

}  // namespace

void declare_ask_commands(const Syntax& top) {
  const ClientSyntax client(top);
  const Syntax ask =
      client.call(top, "ask", "Answer the requests that wait for a person", ask_command);
  client.listing(ask, "List them", ask_list_command);
  client.call_on(ask, "allow", "Allow one", ask_allow_command)
      .flag("--for-run", client.flags.for_run,
            "And its method on its host, for the rest of the run");
  client.call_on(ask, "deny", "Deny one", ask_deny_command);
}

}  // namespace keymoat::inline cli
