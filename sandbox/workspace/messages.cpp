#include "sandbox/workspace/messages.h"

#include "base/folders.h"

namespace keymoat::inline sandbox {

std::string list_some(const Strings& names, size_t max_shown) {
  const size_t shown = std::min(names.size(), max_shown);
  return join(Strings(names.begin(), names.begin() + std::ptrdiff_t(shown)), ", ") +
         (shown < names.size() ? " and " + std::to_string(names.size() - shown) + " more" : "");
}

const RepositoryView* innermost_view(const Survey& survey, const std::string& path) {
  const RepositoryView* found = nullptr;
  for (const RepositoryView& view : survey.repositories) {
    if (is_within(parent_path(path), view.top) && (!found || view.top.size() > found->top.size()))
      found = &view;
  }
  return found;
}

std::string rules_prefix(const Survey& survey, const RepositoryView& view) {
  return std::string(git_files_folder) + "/repository-" +
         std::to_string(&view - survey.repositories.data());
}

std::string scratch_path_of(const std::string& path) {
  return std::string(run_scratch_name) + "/" + path_below(path, "/run");
}

}  // namespace keymoat::inline sandbox
