// The audit log's file: JSON Lines, mode 0600, one writer, chained, appended to and never
// rewritten.
#pragma once

#include <atomic>
#include <ctime>
#include <functional>
#include <mutex>
#include <string>

#include "audit/chain.h"
#include "audit/record.h"
#include "base/fd.h"
#include "base/units.h"
#include "model/rotation.h"

namespace keymoat::inline audit {

class AuditLog {
 public:
  // As a path, it stands for standard output, which is never rotated or read back.
  static constexpr std::string_view standard_output = "-";

  // Opens or creates the file, and carries on its chain. Throws if it is not an audit log or has
  // another writer.
  AuditLog(std::string path, const std::string& run, AuditKey key);
  // Adds a closing record, unless the last one is that.
  ~AuditLog();

  const std::string& path() const { return path_; }
  void rotate(Rotation rotation);
  bool rotates() const { return rotation_.size > 0; }

  // What overwrites real keys in a text. To be set before any other thread uses the log.
  std::function<void(std::string&)> mask_keys = [](std::string& /*text*/) {};
  // Likewise, what runs a rotation, which lists and syncs the folder. It must not throw, and the
  // rotation must be over before the log is destroyed.
  std::function<void(const std::function<void()>&)> run_rotation = [](const auto& work) { work(); };

  // Queues a record. `attribution` says whose it is: run, grant and task.
  void append(const Fields& attribution, std::string_view event, const Fields& fields);

  // Like `append`, but the record is with the kernel on return, or else dropped.
  Status append_now(const Fields& attribution, std::string_view event, const Fields& fields);
  // Like `append_now`, but the caller has to `flush`, which may then write for others too.
  Status append_for_flush(const Fields& attribution, std::string_view event, const Fields& fields);
  // Like `append_now`, for a record that is meant to be the last.
  Status close(const Fields& attribution, std::string_view event, const Fields& fields);

  // Writes what is queued. After a failure it stays queued, and the file ends on a whole line.
  // It is a failure too if the file has been deleted, moved, replaced or shortened.
  Status flush();

  // False from a failed write until one succeeds.
  bool is_writable() const { return writable_; }

 private:
  // The end of the chain, queued records included.
  struct Head {
    uint64_t seq = 0;
    std::string hash;
    uint64_t unsealed = 0;
    uint64_t lost = 0;
    bool is_open = false;
  };

  void resume();
  void format(const Fields& attribution, std::string_view event, const Fields& fields,
              std::string_view seal = "");
  void checkpoint(const Fields& fields = {}, std::string_view seal = "checkpoint");
  Status write_now(const Fields& attribution, std::string_view event, const Fields& fields,
                   std::string_view seal);
  bool is_in_place() const;
  Status write_queued();
  std::unique_lock<std::mutex> lock_for_record();
  void start_next_file();

  const bool is_stream_;
  std::string path_;
  Fields own_attribution_;
  AuditKey key_;
  Fd file_;
  std::pair<dev_t, ino_t> identity_;
  bool is_lost_ = false;
  bool is_closed_ = false;
  Rotation rotation_;
  std::atomic<bool> writable_ = true;
  std::mutex mutex_;
  Buffer queued_;
  off_t size_ = 0;
  uint64_t first_in_file_ = 1;
  Head head_;
  Clock::time_point sealed_at_ = Clock::now();
  Clock::time_point may_rotate_at_ = {};
  time_t second_ = 0;
  std::string second_text_;
};

}  // namespace keymoat::inline audit
