// Becomes a sandbox's launcher, or else runs the command that cli/syntax.h finds.
#include <fcntl.h>
#include <sys/prctl.h>

#include <csignal>

#include <openssl/crypto.h>
#include "base/diagnostics.h"
#include "base/openssl.h"
#include "cli/syntax.h"
#include "engine/run_records.h"
#include "net/runtime/task_group.h"
#include "sandbox/launcher/launcher.h"

namespace keymoat::inline cli {
namespace {

void declare_commands(const Syntax& top) {
  declare_run_commands(top);
  declare_live_commands(top);
  declare_policy_commands(top);
  declare_audit_commands(top);
  declare_serve_command(top);
  declare_grant_commands(top);
  declare_sandbox_commands(top);
  declare_ask_commands(top);
  declare_manual_command(top);
}

int run_command_line(int count, char** words) try {
  const bool is_run =
      count > 1 && std::string_view(words[1]) == "run";  // whose start must be quick
  return Syntax::parse_and_run(is_run ? declare_run_commands : declare_commands, count, words);
} catch (const std::exception& failure) {
  say(failure.what());
  return runs_a_program(count, words) ? run_failed : call_failed;
}

void prepare_process() {
  // With a standard stream closed, the next file that we opened would take its place.
  for (int fd = 0; fd < 3; ++fd) {
    if (::fcntl(fd, F_GETFD) < 0) ::open("/dev/null", O_RDWR);
  }
  // This process will hold real keys: no core dump, and no tracing by the user's other programs.
  ::prctl(PR_SET_DUMPABLE, 0);
  signals_ignored_at_start();
  (void)std::signal(SIGCHLD, SIG_DFL);  // or our children's statuses would be lost
  (void)std::signal(SIGPIPE, SIG_IGN);
  (void)std::signal(SIGXFSZ, SIG_IGN);
  TaskGroup::report_failure = warn;
  speed_up_openssl_allocations();
  // Freeing its tables at the exit would only take time.
  ::OPENSSL_init_crypto(OPENSSL_INIT_NO_ATEXIT, nullptr);
}

}  // namespace
}  // namespace keymoat::inline cli

int main(int count, char** words) try {
  if (count == 1 && std::string_view(words[0]) == keymoat::launcher_name) keymoat::run_launcher();
  keymoat::prepare_process();
  return keymoat::run_command_line(count, words);
} catch (...) {
  return keymoat::run_failed;
}
