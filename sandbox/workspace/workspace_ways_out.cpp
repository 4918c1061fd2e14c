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
bool is_locked_by_owner(const std::string& folder, const struct stat& status) {
  return status.st_uid == ::geteuid() && (status.st_mode & 0500) != 0500 &&
         !may_access(folder, R_OK | X_OK);
}

}  // namespace

bool Workspace::are_sockets_closed() const {
  return request_.has_landlock && LandlockRules::can_close_sockets();
}

// A socket that was left behind stays, so that a server inside can replace it. Whether a pipe has a
// reader cannot be told without waking that reader. A folder is one that a scan could not read.
bool Workspace::leads_out(const std::string& path) const {
  const struct stat status = entry_status(path);
  if (S_ISDIR(status.st_mode))
    return is_locked_by_owner(path, status) || (may_access(path, X_OK) && !hidden_.is_shown(path));
  if (request_.has_guest) return false;
  const bool is_open =
      S_ISFIFO(status.st_mode) ||
      (S_ISSOCK(status.st_mode) && !are_sockets_closed() && is_served_socket(path));
  return is_open && !hidden_.is_shown(path);
}

// `candidates` are what the search of `root` has found.
PathSet Workspace::ways_out_among(Strings candidates, const std::string& root) {
  searched_.insert(root);
  std::ranges::copy_if(candidates, std::inserter(unlisted_, unlisted_.end()),
                       [](const std::string& path) { return is_folder(path); });
  std::ranges::copy(special_files_among(mount_points_, root), std::back_inserter(candidates));
  std::erase_if(candidates, [&](const std::string& path) { return !leads_out(path); });
  return {candidates.begin(), candidates.end()};
}

void Workspace::find_ways_out_of_repositories() {
  std::map<std::string, const FolderScan*> scans = hiding_scans_;
  if (const std::string& git = survey_.git_folder; !git.empty()) scans[git] = &scan_of(git);
  for (const GuardedFolder& folder : folders_) scans.try_emplace(folder.root(), &folder.scan());
  for (const auto& [root, scan] : scans)
    survey_.ways_out.merge(ways_out_among(special_files_in(*scan), root));
}

PathSet Workspace::search_place(const std::string& root, bool is_writable) {
  if (innermost_around(root, searched_) && !innermost_around(root, unlisted_)) return {};
  if (!is_folder(root)) return ways_out_among({root}, root);
  if (is_writable || other_scans_.contains(root))
    return ways_out_among(special_files_in(scan_of(root)), root);
  return ways_out_among(special_files_by_index(root, request_.workspace), root);
}

// Landlock refuses writes to the pipes in these, since no writable folder holds them.
PathSet Workspace::search_system(const SharedPlaces& places) {
  PathSet found;
  if (are_sockets_closed() || request_.has_guest) return found;
  for (const std::string& root : places.system) found.merge(search_place(root, false));
  // Programs are installed in folders that cannot be listed, and some systems make /etc one.
  std::erase_if(found, [](const std::string& path) { return is_folder(path); });
  const Strings sockets = bound_sockets();
  for (const PathSet* roots : {&places.system, &places.packaged}) {
    for (const std::string& root : *roots)
      found.merge(ways_out_among(special_files_among(sockets, root), root));
  }
  return found;
}

Findings Workspace::describe_ways_out(PathSet paths) const {
  paths.insert(survey_.ways_out.begin(), survey_.ways_out.end());
  const std::optional<std::string> home = real_path(request_.kept_home);
  Strings folders, in_home;
  for (const std::string& path : paths) {
    const mode_t mode =
        innermost_around(parent_path(path), survey_.hidden) ? 0 : entry_status(path).st_mode;
    if (S_ISDIR(mode)) folders.push_back(path);
    if (S_ISFIFO(mode) && home && is_within(path, *home)) in_home.push_back(path);
  }
  Findings findings;
  if (!folders.empty())
    findings.push_back(
        {"these folders are closed, since keymoat cannot search them for secrets, pipes and "
         "sockets; make one readable, or name it in sandbox.read or sandbox.write: " +
         list_some(folders, 10)});
  if (!in_home.empty())
    findings.push_back(
        {"the sandbox cannot remove these named pipes in its home; if a run left them there, "
         "remove them on the host: " +
         list_some(in_home, 10)});
  return findings;
}

WaysOut Workspace::find_ways_out(const SharedPlaces& places) {
  PathSet found;
  // Only sandboxes write to an agent's home, and those that share one can already steer each other.
  const std::string homes = real_path(homes_folder()).value_or(homes_folder());
  for (const std::string& root : places.writable) {
    if (!is_within(root, homes)) found.merge(search_place(root, true));
  }
  for (const std::string& root : places.read_only) found.merge(search_place(root, false));
  found.merge(search_system(places));
  return {found, describe_ways_out(found)};
}

}  // namespace keymoat::inline sandbox
