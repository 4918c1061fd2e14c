#include "sandbox/inside/file_transfer.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "base/fd.h"
#include "base/folders.h"
#include "base/stamp.h"
#include "sandbox/inside/folder_transfer.h"
#include "sandbox/inside/scan.h"
#include "sandbox/os/tree.h"

namespace keymoat::inline sandbox {
namespace {

void copy(int from, int to, const std::string& path) {
  std::array<char, 64 * kib> block;
  while (const size_t count =
             check_file(::read(from, block.data(), block.size()), "read " + path)) {
    if (!write_all(to, {block.data(), count})) check_file(-1, "write " + path);
  }
}

// All of the input but its `end_mark`, in a file in memory.
Fd receive_upload(const std::string& path, const std::string& end_mark) {
  Fd spool(check_file(::memfd_create("upload", 0), "make room for " + path));
  copy(STDIN_FILENO, spool.get(), path);
  const off_t size = ::lseek(spool.get(), 0, SEEK_END) - std::ssize(end_mark);
  if (read_up_to(spool, end_mark.size(), size) != end_mark)
    throw Failure("the upload was cut short");
  check_file(::ftruncate(spool.get(), size), "write " + path);
  ::lseek(spool.get(), 0, SEEK_SET);
  return spool;
}

// This comes before a write, so that a full disk leaves the old text.
void claim_space(const Fd& file, off_t size, const std::string& path) {
  if (size > 0 && ::fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno != EOPNOTSUPP)
    check_file(-1, "write " + path);
}

void write_uploaded(const std::string& path, const Fd& spool) {
  const off_t size = status_of(spool.get()).st_size;
  make_missing_folders(parent_path(path));
  const bool is_new = !path_exists(path);
  const Fd file = open_regular(path, O_WRONLY | O_CREAT);
  try {
    claim_space(file, size, path);
  } catch (const FileFault&) {
    if (is_new) ::unlink(path.c_str());
    throw;
  }
  copy(spool.get(), file.get(), path);
  check_file(::ftruncate(file.get(), size), "write " + path);
}

// Makes the file `more` longer. Gives what another program has just appended after `old_size`.
std::string lengthen(const Fd& file, size_t old_size, std::string_view more,
                     const std::string& path) {
  check_file(::fcntl(file.get(), F_SETFL, O_APPEND), "write " + path);
  if (!write_all(file.get(), more)) check_file(-1, "write " + path);
  check_file(::fcntl(file.get(), F_SETFL, 0), "write " + path);
  const size_t start = ::lseek(file.get(), 0, SEEK_CUR) - more.size();
  return start > old_size ? read_up_to(file, start - old_size, static_cast<off_t>(old_size)) : "";
}

// `spool` has the new text, and then the `old_size` bytes that the file should hold. False if it
// holds others. The file gets its new size first, so what others append from then on stays.
bool replace_if_unchanged(const std::string& path, const Fd& spool, size_t old_size) {
  std::string text = must(read_all(spool.get(), SIZE_MAX));
  const std::string expected = text.substr(text.size() - old_size);
  text.resize(text.size() - old_size);
  const Fd file = open_regular(path, O_RDWR);
  const auto is_as_expected = [&] { return read_up_to(file, old_size + 1) == expected; };
  if (!is_as_expected()) return false;
  claim_space(file, std::ssize(text), path);  // which takes time, and changes the file's stamp
  const std::string stamp = stamp_of(status_of(file.get()));
  if (!is_as_expected() || stamp_of(path) != stamp) return false;
  if (text.size() < old_size && ::ftruncate(file.get(), std::ssize(text)) != 0)
    check_file(-1, "write " + path);
  if (text.size() > old_size)
    text += lengthen(file, old_size, std::string_view(text).substr(old_size), path);
  ::lseek(file.get(), 0, SEEK_SET);
  if (!write_all(file.get(), text)) check_file(-1, "write " + path);
  return true;
}

void remove_path(const std::string& path, bool with_contents) {
  if (with_contents && std::filesystem::remove_all(path) > 0) return;
  check_file(std::remove(path.c_str()), "remove " + path);
}

// Across mounts it is copied, and so is a folder that a fork has from its snapshot.
void move_path(const std::string& from, const std::string& to) {
  namespace fs = std::filesystem;
  if (describe_entry(from, "").is(FileEntry::Type::removed))
    throw FileFault(ENOENT, "there is no file " + quote(from));
  make_missing_folders(parent_path(to));
  if (::rename(from.c_str(), to.c_str()) == 0) return;
  if (errno != EXDEV) check_file(-1, "move " + from + " to " + to);
  const std::string draft = parent_path(to) + "/.keymoat-move-" + std::to_string(::getpid());
  const std::shared_ptr<void> clear_up(nullptr, [&](void* /*none*/) {
    std::error_code ignored;
    fs::remove_all(draft, ignored);
  });
  fs::copy(from, draft, fs::copy_options::recursive | fs::copy_options::copy_symlinks);
  check_file(::rename(draft.c_str(), to.c_str()), "move " + from + " to " + to);
  fs::remove_all(from);
}

void carry_out_transfer(const Command& command) {
  using enum Command::Kind;
  const Strings& arguments = command.arguments;
  const std::string& path = arguments.at(0);
  ByteReader input(STDIN_FILENO);
  ByteWriter output(STDOUT_FILENO);
  switch (command.kind) {
    case read_file: copy(open_regular(path, O_RDONLY).get(), STDOUT_FILENO, path); break;
    case write_file: {
      const Fd spool = receive_upload(path, arguments.at(1));
      if (arguments.size() == 2) return write_uploaded(path, spool);
      if (!replace_if_unchanged(path, spool, parse_number(arguments[2]).value()))
        output.put("changed");
      break;
    }
    case list: list_entries_at(path, parse_number(arguments.at(1)).value(), output); break;
    case remove: remove_path(path, arguments.size() > 1); break;
    case rename: move_path(path, arguments.at(1)); break;
    case read_folder: pack_folder(path, output); break;
    case write_folder: unpack_folder(path, input); break;
    case scan: serve_scan(arguments, input, output); break;
    case program:
    case evaluate: break;
  }
  output.flush();
}

int report_fault(int code, const char* message) {
  (void)write_all(STDERR_FILENO, printable(message));
  return code;
}

}  // namespace

int transfer_file(const Command& command) try {
  carry_out_transfer(command);
  return 0;
} catch (const FileFault& fault) {
  return report_fault(fault.code, fault.what());
} catch (const std::system_error& fault) {
  return report_fault(fault.code().value(), fault.what());
}

}  // namespace keymoat::inline sandbox
