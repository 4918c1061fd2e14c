// The part of a `Layout` that covers files which its mounts would expose.
#include "base/fd.h"
#include "base/folders.h"
#include "sandbox/layout.h"

namespace keymoat {
namespace {

using Kind = Mount::Kind;

// The place of every link that resolving `path` passes through.
void collect_links(const std::string& path, Strings& links) {
  constexpr size_t most_links = 64;
  if (path == "/" || links.size() > most_links) return;
  collect_links(parent_path(path), links);
  const auto target = link_target(path);
  const auto folder = target ? real_path(parent_path(path)) : std::nullopt;
  if (!folder) return;
  links.push_back(absolute_path(file_name(path), *folder));
  collect_links(target->starts_with('/') ? *target : *folder + "/" + *target, links);
}

}  // namespace

bool Layout::is_replaceable(const std::string& path) const {
  Strings links;
  collect_links(path, links);
  return std::any_of(links.begin(), links.end(),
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
  if (const auto real = find_real_path(path, what)) protect_place(*real, protection, what);
}

void Layout::protect_with_links(const std::string& path, Protection protection,
                                const std::string& what) {
  Strings links;
  collect_links(path, links);
  for (const std::string& link : links) {
    if (is_writable(link)) protect_place(link, Protection::read_only, what);
  }
  if (const auto real = find_real_path(path, what)) protect_place(*real, protection, what);
}

void Layout::protect_place(const std::string& place, Protection protection,
                           const std::string& what) {
  for (const Mount& mount : std::vector(mounts_)) {
    const bool writes = mount.kind == Kind::write || mount.kind == Kind::overlay;
    if (!mount.is_from_host() || mount.kind == Kind::layers ||
        (protection == Protection::read_only && !writes))
      continue;
    if (is_within(mount.source, place) && is_folder(place) && !listed(pins_, mount.target)) {
      throw Failure(mount.source + " cannot be shared: it is inside " + what + " " + place);
    }
    if (is_within(place, mount.source)) cover(mount, place, protection);
  }
}

void Layout::pin_folders_above(const Mount& holder, const std::string& path) {
  if (holder.kind != Kind::write) return;
  for (std::string above = parent_path(path); above.size() > holder.source.size();
       above = parent_path(above)) {
    mounts_.push_back({Kind::write,
                       pins_.emplace_back(holder.target + above.substr(holder.source.size())),
                       above});
  }
}

void Layout::cover(const Mount& holder, const std::string& path, Protection protection) {
  const std::string inside = holder.target + path.substr(holder.source.size());
  const Mount* top = mount_holding(inside);
  if (top->target != holder.target || top->kind != holder.kind) return;
  pin_folders_above(holder, path);
  // A cover goes over all that is below it, pins included.
  std::erase_if(mounts_, [&](const Mount& mount) {
    const bool is_ours = listed(pins_, mount.target) &&
                         (protection == Protection::hidden || mount.kind == Kind::write);
    return is_ours && is_within(mount.target, inside);
  });
  mounts_.push_back({protection == Protection::hidden ? Kind::hide : Kind::read,
                     pins_.emplace_back(inside), path});
  covered_.push_back(path);
}

}  // namespace keymoat
