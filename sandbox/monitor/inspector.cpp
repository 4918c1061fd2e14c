#include "sandbox/monitor/inspector.h"

#include <fcntl.h>
#include <linux/nsfs.h>
#include <linux/openat2.h>
#include <sys/ioctl.h>
#include <sys/uio.h>
#include <unistd.h>

#include <boost/describe/class.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>

#include "base/units.h"
#include "sandbox/mount_calls.h"
#include "sandbox/tree.h"

namespace keymoat {

BOOST_DESCRIBE_STRUCT(ExecCall, (), (program, arguments, is_absent))
BOOST_DESCRIBE_STRUCT(ProcessTotals, (), (memory, cpu_ms, processes))

namespace {

constexpr size_t page = 4 * kib;
constexpr size_t most_arguments = 256;
constexpr size_t most_argument_bytes = 8 * kib;

// Another process's memory, read a page at a time.
class Memory {
 public:
  explicit Memory(pid_t pid) : pid_(pid) {}

  // Cut off at `longest`, or where the memory cannot be read.
  std::string text_at(uint64_t address, size_t longest) {
    std::string text;
    for (int byte = 0; text.size() < longest && (byte = at(address + text.size())) > 0;)
      text += static_cast<char>(byte);
    return text;
  }

  Strings texts_at(uint64_t array) {
    std::array<uint64_t, most_arguments> pointers{};
    for (size_t i = 0; i < pointers.size() && (i == 0 || pointers[i - 1]); ++i) {
      auto* bytes = reinterpret_cast<uint8_t*>(&pointers[i]);
      for (size_t k = 0; k < sizeof(void*); ++k)
        bytes[k] = std::max(at(array + i * sizeof(void*) + k), 0);
    }
    Strings texts;
    size_t room = most_argument_bytes;
    for (const uint64_t pointer : pointers) {
      if (!pointer) return texts;
      if (!room) break;
      room -= texts.emplace_back(text_at(pointer, room)).size();
    }
    texts.emplace_back("...");
    return texts;
  }

 private:
  int at(uint64_t address) {
    const uint64_t start = address / page * page;
    if (loaded_ != start) {
      const iovec here{bytes_.data(), page};
      const iovec there{reinterpret_cast<void*>(start), page};  // NOLINT(performance-no-int-to-ptr)
      loaded_.reset();
      if (::process_vm_readv(pid_, &here, 1, &there, 1, 0) != page) return -1;
      loaded_ = start;
    }
    return bytes_[address - start];
  }

  pid_t pid_;
  std::optional<uint64_t> loaded_;
  std::array<uint8_t, page> bytes_;
};

// A search of PATH tries many programs that are not there. With a link on the way, the answer
// could differ for the caller, so that counts as present.
bool is_surely_absent(pid_t pid, const std::string& path) {
  if (!path.starts_with('/')) return false;
  const Fd root(::open(("/proc/" + std::to_string(pid) + "/root").c_str(), O_PATH | O_CLOEXEC));
  return root &&
         !open_resolving(root.get(), path, O_PATH, 0, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS) &&
         errno == ENOENT;
}

ExecCall exec_in(pid_t pid, uint64_t program, uint64_t arguments) {
  Memory memory(pid);
  ExecCall call{memory.text_at(program, page)};
  call.is_absent = is_surely_absent(pid, call.program);
  if (!call.is_absent) call.arguments = memory.texts_at(arguments);
  return call;
}

ProcessTotals add_up(const Fd& proc) {
  ProcessTotals use;
  // Counted from the field after the program's name; see proc_pid_stat(5).
  constexpr size_t user_time = 11;
  constexpr size_t children_system_time = 14;
  constexpr size_t resident_pages = 21;
  walk_tree(proc, [&](const TreeEntry& entry) {
    if (!parse_number(entry.path)) return false;
    const auto text = read_all(open_beneath(proc, entry.path + "/stat", O_RDONLY).get(), 4 * kib);
    if (!text || !contains(*text, ") ")) return false;
    const auto fields = split(std::string_view(*text).substr(text->rfind(") ") + 2), ' ');
    const auto field = [&](size_t i) {
      return i < fields.size() ? parse_number(fields[i]).value_or(0) : 0;
    };
    for (size_t i = user_time; i <= children_system_time; ++i)
      use.cpu_ms += field(i) * 1000 / ::sysconf(_SC_CLK_TCK);
    if (entry.path == "1") return false;
    use.memory += field(resident_pages) * ::getpagesize();
    ++use.processes;
    return false;
  });
  return use;
}

Fd user_namespace_of(pid_t pid) {
  return Fd(::open(("/proc/" + std::to_string(pid) + "/ns/user").c_str(), O_RDONLY | O_CLOEXEC));
}

}  // namespace

Inspector::Inspector(Fd launcher, Fd proc) : launcher_(std::move(launcher)) {
  std::vector<Fd> fds;
  fds.push_back(std::move(proc));
  launcher_.send("proc", nullptr, fds);
}

std::optional<Envelope> Inspector::ask(std::string_view question, const boost::json::value& body) {
  const std::lock_guard lock(mutex_);
  return launcher_.send(question, body) ? launcher_.receive() : std::nullopt;
}

std::optional<ExecCall> Inspector::read_exec(pid_t pid, uint64_t program, uint64_t arguments) {
  const std::optional<Envelope> answer = ask("exec", boost::json::array{pid, program, arguments});
  return answer ? std::optional(boost::json::value_to<ExecCall>(answer->body)) : std::nullopt;
}

ProcessTotals Inspector::totals() {
  const std::optional<Envelope> answer = ask("totals", nullptr);
  return answer ? boost::json::value_to<ProcessTotals>(answer->body) : ProcessTotals();
}

Inspection::Inspection(Fd host, pid_t init)
    : host_(std::move(host)), user_namespace_(user_namespace_of(init)) {
  check(user_namespace_.get(), "name the sandbox's user namespace");
}

bool Inspection::is_inside(pid_t pid) const {
  for (Fd space = user_namespace_of(pid); space; space = Fd(::ioctl(space.get(), NS_GET_PARENT))) {
    if (is_same_file(space.get(), user_namespace_.get())) return true;
  }
  return false;
}

bool Inspection::answer_next() {
  std::optional<Envelope> question = host_.receive();
  if (!question) return false;
  if (question->type == "proc") {
    proc_ = std::move(question->fds.at(0));
    return true;
  }
  if (question->type == "totals") return host_.send("", boost::json::value_from(add_up(proc_)));
  const auto number = [&](size_t index) { return question->body.at(index).to_number<uint64_t>(); };
  const auto pid = static_cast<pid_t>(number(0));
  return host_.send("", boost::json::value_from(is_inside(pid) ? exec_in(pid, number(1), number(2))
                                                               : ExecCall()));
}

}  // namespace keymoat
