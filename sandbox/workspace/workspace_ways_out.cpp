// The part of a `Workspace` that finds the ways out through the host's folders: named pipes, the
// sockets of servers, and folders that could hold either unseen. A guest's kernel can reach no pipe
// or socket of the host's.
#include <fcntl.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/ipc/unix_socket.h"
#include "hardening/landlock.h"
#include "sandbox/workspace/workspace.h"

namespace keymoat::inline sandbox {
namespace {

// The server does not notice: a datagram socket's `connect` sends nothing, and is refused for its
// type by any other socket.
bool is_served_socket(const std::string& path) {
  const Fd socket(::open(path.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC));
  return socket && (connect_to_unix_socket(path_to(socket), SOCK_DGRAM) || errno != ECONNREFUSED);
}

bool may_access(const std::string& path, int rights) {
  return ::faccessat(AT_FDCWD, path.c_str(), rights, AT_EACCESS) == 0;
}

// The sandbox could unlock such a folder. The guard can read it unless its group is not the user's.
bool is_locked_by_owner(const std::string& folder) {
  const struct stat status = entry_status(folder);
  return S_ISDIR(status.st_mode) && status.st_uid == ::geteuid() &&
         (status.st_mode & 0500) != 0500 && !may_access(folder, R_OK | X_OK);
}

void report_hidden_folders(const Strings& folders, Findings& findings) {
  if (folders.empty()) return;
  findings.push_back(
      {"these folders are hidden, since they cannot be listed and may hold secrets, pipes or "
       "sockets; make them readable, or name another user's in --read or --write: " +
       list_some(folders, 10)});
}

}  // namespace

bool Workspace::are_sockets_closed() const {
  return request_.has_landlock && LandlockRules::can_close_sockets();
}

// A socket that was left behind stays, so that a server inside can replace it. Whether a pipe has a
// reader cannot be told without waking that reader. A folder is one that a scan could not read.
bool Workspace::leads_out(const std::string& path) const {
  if (is_locked_by_owner(path)) return true;
  const mode_t mode = entry_status(path).st_mode;
  const bool is_open_socket = S_ISSOCK(mode) && !are_sockets_closed() && is_served_socket(path);
  const bool is_open = S_ISDIR(mode) ? may_access(path, X_OK)
                                     : !request_.has_guest && (S_ISFIFO(mode) || is_open_socket);
  return is_open && !hidden_.is_shown(path);
}

// `candidates` are what the search of `root` has found.
Strings Workspace::ways_out_among(Strings candidates, const std::string& root) {
  searched_.insert(root);
  std::ranges::copy_if(candidates, std::inserter(unlisted_, unlisted_.end()),
                       [](const std::string& path) { return is_folder(path); });
  std::ranges::copy(special_files_among(mount_points_, root), std::back_inserter(candidates));
  std::erase_if(candidates, [&](const std::string& path) { return !leads_out(path); });
  return candidates;
}

// Here a folder is hidden as `hide` would hide it, so that git misses none of its files. That takes
// a look at each of them, which a locked folder does not allow.
void Workspace::hide_ways_out_of_repository() {
  std::map<std::string, const FolderScan*> scans = hiding_scans_;
  if (const std::string& git = survey_.git_folder; !git.empty()) scans[git] = &scan_of(git);
  Strings folders;
  for (const auto& [root, scan] : scans) {
    for (const std::string& path : ways_out_among(special_files_in(*scan), root)) {
      if (!is_folder(path)) {
        survey_.sockets_and_pipes.insert(path);
      } else if (!hidden_.is_within_match(path)) {
        if (is_locked_by_owner(path))
          throw Failure("cannot search " + path + " for secrets; run: chmod u+rx " +
                        shell_word(path));
        folders.push_back(path);
      }
    }
  }
  for (const std::string& path : folders) hidden_.add_folder(path);
  report_hidden_folders(folders, survey_.findings);
}

Strings Workspace::search_place(const std::string& root, bool is_writable) {
  if (innermost_around(root, searched_) && !innermost_around(root, unlisted_)) return {};
  if (!is_folder(root)) return ways_out_among({root}, root);
  if (is_writable || other_scans_.contains(root))
    return ways_out_among(special_files_in(scan_of(root)), root);
  if (request_.has_guest) return {};
  return ways_out_among(special_files_by_index(root, request_.workspace), root);
}

WaysOut Workspace::find_ways_out(const SharedPlaces& places) {
  WaysOut found;
  const auto add = [&](const Strings& paths) { found.paths.insert(paths.begin(), paths.end()); };
  // Only sandboxes write to an agent's home, and those that share one can already steer each other.
  const std::string homes = real_path(homes_folder()).value_or(homes_folder());
  for (const std::string& root : places.writable) {
    if (!is_within(root, homes)) add(search_place(root, true));
  }
  for (const std::string& root : places.read_only) add(search_place(root, false));

  Strings folders, left_in_home;
  const std::optional<std::string> home = real_path(request_.kept_home);
  for (const std::string& path : found.paths) {
    const mode_t mode = entry_status(path).st_mode;
    if (S_ISDIR(mode) && !hidden_.is_within_match(path)) folders.push_back(path);
    if (S_ISFIFO(mode) && home && is_within(path, *home)) left_in_home.push_back(path);
  }
  report_hidden_folders(folders, found.findings);
  if (!left_in_home.empty())
    found.findings.push_back(
        {"the sandbox cannot remove these named pipes in its home; if a run "
         "left them there, remove them on the host: " +
         list_some(left_in_home, 10)});

  // Landlock refuses writes to the pipes in the system's folders, since no writable one holds them.
  if (are_sockets_closed() || request_.has_guest) return found;
  for (const std::string& root : places.system) add(search_place(root, false));
  const Strings sockets = bound_sockets();
  for (const std::string& root : places.packaged)
    add(ways_out_among(special_files_among(sockets, root), root));
  return found;
}

}  // namespace keymoat::inline sandbox
