#include "sandbox/plan/layout.h"

#include <filesystem>

#include "base/fd.h"
#include "base/folders.h"
#include "base/process.h"
#include "sandbox/workspace/credential_folders.h"

namespace keymoat::inline sandbox {
namespace {

using Kind = Mount::Kind;

const Strings system_folders = {"/usr", "/etc",   "/opt",   "/bin",    "/sbin",
                                "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"};

// The package manager or the kernel fills these, but for /usr/local.
const Strings packaged_folders = {"/usr",   "/bin",    "/sbin",      "/lib", "/lib32",
                                  "/lib64", "/libx32", "/nix/store", "/sys"};

const Strings tool_folders = {".cache", ".config", ".local", ".local/share", ".local/state", "go"};

std::string resolve(const std::string& path, const std::string& what) {
  const auto real = real_path(path);
  if (!real) throw Failure(with_errno("cannot use " + what + " " + path));
  return *real;
}

// Each takes a mount or two, and the guard keeps it open.
size_t most_covers() {
  constexpr size_t max_covers = 20'000;
  return std::min(max_covers, open_file_limit() / 4 * 3);
}

bool needs_cover(const Mount& mount, Layout::Protection protection) {
  return protection == Layout::Protection::hidden || mount.kind == Kind::write ||
         mount.kind == Kind::overlay;
}

// Until the first `protect`, nothing else is read-only and away from its own path.
bool is_of_image(const Mount& mount) {
  return mount.kind == Kind::read && mount.source != mount.target;
}

// A folder that holds sockets is a way out even when it is read-only.
void refuse_too_wide(const std::string& real, const std::string& home, const std::string& advice) {
  if (real == real_path(home)) {
    throw Failure(real + " is your home folder, which holds your keys and logins; " + advice);
  }
  for (const char* shared : {"/tmp", "/var/tmp", "/run", "/dev", "/proc", "/sys"}) {
    if (!is_within(shared, real)) continue;
    throw Failure(real + " holds other programs' sockets or devices, which lead out of the " +
                  "sandbox; " + advice);
  }
  if (is_within(real, "/proc") || parent_path(real) == "/run/user" || real == "/run/user") {
    throw Failure(real + " leads to the host's processes; " + advice);
  }
}

bool is_too_wide(const std::string& real) try {
  refuse_too_wide(real, home_folder(), "");
  return is_within(home_folder(), real);
} catch (const Failure&) {
  return true;
}

}  // namespace

std::string Layout::check_workspace(const std::string& workspace) {
  std::string real = resolve(absolute_path(workspace), "the workspace");
  if (!is_folder(real)) throw Failure("the workspace " + real + " is not a folder");
  refuse_too_wide(real, home_folder(), "run from a project's folder, or name one with --workspace");
  if (holds_credentials(real)) {
    throw Failure(real + " holds keys and logins, so it cannot be a workspace; run from a " +
                  "project's folder, or name one with --workspace");
  }
  return real;
}

std::string Layout::check_shared_path(const std::string& path) {
  std::string real = resolve(path, "the path");
  refuse_too_wide(real, home_folder(), "share only the folder that is needed");
  return real;
}

Layout::Layout(const std::string& workspace, Kind workspace_kind, const std::string& overlay_layers,
               const std::string& rootfs)
    : workspace_(workspace_kind == Kind::scratch ? workspace : check_workspace(workspace)),
      home_(real_path(home_folder()).value_or(home_folder())) {
  add_system(rootfs);
  add_devices();
  for (const char* folder : {"/tmp", "/var/tmp", "/dev/shm"}) mounts_.add({Kind::scratch, folder});
  mounts_.add({Kind::scratch, "/run", "", run_scratch_name});
  if (workspace_kind == Kind::overlay)
    mounts_.add({Kind::layers, workspace_, resolve(overlay_layers, "the overlay")});
  mounts_.add({workspace_kind, workspace_, workspace_});
  // At the host's own path if it can be, since tools record that path in their scripts.
  if (home_ == "/" || (shows(home_) && !is_folder(home_))) home_ = "/home/agent";
  mounts_.add({Kind::scratch, home_, "", home_scratch_name});
  held_ = {workspace_, home_};
}

void Layout::keep_home_in(const std::string& folder) {
  refuse_replaceable_links(folder, "sandbox.home");
  make_folders(folder);
  const std::string real = resolve(folder, "sandbox.home");
  refuse_too_wide(real, home_folder(), "give sandbox.home a folder of its own");
  if (is_within(home_, real))
    throw Failure("sandbox.home holds your own home folder; give it a folder of its own");
  mounts_.remove_all_at(home_);
  mounts_.add({Kind::write, home_, real});
}

// Entry by entry, so that ours can stand beside the image's in / , /etc and /var.
void Layout::add_image(const std::string& root, const std::string& folder) {
  static const auto ours = split(
      "/proc /sys /dev /run /tmp /home /var/tmp /var/run /.keymoat /etc/passwd /etc/group "
      "/etc/hosts /etc/hostname /etc/resolv.conf /etc/nsswitch.conf",
      ' ');
  for (const auto& entry : std::filesystem::directory_iterator(root + folder)) {
    const std::string target = folder + "/" + entry.path().filename().string();
    const bool holds_ours = target == "/etc" || target == "/var" || is_within(workspace_, target) ||
                            is_within(home_, target);
    if (listed(ours, target) || target == workspace_ || target == home_) continue;
    if (entry.is_symlink()) {
      if (!holds_ours) mounts_.add({Kind::link, target, *link_target(entry.path())});
    } else if (entry.is_directory() && holds_ours) {
      add_image(root, target);
    } else if (entry.is_directory() || entry.is_regular_file()) {
      mounts_.add({Kind::read, target, entry.path()});
    }
  }
}

void Layout::add_system(const std::string& rootfs) {
  if (!rootfs.empty()) {
    const std::string real = resolve(rootfs, "sandbox.rootfs");
    refuse_too_wide(real, home_, "give sandbox.rootfs an unpacked image");
    if (!is_folder(real + "/usr") && !is_folder(real + "/bin"))
      throw Failure("sandbox.rootfs " + real + " has no usr or bin; unpack an image there");
    add_image(real, "");
  }
  for (const std::string& folder : rootfs.empty() ? system_folders : Strings()) {
    const auto real = real_path(folder);
    if (!real) continue;
    const bool merged = *real != folder && is_within(*real, "/usr");
    mounts_.add({merged ? Kind::link : Kind::system, folder, *real});
  }
  // Runtimes count the processors here.
  const std::string processors = "/sys/devices/system/cpu";
  if (is_folder(processors)) mounts_.add({Kind::system, processors, processors});
  mounts_.add({Kind::link, "/var/run", "/run"});
}

void Layout::add_devices() {
  for (const std::string name : {"null", "zero", "full", "random", "urandom", "tty"}) {
    mounts_.add({Kind::device, "/dev/" + name, "/dev/" + name});
  }
  mounts_.add({Kind::proc, "/proc"});
  mounts_.add({Kind::terminals, "/dev/pts"});
  mounts_.add({Kind::link, "/dev/ptmx", "pts/ptmx"});
  mounts_.add({Kind::link, "/dev/fd", "/proc/self/fd"});
  mounts_.add({Kind::link, "/dev/stdin", "/proc/self/fd/0"});
  mounts_.add({Kind::link, "/dev/stdout", "/proc/self/fd/1"});
  mounts_.add({Kind::link, "/dev/stderr", "/proc/self/fd/2"});
  // What these tell of the host helps exploits and side channels, and no ordinary program.
  for (const std::string name :
       {"kallsyms", "kcore", "keys", "key-users", "timer_list", "sched_debug", "interrupts",
        "cmdline", "modules", "acpi", "scsi", "sysrq-trigger"}) {
    mounts_.add({.kind = Kind::hide, .target = "/proc/" + name, .is_optional = true});
  }
}

void Layout::share(const std::string& path, Kind kind) {
  add_share(path, kind);
  held_.insert(held_.end(), {path, resolve(path, "the path")});
}

void Layout::share_tool(const std::string& path) { add_share(path, Kind::read); }

// Whether `target` is in the home, and nothing has been mounted at it or on the way.
bool Layout::is_in_own_home(const std::string& target) const {
  return mounts_.holding(target)->target == home_ && !shows(target) && mounts_.at(target).empty();
}

void Layout::share_cache(const std::string& source, const std::string& target, Strings withheld) {
  const auto real = real_path(source);
  if (!real || !is_folder(*real) || !is_in_own_home(target) || is_replaceable(source) ||
      is_writable(*real) || is_within(workspace_, *real) || is_within(*real, workspace_) ||
      holds_credentials(*real) || is_too_wide(*real))
    return;
  // A part that the policy shares is not withheld, and tools can write to it like the rest.
  std::erase_if(withheld, [&](const std::string& part) {
    bool is_shared = false;
    for (const Mount* mount : mounts_.at(target + "/" + part)) {
      if (mount->kind != Kind::read || mount->source != *real + "/" + part) continue;
      mounts_.remove(*mount);
      is_shared = true;
    }
    return is_shared;
  });
  mounts_.add({.kind = Kind::cache,
               .target = target,
               .source = *real,
               .withheld = std::move(withheld),
               .is_kept = mounts_.holding(target)->kind == Kind::write});
}

bool Layout::has_cache(const std::string& target) const {
  return mounts_.holding(target)->kind == Kind::cache;
}

void Layout::add_private_file(const std::string& target, std::string text) {
  if (!is_in_own_home(parent_path(target))) return;
  mounts_.add({Kind::scratch, parent_path(target)});
  add_file(target, std::move(text));
}

void Layout::share_links_to(const std::string& path) {
  for (const std::string& link : links_on_the_way(path)) {
    const Mount* holder = mounts_.holding(link);
    if (!holder || (!shows(link) && (holder->kind == Kind::scratch || holder->target == home_)))
      mounts_.add({Kind::link, link, link_target(link).value_or(link)});
  }
}

void Layout::add_stand_in(const std::string& path, std::string text) {
  const Mount* holder = mounts_.holding(path);
  if (holder && holder->kind != Kind::scratch && holder->target != home_) return;
  mounts_.add({Kind::file, path, std::move(text)});
  held_.push_back(path);
}

void Layout::add_share(const std::string& path, Kind kind) {
  const std::string real = check_shared_path(path);
  refuse_replaceable_links(path, "the shared path");
  // An image's folder is read-only, so it is taken apart to make room.
  for (const Mount* above = nullptr; (above = mounts_.holding(real)) && is_of_image(*above);) {
    const std::string target = above->target;
    const std::string source = above->source;
    mounts_.remove(*above);
    if (target != real && is_folder(source))
      add_image(source.substr(0, source.size() - target.size()), target);
  }
  if (const Mount* above = mounts_.holding(real); above && shows(real))
    pin_folders_above(*above, real);
  mounts_.add({kind, real, real});
  const Mount* holder = mounts_.holding(path);
  if (path != real && !contains(path + "/", "/../") && (!holder || holder->kind == Kind::scratch)) {
    mounts_.add({Kind::link, path, real});
  }
}

bool Layout::has_file(const std::string& target) const {
  const Mount* top = mounts_.holding(target);
  return top && top->kind == Kind::file;
}

void Layout::add_file(const std::string& target, std::string text, bool is_executable) {
  // Nothing is ever created in a folder of the host's.
  if (shows(target) && !path_exists(target)) return;
  if (const Mount* holder = mounts_.holding(target);
      holder && !shows(target) && (holder->kind == Kind::read || holder->kind == Kind::link)) {
    // In an image, only a plain file is covered.
    const std::string place = holder->source + target.substr(holder->target.size());
    if (holder->kind == Kind::link || real_path(place) != place) return;
  }
  const std::string folder =
      shows(target) ? resolve(parent_path(target), "the folder") : parent_path(target);
  mounts_.add(
      {Kind::file, absolute_path(file_name(target), folder), std::move(text), "", is_executable});
}

bool Layout::shows(const std::string& path) const {
  const Mount* holder = mounts_.holding(path);
  return holder && holder->is_from_host() && holder->source == holder->target;
}

bool Layout::exposes(const std::string& path) const {
  return std::ranges::any_of(mounts_.showing(path), [&](const Mount* mount) {
    return bool(mounts_.place_of(path, *mount));
  });
}

bool Layout::is_writable(const std::string& host_path) const {
  return std::ranges::any_of(mounts_.showing(host_path), [&](const Mount* mount) {
    return mount->kind == Kind::write && mounts_.place_of(host_path, *mount);
  });
}

bool Layout::could_create(const std::string& path) const {
  if (real_path(path)) return false;
  const auto parent = real_path(parent_path(path));
  return parent ? is_writable(*parent) : could_create(parent_path(path));
}

// The outermost folder in scratch space that is there only for `target`, or "". A write to it would
// look like one to the host's folder of that name, and be lost.
std::string Layout::outermost_holder(const std::string& target) const {
  const std::string parent = parent_path(target);
  const Mount* scratch = mounts_.holding(parent);
  if (!scratch || scratch->kind != Kind::scratch || contains(target, "/../")) return "";
  const bool is_project = target == workspace_ || file_name(target) == ".git";
  std::string folder = scratch->target;
  const std::string below = path_below(parent, folder);
  for (const std::string_view name :
       below.empty() ? std::vector<std::string_view>() : split(below, '/')) {
    folder.append("/").append(name);
    // Tools write their settings and caches in these.
    const std::string in_home = scratch->target == home_ ? path_below(folder, home_) : "";
    const bool is_dot_folder = in_home.starts_with('.');
    const bool is_for_tools = listed(tool_folders, in_home) || (is_dot_folder && !is_project) ||
                              (is_dot_folder && in_home == name && folder != parent);
    if (!is_for_tools) return folder;
  }
  return "";
}

std::vector<Mount> Layout::mounts() const {
  std::vector<Mount> all;
  std::set<std::string> holders;
  for (const std::string& target : held_) holders.insert(outermost_holder(target));
  holders.erase("");
  all.reserve(holders.size());
  for (const std::string& holder : holders) all.push_back({Kind::holder, holder});
  for (const Mount* mount : mounts_.all()) all.push_back(*mount);
  std::stable_sort(all.begin(), all.end(), [](const Mount& a, const Mount& b) {
    // An overlay's two entries stay together, since the sort is stable and their targets equal.
    return a.target.size() < b.target.size();
  });
  // A folder cannot be renamed while anything is mounted on it, even out of sight. So the pins go
  // on a first mount and a second hides them, and files can still be moved across a pinned folder.
  std::vector<Mount> ordered;
  for (const Mount& mount : all) {
    if (mount.kind == Kind::write && pins_.contains(mount.target)) {
      ordered.push_back(mount);
      for (const auto& [pin, must_exist] : pins_.at(mount.target))
        ordered.push_back({.kind = Kind::hide, .target = pin, .is_optional = !must_exist});
    }
    ordered.push_back(mount);
  }
  return ordered;
}

bool Layout::is_replaceable(const std::string& path) const {
  return std::ranges::any_of(links_on_the_way(path),
                             [&](const auto& link) { return is_writable(link); });
}

void Layout::refuse_replaceable_links(const std::string& path, const std::string& what) const {
  if (!is_replaceable(path)) return;
  throw Failure(what + " " + path + " is reached through a link that the sandbox could point " +
                "elsewhere; name the real path");
}

// Nothing if it does not exist. An earlier sandbox may have locked a folder to make it seem so.
std::optional<std::string> Layout::find_real_path(const std::string& path,
                                                  const std::string& what) const {
  auto real = real_path(path);
  if (real || errno != EACCES) return real;
  std::string above = path;
  while (!(real = real_path(above))) above = parent_path(above);
  if (!exposes(*real)) return std::nullopt;
  throw Failure("cannot protect " + what + " " + path + "; run: chmod u+rx " + shell_word(*real));
}

void Layout::protect(const std::string& path, Protection protection, const std::string& what) {
  refuse_replaceable_links(path, what);
  const auto real = find_real_path(path, what);
  if (real && protection == Protection::hidden) secrets_.insert(*real);
  if (real) protect_place(*real, protection, what);
}

void Layout::protect_with_links(const std::string& path, Protection protection,
                                const std::string& what) {
  for (const std::string& link : links_on_the_way(path)) {
    if (is_writable(link)) protect_place(link, Protection::read_only, what);
  }
  if (const auto real = find_real_path(path, what)) protect_place(*real, protection, what);
}

void Layout::protect_place(const std::string& place, Protection protection,
                           const std::string& what) {
  std::vector<const Mount*> found = mounts_.showing(place);
  std::ranges::copy(mounts_.showing_part_of(place), std::back_inserter(found));
  for (const Mount* mount : found) {
    // An agent's kept home is the one part of the state folder that it may see.
    const bool is_kept_home =
        mount->target == home_ &&
        is_within(mount->source, real_path(homes_folder()).value_or(homes_folder())) &&
        place == real_path(state_folder());
    if (needs_cover(*mount, protection) && is_within(mount->source, place) && is_folder(place) &&
        !covers_.contains(mount->target) && !is_kept_home) {
      throw Failure(mount->source + " cannot be shared: it is inside " + what + " " + place);
    }
  }
  const bool hides = protection == Protection::hidden;
  for (const std::string& inside : pin_places_of(place, protection)) {
    if (hides) remove_covers_within(inside);
    if (hides && inside != place) moved_covers_.emplace(place, inside);
    add_cover({hides ? Kind::hide : Kind::read, inside, place}, place);
  }
}

// Gives the places inside where the host's `path` lacks `protection`, and pins the folders above.
Strings Layout::pin_places_of(const std::string& path, Protection protection, bool must_exist) {
  Strings places;
  for (const Mount* mount : mounts_.showing(path)) {
    const auto place = mounts_.place_of(path, *mount);
    if (!place || !needs_cover(*mount, protection)) continue;
    pin_folders_above(*mount, path, must_exist);
    places.push_back(*place);
  }
  return places;
}

void Layout::pin_folders_above(const Mount& holder, const std::string& path, bool must_exist) {
  if (holder.kind != Kind::write) return;
  for (std::string above = parent_path(path); above.size() > holder.source.size();
       above = parent_path(above)) {
    pins_[holder.target][holder.target + above.substr(holder.source.size())] |= must_exist;
  }
}

// An overlay has pipes and sockets of its own, which are not joined to those of its layers.
SharedPlaces Layout::shared_places() const {
  SharedPlaces places;
  for (const Mount* mount : mounts_.all()) {
    if (mount->kind == Kind::write) {
      places.writable.insert(mount->source);
    } else if (mount->kind == Kind::read && mount->source == mount->target) {
      places.read_only.insert(mount->source);
    } else if (mount->kind == Kind::system || mount->kind == Kind::read) {
      const bool is_packaged =
          is_within_any(mount->target, packaged_folders) && !is_within(mount->target, "/usr/local");
      (is_packaged ? places.packaged : places.system).insert(mount->source);
      if (mount->target == "/usr") places.system.insert(mount->source + "/local");
    }
  }
  return places;
}

void Layout::close_off(const std::string& path, bool may_commit) {
  const bool holds_share = path == workspace_ || !mounts_.showing_part_of(path).empty();
  if (holds_share && may_commit && exposes(path)) {
    throw Failure("cannot search " + path + " for secrets, pipes and sockets, and cannot close " +
                  "it, since the sandbox needs a path in it; make it readable, or name it in " +
                  "sandbox.read or sandbox.write");
  }
  // Without the pins, this sandbox could move it about while another is looking for it.
  for (const std::string& place : pin_places_of(path, Protection::hidden, false)) {
    if (!holds_share) remove_covers_within(place);
    add_cover({.kind = Kind::hide,
               .target = place,
               .source = path,
               .is_optional = true,
               .is_kept = place != path && mounts_.holding(place)->target == home_,
               .is_locked = !holds_share},
              path);
  }
}

void Layout::add_cover(Mount mount, const std::string& host_path) {
  if (covered_.size() >= most_covers()) {
    throw Failure("more than " + std::to_string(most_covers()) +
                  " paths would have to be hidden or read-only, such as " +
                  covered_[covered_.size() / 2] +
                  "; remove them, or name their folder in sandbox.hide");
  }
  covers_.insert(mount.target);
  covered_.push_back(host_path);
  mounts_.add(std::move(mount));
}

void Layout::remove_covers_within(const std::string& target) {
  if (covers_.contains(target)) mounts_.remove_all_at(target);
  for (const std::string& below : entries_below(target, covers_)) mounts_.remove_all_at(below);
}

Strings Layout::read_only_shares() const {
  Strings paths;
  for (const Mount* mount : mounts_.all()) {
    if (mount->kind == Kind::read && mount->source == mount->target &&
        !covers_.contains(mount->target) && is_writable(parent_path(mount->source)))
      paths.push_back(mount->source);
  }
  return paths;
}

PathSet Layout::hidden() const {
  PathSet paths;
  for (const Mount* mount : mounts_.all()) {
    if (mount->kind == Kind::hide && mount->source == mount->target) paths.insert(mount->source);
  }
  return paths;
}

PathSet Layout::locked() const {
  PathSet paths;
  for (const Mount* mount : mounts_.all()) {
    if (mount->is_locked) paths.insert(mount->source);
  }
  return paths;
}

void Layout::fill_cover(const FileCopy& file) {
  // In a kept home, it is at another path than on the host.
  for (const auto& moved : EntryRange(moved_covers_.equal_range(file.path))) {
    if (S_ISREG(file.mode) && !mounts_.at(moved.second).empty())
      mounts_.add({Kind::file, moved.second, file.text, "", (file.mode & S_IXUSR) != 0});
  }
  const Mount* top = mounts_.holding(file.path);
  if (!top ||
      !(top->kind == Kind::hide ? top->source == top->target
                                : top->kind == Kind::scratch && covers_.contains(top->target)))
    return;
  if (top->target == file.path && !S_ISREG(file.mode)) return;
  const Kind kind = S_ISDIR(file.mode)   ? Kind::holder
                    : S_ISLNK(file.mode) ? Kind::link
                                         : Kind::file;
  mounts_.add({kind, file.path, file.text, "", (file.mode & S_IXUSR) != 0});
}

bool Layout::cover_with(const Mount& mount) {
  if (!shows(mount.target) || covers_.contains(mount.target)) return false;
  pin_folders_above(*mounts_.holding(mount.target), mount.target);
  add_cover(mount, mount.target);
  return true;
}

}  // namespace keymoat::inline sandbox
