#include "sandbox/git/repository.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/encoding.h"
#include "base/folders.h"
#include "base/process.h"
#include "sandbox/git/settings.h"

namespace keymoat::inline sandbox {
namespace {

constexpr size_t max_config_files = 64;
constexpr size_t max_git_output = 16 * mib;

// For all of this process's calls together. A named pipe in the tree would block each for good.
Clock::duration git_time_left = std::chrono::seconds(10);

// Never from PATH, which may lead into a workspace.
std::string git_program() {
  for (const char* path :
       {"/usr/bin/git", "/usr/local/bin/git", "/run/current-system/sw/bin/git"}) {
    if (::access(path, X_OK) == 0) return path;
  }
  return "git-is-not-installed/";
}

// Returns false if time ran out, or the writer wrote too much.
bool read_to_end(const Fd& pipe, std::string& text, Clock::time_point deadline) {
  std::array<char, 32 * kib> block;
  const auto left = [&] {
    return std::max(static_cast<int>(std::chrono::ceil<Duration>(deadline - Clock::now()).count()),
                    0);
  };
  for (pollfd input{pipe.get(), POLLIN, 0};
       text.size() <= max_git_output && ::poll(&input, 1, left()) == 1;) {
    const ssize_t count = ::read(pipe.get(), block.data(), block.size());
    if (count <= 0) return count == 0;
    text.append(block.data(), count);
  }
  return false;
}

std::string index_bytes(const std::string& path) {
  return read_entry(path, max_index_size).value_or(FileCopy()).text;
}

std::optional<GitIndex> read_index(const std::string& path, const std::string& git_folder) {
  return parse_index(index_bytes(path), git_folder, parent_path(path));
}

}  // namespace

std::string common_folder_of(const std::string& git_folder) {
  const bool is_linked =
      file_name(parent_path(git_folder)) == "worktrees" && path_exists(git_folder + "/commondir");
  return is_linked ? parent_path(parent_path(git_folder)) : git_folder;
}

std::optional<GitIndex> parse_index(std::string bytes, const std::string& git_folder,
                                    const std::string& own_folder) {
  return GitIndex::parse(
      std::move(bytes), object_format_of(git_folder), [&](const std::string& name) {
        const std::string beside = own_folder + "/" + name;
        return index_bytes(path_exists(beside) ? beside : git_folder + "/" + name);
      });
}

ObjectFormat object_format_of(const std::string& git_folder) {
  const GitSettings settings = read_config(common_folder_of(git_folder) + "/config").settings;
  return listed(settings, GitSetting{"extensions.objectformat", "sha256"}) ? ObjectFormat::sha256
                                                                           : ObjectFormat::sha1;
}

ConfigFile read_config(const std::string& path) {
  const auto real = real_path(path);
  if (!real || !is_regular_file(*real)) return {path};
  const auto file = read_entry(*real);
  if (!file) return {path, {}, "it cannot be read, or is larger than 1 MiB"};
  Result<GitSettings> settings = parse_git_config(file->text);
  return settings ? ConfigFile{path, std::move(*settings)}
                  : ConfigFile{path, {}, settings.error().message};
}

std::vector<ConfigFile> read_config_chain(const std::string& path) {
  std::vector<ConfigFile> chain = {read_config(path)};
  for (size_t i = 0; i < chain.size(); ++i) {
    for (const GitSetting& setting : GitSettings(chain[i].settings)) {
      if (!is_include(setting) || chain.size() == max_config_files) continue;
      ConfigFile included = read_config(absolute_path(setting.value, parent_path(chain[i].path)));
      included.is_conditional = chain[i].is_conditional || setting.key != "include.path";
      chain.push_back(std::move(included));
    }
  }
  return chain;
}

std::string named_git_folder(const std::string& pointer) {
  const std::optional<std::string> real = real_path(pointer);
  if (!real || is_folder(*real)) return pointer;
  std::string text = read_entry(*real).value_or(FileCopy()).text;
  text = text.starts_with("gitdir: ") ? text.substr(8) : "";
  text.erase(text.find_last_not_of("\r\n") + 1);
  return text.empty() || text.starts_with('/') ? text : parent_path(pointer) + "/" + text;
}

bool is_git_folder(const std::string& folder) {
  return path_exists(folder + "/HEAD") &&
         (path_exists(folder + "/commondir") ||
          (path_exists(folder + "/objects") && path_exists(folder + "/refs")));
}

std::string index_digest(const std::string& path, const std::string& git_folder) {
  const std::optional<GitIndex> index = read_index(path, git_folder);
  return index ? index->digest() : "";
}

std::optional<Repository> Repository::at(const std::string& top) {
  const auto folder = real_path(named_git_folder(top + "/.git"));
  if (!folder || !is_folder(*folder)) return std::nullopt;
  Repository repository;
  repository.top_ = top;
  repository.git_folder_ = *folder;
  repository.common_folder_ = common_folder_of(*folder);
  return repository;
}

bool Repository::points_back() const {
  if (is_within(common_folder_, top_)) return true;
  if (common_folder_ != git_folder_) {
    const std::string named = read_entry(git_folder_ + "/gitdir").value_or(FileCopy()).text;
    return real_path(absolute_path(trim(named), git_folder_)) == top_ + "/.git";
  }
  const Strings named = values_of(read_config(git_folder_ + "/config").settings)["core.worktree"];
  return !named.empty() && real_path(absolute_path(named.back(), git_folder_)) == top_;
}

const GitIndex& Repository::index() const {
  if (index_) return *index_;
  index_ = read_index(git_folder_ + "/index", git_folder_);
  is_index_faulty_ = !index_ && path_exists(git_folder_ + "/index");
  return index_ ? *index_ : index_.emplace();
}

bool Repository::has_faulty_index() const {
  index();
  return is_index_faulty_;
}

const IndexEntry* Repository::entry_for(const std::string& path) const {
  return index().find(path_below(path, top_));
}

bool Repository::tracks_anything_in(const std::string& path) const {
  return entry_for(path) || !index().below(path_below(path, top_)).empty();
}

bool Repository::is_staged(const FileCopy& file) const {
  const IndexEntry* entry = entry_for(file.path);
  if (!entry) return false;
  const auto objects = static_cast<ObjectFormat>(entry->object.size());
  return entry->object == blob_id(file.text, objects) ||
         entry->object == blob_id(replace_all(file.text, "\r\n", "\n"), objects);
}

bool Repository::may_ignore(const std::string& path) const {
  const std::string input = "./" + path_below(path, top_) + '\0';
  return run_git({"check-ignore", "--no-index", "-z", "--stdin"}, input).status != 1;
}

std::string Repository::head() const {
  return std::string(trim(run_git({"rev-parse", "--quiet", "--verify", "HEAD"}).text));
}

std::string Repository::path_setting(const std::string& key) const {
  const std::string value = run_git({"config", "-z", "--get", key}).text;
  return value.substr(0, value.find('\0'));
}

Strings Repository::blobs(const Strings& ids) const {
  std::string input;
  for (const std::string& id : ids) input += to_hex(id) + "\n";
  const std::string output = ids.empty() ? "" : run_git({"cat-file", "--batch"}, input).text;
  // Each answer is a line "ID TYPE SIZE", the content and a line break, or a line "ID missing".
  Strings contents;
  for (size_t at = 0, end = 0; (end = output.find('\n', at)) != std::string::npos;) {
    const std::string_view line = std::string_view(output).substr(at, end - at);
    const auto size = parse_number(split(line, ' ').back());
    if (size && end + *size >= output.size()) break;
    contents.push_back(output.substr(end + 1, contains(line, " blob ") ? size.value_or(0) : 0));
    at = end + 1 + (size ? *size + 1 : 0);
  }
  contents.resize(ids.size());
  return contents;
}

std::string Repository::committed_text(const std::string& path) const {
  return run_git({"cat-file", "blob", "HEAD:" + path_below(path, top_)}).text;
}

Repository::Output Repository::run_git(const Strings& arguments, std::string_view input) const {
  Program git{git_program(),
              {"git", "--git-dir=" + git_folder_, "--work-tree=" + top_, "-c", "core.fsmonitor="},
              {"GIT_ALLOW_PROTOCOL=", "GIT_NO_LAZY_FETCH=1", "GIT_NO_REPLACE_OBJECTS=1"}};
  git.arguments.insert(git.arguments.end(), arguments.begin(), arguments.end());
  for (char** entry = environ; entry && *entry; ++entry) git.environment.emplace_back(*entry);
  const Fd given = file_in_memory(input);
  const Fd null(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  Pipe pipe;
  git.fds = {given.get(), pipe.write.get(), null.get()};
  git.folder = top_;
  const Clock::time_point deadline = Clock::now() + git_time_left;
  const Result<pid_t> child = git_time_left.count() > 0 ? spawn(git) : Error{};
  if (!child) return {-1, ""};
  pipe.write.reset();
  std::string text;
  if (!read_to_end(pipe.read, text, deadline)) ::kill(*child, SIGKILL);
  git_time_left = deadline - Clock::now();
  return {wait_for(*child), text};
}

}  // namespace keymoat::inline sandbox
