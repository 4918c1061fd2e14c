#include "base/broker.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "base/folders.h"

namespace keymoat {

Fd open_named(const std::string& path, int flags, mode_t mode) {
  Fd file(::open(path.c_str(), flags | O_CLOEXEC | O_NOCTTY, mode));
  if (file || errno != EACCES || !Broker::current) return file;
  return Broker::current->open(path, flags, mode);
}

bool rename_named(const std::string& from, const std::string& to, unsigned flags) {
  if (Broker::current) return Broker::current->rename(from, to, flags);
  if (::renameat2(AT_FDCWD, from.c_str(), AT_FDCWD, to.c_str(), flags) != 0) return false;
  ::fsync(open_named(parent_path(to), O_RDONLY | O_DIRECTORY).get());
  return true;
}

bool remove_named(const std::string& path) {
  return Broker::current ? Broker::current->remove(path) : ::unlink(path.c_str()) == 0;
}

}  // namespace keymoat
