#include "cli/commands.h"

#include <malloc.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/folders.h"
#include "base/process.h"

namespace keymoat::inline cli {

GrantTerms TermsFlags::parse() const {
  if (subject.size() > 1) throw Failure("give --subject once");
  if (!subject.empty()) must(check_parameter("subject", subject[0]));
  return {subject.empty() ? "" : subject[0], parse_pairs(labels, "--label"),
          parse_pairs(parameters, "--param")};
}

std::optional<Endpoint> listening_address(const std::string& text, const std::string& flag,
                                          bool only_loopback) {
  if (text.empty()) return std::nullopt;
  const size_t colon = text.rfind(':');
  const std::string name = text.substr(0, colon);
  const Result<Host> host = Host::parse(name == "localhost" ? "127.0.0.1" : name);
  const auto port =
      colon == std::string::npos ? std::nullopt : parse_number(text.substr(colon + 1));
  if (!host || !host->address() || (only_loopback && !host->is_loopback()) || !port ||
      *port > UINT16_MAX)
    throw Failure(flag + (only_loopback ? " takes a loopback" : " takes an") +
                  " address and a port, as in 127.0.0.1:8080, not " + quote(text));
  return Endpoint{*host, static_cast<uint16_t>(*port)};
}

Additions PolicyOptions::additions_with_terms() const {
  Additions all = additions;
  all.terms = terms.parse();
  return all;
}

std::shared_ptr<const Policy> load_or_fail(const PolicyOptions& options) {
  const LoadedPolicy loaded = load_policy(find_policy_file(options.file), options.additions);
  fail_on_errors(loaded.problems);
  return loaded.policy;
}

void fail_on_errors(const Problems& problems) {
  for (const std::string& line : problems.lines(Problem::Severity::error))
    (void)write_all(STDERR_FILENO, line + "\n");
  if (problems.reach(Problem::Severity::error))
    throw Failure("nothing was done, because of the errors above");
}

FetchSettings fetching_outside_a_run(const Policy& policy) {
  const bool holds_home = is_within(real_path(home_folder()).value_or("/"), current_folder());
  return {policy.upstream, holds_home ? Strings() : Strings{current_folder()}};
}

void prepare_to_serve() {
  // Buffers are freed whenever they are empty; returning them to the kernel each time is slow.
  ::mallopt(M_TRIM_THRESHOLD, 8 * mib);
  ::mallopt(M_MMAP_THRESHOLD, mib);
  set_open_file_limit();
}

void print(std::string_view line) {
  if (!write_all(STDOUT_FILENO, printable(line) + "\n")) check(-1, "write to standard output");
}

void print_table(const std::vector<Strings>& rows) {
  std::vector<size_t> widths(rows.at(0).size());
  for (const Strings& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths[i], row[i].size() + 2);
  }
  for (const Strings& row : rows) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i)
      line += row[i] + std::string(widths[i] - row[i].size(), ' ');
    print(line.erase(line.find_last_not_of(' ') + 1));
  }
}

}  // namespace keymoat::inline cli
