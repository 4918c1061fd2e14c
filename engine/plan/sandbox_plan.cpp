#include "engine/plan/sandbox_plan.h"

#include <filesystem>

#include "base/encoding.h"
#include "base/fd.h"
#include "base/folders.h"
#include "ca/nss_database.h"
#include "ca/trust.h"
#include "engine/plan/environment.h"
#include "engine/plan/git_config.h"
#include "engine/plan/key_files.h"
#include "engine/plan/scopes.h"
#include "engine/plan/secrecy.h"
#include "engine/plan/ssh_files.h"
#include "sandbox/backends/guest/enclosure.h"
#include "sandbox/os/users.h"
#include "sandbox/spec/backend.h"

namespace keymoat::inline engine {
namespace {

// Stops a fork bomb where no limit is set.
constexpr uint64_t default_process_limit = 8192;

void add_system_files(Layout& layout) {
  const Users users = Users::for_this_process();
  const std::string uid = std::to_string(users.inside_uid);
  const std::string gid = std::to_string(users.inside_gid);
  const std::string home = contains(layout.home(), ":") ? "/tmp" : printable(layout.home());
  layout.add_file("/etc/passwd", "root:x:0:0::/root:/bin/sh\nagent:x:" + uid + ":" + gid + "::" +
                                     home + ":/bin/sh\nnobody:x:65534:65534::/:/bin/false\n");
  layout.add_file("/etc/group", "agent:x:" + gid + ":\nroot:x:0:\nnogroup:x:65534:\n");
  // The host's is confidential. This one is as lasting, for programs that tie their files to it.
  if (const auto id = read_file("/etc/machine-id"); id && layout.shows("/etc/machine-id"))
    layout.add_file("/etc/machine-id", to_hex(hmac_sha256(*id, "keymoat")).substr(0, 32) + "\n");
  // ssh refuses included files that belong to neither root nor the user, and root is unmapped here.
  std::error_code ignored;
  for (const auto& file : std::filesystem::directory_iterator("/etc/ssh/ssh_config.d", ignored)) {
    const bool is_public = (file.status(ignored).permissions() &
                            std::filesystem::perms::others_read) != std::filesystem::perms::none;
    const auto text = is_public ? read_file(file.path()) : Error{};
    if (text) layout.add_file(file.path(), *text);
  }
  const std::string name = sandbox_name;
  layout.add_file("/etc/hostname", name + "\n");
  // A line of its own makes the name canonical, as `hostname -f` prints it.
  layout.add_file("/etc/hosts",
                  "127.0.0.1 localhost\n::1 localhost ip6-localhost ip6-loopback\n"
                  "127.0.0.1 " +
                      name + "\n");
  layout.add_file("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n");
  layout.add_file("/etc/resolv.conf", "nameserver " + gateway_address().text() + "\n");
}

void add_trust_files(Layout& layout, const Authority& authority, const Task& task) {
  // The system's roots matter only where TLS passes unread. Clients start faster without them.
  const bool needs_roots =
      !task.intercepts_everything || !task.tcp.empty() || !task.sandbox.host_ports.empty();
  const std::string bundle = authority.certificate_pem() + (needs_roots ? system_roots() : "");
  layout.add_file(java_store_file, java_trust_store(bundle));
  layout.add_file(bundle_file, bundle);
  layout.add_file(authority_file, authority.certificate_pem());
  for (const std::string& file : system_bundle_files()) layout.add_file(file, bundle);
  // Chromium writes to it, and a kept home may be another run's too, which has another authority.
  layout.add_private_file(layout.home() + "/.pki/nssdb/cert9.db",
                          nss_database(authority.certificate_pem()));
}

// What runsc or QEMU sees beside the guest's files. The system's folders may hold the workspace, or
// something else that the guest is not shown.
Layout lay_out_enclosure(const Layout& guest, const Grant& grant, const SandboxRequest& request) {
  Layout own("/workspace", Mount::Kind::scratch, "", "");
  add_system_files(own);
  protect_host_files(own, grant, request);
  for (const Mount& mount : guest.mounts()) {
    if (mount.kind == Mount::Kind::hide && !mount.source.empty() && own.shows(mount.source))
      own.protect(mount.source, Layout::Protection::hidden, "the hidden path");
  }
  return own;
}

void put_on_volume(std::vector<Mount>& mounts, const std::string& target, const std::string& part,
                   const Volume& volume) {
  const auto in_memory = std::ranges::find_if(mounts, [&](const Mount& mount) {
    return mount.target == target && mount.kind == Mount::Kind::scratch;
  });
  if (in_memory == mounts.end()) return;
  const std::string folder = "volumes/" + volume.name;
  *in_memory = {.kind = Mount::Kind::volume,
                .target = target,
                .source = folder + "/upper/" + part,
                .work = folder + "/work/" + part};
  for (const std::string& layer : volume.layers)
    in_memory->lower.insert(in_memory->lower.begin(), "layers/" + layer + "/" + part);
  mounts.insert(in_memory, {Mount::Kind::layers, target, volume.store});
}

SandboxSpec make_spec(const Layout& layout, const SandboxSettings& settings,
                      const std::vector<ListenerSpec>& listeners) {
  const Limits& limits = settings.limits;
  SandboxSpec spec;
  spec.mounts = layout.mounts();
  spec.workspace = layout.workspace();
  spec.network.own_address = sandbox_address;
  for (const ListenerSpec& listener : listeners) {
    spec.network.sockets.push_back({listener.address.text(), listener.port,
                                    listener.kind == ListenerSpec::Kind::dns,
                                    listener.kind == ListenerSpec::Kind::catch_all});
  }
  spec.scratch_size = limits.disk.value_or(Limits::default_scratch);
  spec.time_limit_ms = limits.time.value_or(Duration(0)).count();
  spec.process_limit = limits.processes.value_or(0) + default_process_limit;
  spec.landlock = settings.landlock;
  spec.user_namespaces = settings.user_namespaces;
  return spec;
}

}  // namespace

Strings SandboxRequest::writable_folders() const {
  Strings writable = settings.write;
  for (const std::string& path : {workspace, settings.home}) {
    if (!path.empty()) writable.push_back(path);
  }
  for (std::string& path : writable) path = real_path(path).value_or(path);
  return writable;
}

SandboxPlan plan_sandbox(const Grant& grant, const Authority& authority,
                         const SandboxRequest& request, const Survey& survey,
                         const WayOutFinder& find_ways_out) {
  Layout layout = lay_out_scopes(request, survey);
  for (const std::string& path : find_ways_out(layout.shared_places()))
    layout.close_off(path, layout.is_writable(path));
  // Its path has no links, unless another sandbox has just put one there.
  if (!request.workspace.empty() && layout.workspace() != request.workspace)
    throw Conflict("the workspace " + request.workspace + " has been replaced by a link");
  // Or a sandbox could choose which of the host's folders the next one sees.
  if (const std::string& image = request.settings.rootfs; !image.empty())
    layout.protect(image, Layout::Protection::read_only, "sandbox.rootfs");
  add_system_files(layout);
  add_trust_files(layout, authority, grant.task());
  add_ssh_files(layout, grant);
  for (auto& [path, text] : key_files_for(grant.keys()))
    layout.add_file(layout.home() + "/" + path, std::move(text));
  protect_host_files(layout, grant, request);
  add_git_config(layout, grant, survey);
  add_replacements(layout, survey);

  SandboxPlan plan;
  plan.watched.covered = layout.covered();
  std::ranges::copy(layout.read_only_shares(), std::back_inserter(plan.watched.covered));
  plan.listeners = listeners_for(grant.task());
  plan.spec = make_spec(layout, request.settings, plan.listeners);
  plan.spec.indexes = survey.indexes;
  plan.spec.pins = survey.pins;
  if (const std::optional<Volume>& volume = request.volume) {
    put_on_volume(plan.spec.mounts, layout.workspace(), "workspace", *volume);
    put_on_volume(plan.spec.mounts, layout.home(), "home", *volume);
    plan.watched.stored.push_back(volume->store + "/volumes/" + volume->name + "/upper");
  }
  const Backend& backend = backend_for(request.settings);
  plan.spec.backend = backend.name;
  if (backend.has_guest) {
    Layout own = lay_out_enclosure(layout, grant, request);
    enclose(plan.spec, own.mounts(), request.settings, grant.task().monitor);
    plan.enclosure = std::move(own);
  }
  if (backend.adjust) backend.adjust(plan.spec, request.settings);
  plan.watch = watch_request(layout, request);
  if (!request.settings.home.empty()) plan.watched.stored.push_back(request.settings.home);
  if (!request.overlay_layers.empty())
    plan.watched.stored.push_back(request.overlay_layers + "/upper");
  const std::string& here = request.folder;
  plan.command = {
      request.arguments, sandbox_environment(grant, layout, request.env),
      is_within(here, layout.workspace()) && layout.shows(here) ? here : layout.workspace()};
  refuse_real_keys(grant, plan.command);
  plan.layout = std::move(layout);
  return plan;
}

}  // namespace keymoat::inline engine
