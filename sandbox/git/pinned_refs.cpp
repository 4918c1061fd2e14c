#include "sandbox/git/pinned_refs.h"

#include <fcntl.h>

#include <filesystem>

#include "base/folders.h"

namespace keymoat::inline sandbox {
namespace {

// No write gives a file this time, and git does not look at a ref's.
constexpr timespec pin_time = {0, 0};

// Gives a file to a branch that has only a line, "ID NAME", in packed-refs.
void unpack_branch(const GitRef& ref) {
  const std::string packed =
      read_entry(ref.git_folder + "/packed-refs", max_index_size).value_or(FileCopy()).text;
  const size_t end = packed.find(" " + ref.name + "\n");
  if (end == std::string::npos) return;
  const size_t start = packed.rfind('\n', end) + 1;
  std::error_code ignored;
  std::filesystem::create_directories(parent_path(ref.path()), ignored);
  (void)create_entry({ref.path(), packed.substr(start, end - start) + "\n"});
}

}  // namespace

std::vector<GitRef> refs_to_pin(const Repository& repository) {
  std::vector<GitRef> refs = {{repository.git_folder(), "HEAD"}};
  const std::string head = read_entry(refs.front().path()).value_or(FileCopy()).text;
  constexpr std::string_view mark = "ref: ";
  if (head.starts_with("ref: refs/heads/") && !contains(head, ".."))
    refs.push_back({repository.common_folder(), std::string(trim(head).substr(mark.size()))});
  return refs;
}

void pin_ref(const GitRef& ref) {
  if (!entry_status(ref.path()).st_mode) unpack_branch(ref);
  const timespec times[] = {pin_time, pin_time};
  ::futimens(open_entry(ref.path(), O_WRONLY | O_NONBLOCK).get(), times);
}

bool is_still_pinned(const struct stat& status) {
  return S_ISREG(status.st_mode) && status.st_mtim.tv_sec == pin_time.tv_sec;
}

}  // namespace keymoat::inline sandbox
