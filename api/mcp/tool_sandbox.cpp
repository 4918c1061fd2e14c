#include "api/mcp/tool_sandbox.h"

#include "api/transfer.h"
#include "base/encoding.h"

namespace keymoat::inline api::mcp {
namespace {

bool holds_token(const Strings& texts, const std::string& token) {
  return !token.empty() &&
         std::ranges::any_of(texts, [&](const std::string& text) { return contains(text, token); });
}

}  // namespace

ToolSandbox::ToolSandbox(SessionRef session, std::string shell, std::string token)
    : session_(std::move(session)), shell_(std::move(shell)), token_(std::move(token)) {
  if (holds_token(session_->plan().command.environment, token_))
    throw Failure("a variable would carry the server's token into the sandbox; leave it out");
}

Async<> ToolSandbox::refuse_secrets(Strings texts) const {
  if (holds_token(texts, token_))
    throw Failure("this would carry the server's token into the sandbox, so nothing was done");
  try {
    // The command is made only for its check, and is never run.
    co_await session_->command_for(std::move(texts), Strings(), "");
  } catch (const Conflict&) {
    throw;
  } catch (const Failure&) {
    throw Failure(
        "this would carry a real key into the sandbox, so nothing was done; use the sandbox's "
        "variable for that key, which holds a fake that works in its place");
  }
}

Async<std::unique_ptr<Execution>> ToolSandbox::start(Strings arguments, std::string folder,
                                                     Duration timeout) {
  Command command = co_await session_->command_for(std::move(arguments), Strings(), folder);
  const Execution::Terms terms{.timeout = timeout};
  auto execution = co_await Execution::start(session_, std::move(command), terms);
  execution->end_input();
  co_return std::move(execution);
}

Async<std::string> ToolSandbox::read(std::string path, size_t limit) {
  Transfer reading = co_await Transfer::start(session_, Command::Kind::read_file, Strings(1, path),
                                              max_transfer_time);
  co_return co_await reading.finish(limit);
}

Async<std::vector<FileEntry>> ToolSandbox::list(std::string path) {
  const Strings arguments = {path, "1"};
  Transfer listing =
      co_await Transfer::start(session_, Command::Kind::list, arguments, max_transfer_time);
  co_return co_await listing.entries(16 * mib);
}

Async<bool> ToolSandbox::write(std::string path, std::string content,
                               std::optional<std::string> expected) {
  co_await refuse_secrets(Strings(1, content));  // an edit can put a key together from parts
  const std::string seal = to_hex(random_bytes(16));
  Strings arguments = {path, seal};
  if (expected) arguments.push_back(std::to_string(expected->size()));
  Transfer writing =
      co_await Transfer::start(session_, Command::Kind::write_file, arguments, max_transfer_time);
  content += expected.value_or("") + seal;
  co_await writing.write(content);
  const std::string objection = co_await writing.finish();
  co_return objection.empty();
}

}  // namespace keymoat::inline api::mcp
