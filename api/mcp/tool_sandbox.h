// What a tool can do in the sandbox. Each operation is a call of its session, so it works under
// every kind of isolation, sees only what the sandbox sees, and is on record. A failure throws.
#pragma once

#include "engine/execution.h"
#include "engine/interpreter.h"
#include "sandbox/os/file_entry.h"

namespace keymoat::inline api::mcp {

class ToolSandbox {
 public:
  static constexpr Duration max_transfer_time = std::chrono::seconds(60);

  // `token` is the server's own, or empty. Throws if the sandbox's variables hold it.
  ToolSandbox(SessionRef session, std::string shell, std::string token);

  const std::string& shell() const { return shell_; }
  const std::string& folder() const { return session_->plan().command.folder; }
  // If so, it runs snippets and no programs.
  bool is_isolate() const { return can_evaluate(*session_); }

  // Throws if one of `texts` holds a real key, or the token.
  Async<> refuse_secrets(Strings texts) const;
  // With nothing on its standard input.
  Async<std::unique_ptr<Execution>> start(Strings arguments, std::string folder, Duration timeout);
  Async<Evaluation> evaluate(Snippet snippet) {
    return evaluate_snippet(session_, std::move(snippet));
  }
  Async<std::vector<FileEntry>> list(std::string path);
  // Stops once it has more than `limit` bytes.
  Async<std::string> read(std::string path, size_t limit);
  // The file is written in place, so the caller must not be cancelled. False, with nothing written,
  // if the file does not hold what is `expected`.
  Async<bool> write(std::string path, std::string content, std::optional<std::string> expected);

 private:
  const SessionRef session_;
  const std::string shell_;
  const std::string token_;
};

}  // namespace keymoat::inline api::mcp
