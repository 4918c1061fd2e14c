// Tells at once of files that are made, written or moved into any of a set of folders.
#pragma once

#include <unordered_map>

#include "base/fd.h"
#include "base/text.h"

namespace keymoat::inline sandbox {

class FolderEvents {
 public:
  struct Event {
    std::string path;
    bool is_folder;
    bool is_whole;  // else it has only just been made
  };

  FolderEvents();
  FolderEvents(const FolderEvents&) = delete;
  ~FolderEvents();

  int fd() const { return queue_.get(); }
  void watch(const std::string& folder);
  std::vector<Event> take();

  // Whether a folder could not be watched, or events were dropped.
  bool has_gaps() const { return has_gaps_; }

 private:
  Fd queue_;
  std::unordered_map<int, std::string> folders_;
  bool has_gaps_ = false;
};

}  // namespace keymoat::inline sandbox
