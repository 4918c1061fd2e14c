#include "control/git_config.h"

#include "base/fd.h"
#include "base/folders.h"
#include "base/git_file.h"

namespace keymoat {
namespace {

// The `name` and `email` lines of the file's [user] sections, as they are written.
std::string identity_in(const std::string& file) {
  const GitFile config = GitFile::read(file);
  std::string identity;
  for (const auto& [name, value] : {std::pair<std::string, std::string>("name", config.user_name),
                                    {"email", config.user_email}}) {
    if (!value.empty() && !value.ends_with('\\')) identity += "\t" + name + " = " + value + "\n";
  }
  return identity;
}

}  // namespace

void add_git_config(Layout& layout, const Grant& grant) {
  // For the reason, see `Tunnel::shuns_http2`.
  std::string config =
      "[http]\n\tversion = HTTP/1.1\n[include]\n\tpath = /etc/gitconfig\n[user]\n" +
      identity_in(parent_path(config_folder()) + "/git/config") +
      identity_in(home_folder() + "/.gitconfig");
  for (const Key& key : grant.keys()) {
    if (!listed(key.credential->headers, "authorization")) continue;
    const std::string answer = "/run/keymoat/git/login-" + key.credential->name;
    layout.add_file(answer, "username=x-access-token\npassword=" + key.fake + "\n");
    for (const HostPattern& host : key.credential->hosts) {
      // The empty helper drops any that the system has configured.
      config += "[credential \"https://" + host.text() + "\"]\n\thelper =\n";
      config += "\thelper = \"!f() { test $1 != get || cat " + answer + "; }; f\"\n";
    }
  }
  layout.add_file(git_config_file, config);
}

}  // namespace keymoat
