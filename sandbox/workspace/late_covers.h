// Hides files in a sandbox that is already running, by mounting covers over them. The guard knows
// what to hide, but only the launcher may mount there.
#pragma once

#include "sandbox/os/host_files.h"
#include "sandbox/os/write_counts.h"
#include "sandbox/spec/messages.h"

namespace keymoat::inline sandbox {

enum class LateCover : uint8_t { file, link, folder, locked_folder, read_only };
BOOST_DESCRIBE_ENUM(LateCover, file, link, folder, locked_folder, read_only)

namespace msg {
struct ReadWriteCounts {};
struct Cover {  // answered by a bool
  LateCover kind;
  FileCopy content;
  std::vector<FileCopy> files;  // what a folder holds
};
BOOST_DESCRIBE_STRUCT(Cover, (), (kind, content, files))
}  // namespace msg

// The guard's side.
class CoverClient {
 public:
  explicit CoverClient(Fd launcher) : launcher_(std::move(launcher)) {}

  // False if the place is there inside, and could not be covered.
  bool cover(const msg::Cover& request);

  WriteCounts write_counts();

 private:
  Channel launcher_;
};

// The launcher's side.
class CoverServer {
 public:
  // `init` must not have given up its privileges yet.
  CoverServer(Fd guard, pid_t init, const WriteCounter& writes);

  int fd() const { return guard_.fd(); }
  // `proc` is the sandbox's own /proc. False if the guard has gone.
  bool answer_next(const Fd& proc);

 private:
  bool cover_everywhere(const msg::Cover& request, const Fd& proc) const;

  Channel guard_;
  const WriteCounter& writes_;
  Fd user_namespace_;
  Fd mount_namespace_;
};

}  // namespace keymoat::inline sandbox
