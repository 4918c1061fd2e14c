// The part of a `Workspace` that finds the ways out through the host's folders: named pipes, the
// sockets of servers, and folders that could hold either unseen. A guest's kernel can reach no pipe
// or socket of the host's.
#include <fcntl.h>
#include <unistd.h>

#include "base/folders.h"
#include "base/ipc/unix_socket.h"
#include "hardening/landlock.h"
#include "sandbox/workspace/special_files.h"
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

}  // namespace

bool Workspace::are_sockets_closed() const {
  return request_.has_landlock && LandlockRules::can_close_sockets();
}

// A socket that was left behind stays, so that a server inside can replace it. Whether a pipe has a
// reader cannot be told without waking that reader. A folder is one that a scan could not read.
bool Workspace::leads_out(const std::string& path) const {
  const mode_t mode = entry_status(path).st_mode;
  const bool is_open_socket = S_ISSOCK(mode) && !are_sockets_closed() && is_served_socket(path);
  const bool is_open = S_ISDIR(mode) ? may_access(path, X_OK) || is_locked_by_owner(path)
                                     : !request_.has_guest && (S_ISFIFO(mode) || is_open_socket);
  return is_open && !hidden_.is_shown(path);
}

// A folder that cannot be searched may hold secrets too, so it is hidden as `hide` would hide it.
void Workspace::hide_ways_out() {
  std::map<std::string, const FolderScan*, std::less<>> scans(hiding_scans_.begin(),
                                                              hiding_scans_.end());
  if (const std::string& git = survey_.git_folder; !git.empty()) scans[git] = &scan_of(git);
  PathSet named;
  for (const std::string& path : request_.shown) named.insert(real_path(path).value_or(path));
  for (const std::string& path : named) {
    if (is_folder(path) && !innermost_around(path, scans)) scans[path] = &scan_of(path);
  }
  Strings unsearched;
  for (const auto& [root, scan] : scans) {
    searched_.insert(root);
    for (const std::string& path : special_files_in(*scan)) {
      if (is_locked_by_owner(path))
        throw Failure("cannot search " + path + " for secrets; run: chmod u+rx " +
                      shell_word(path));
      if (!leads_out(path)) continue;
      if (is_folder(path)) {
        hidden_.add_folder(unsearched.emplace_back(path));
      } else {
        survey_.sockets_and_pipes.insert(path);
      }
    }
  }
  if (!unsearched.empty())
    survey_.findings.push_back(
        {"these folders are hidden, since they cannot be searched for secrets, pipes and sockets; "
         "name one in --read or --write to show it: " +
         list_some(unsearched, 10)});
}

PathSet Workspace::find_ways_out(const SharedPlaces& places) {
  PathSet found;
  if (request_.has_guest) return found;
  const auto search = [&](const PathSet& roots, bool is_writable) {
    for (const std::string& root : roots) {
      if (innermost_around(root, searched_)) continue;
      searched_.insert(root);
      const Strings candidates = !is_folder(root) ? Strings{root}
                                 : is_writable    ? special_files_in(scan_of(root))
                                               : special_files_by_index(root, request_.workspace);
      for (const std::string& path : candidates) {
        if (leads_out(path)) found.insert(path);
      }
    }
  };
  search(places.writable, true);
  search(places.read_only, false);
  // Landlock refuses writes to the pipes in these, since no writable folder holds them.
  if (!are_sockets_closed()) search(places.system, false);
  return found;
}

}  // namespace keymoat::inline sandbox
