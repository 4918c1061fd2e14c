#include "audit/write/log.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "audit/log_files.h"
#include "base/diagnostics.h"
#include "base/folders.h"
#include "base/ipc/broker.h"

namespace keymoat::inline audit {
namespace {

constexpr size_t write_at = 32 * kib;
constexpr size_t max_queued = 4 * mib;

constexpr Duration max_unsealed_time = std::chrono::seconds(10);

Fd open_log(const std::string& path) {
  // O_NOFOLLOW: an earlier sandbox may have left a link where a log in its workspace goes.
  Fd file = open_named(path, O_RDWR | O_CREAT | O_APPEND | O_NOFOLLOW, 0600);
  if (!file && errno == ELOOP) throw Failure("the audit log " + path + " is a symbolic link");
  check(file.get(), "open the audit log " + path);
  if (::flock(file.get(), LOCK_EX | LOCK_NB) != 0)
    throw Failure("the audit log " + path + " has another writer; give each run its own file");
  return file;
}

// Up to `size` bytes from the start or, if `from_end`, from the end.
std::string read_part(const Fd& file, size_t size, bool from_end) {
  const off_t length = ::lseek(file.get(), 0, SEEK_END);
  std::string part(std::min<size_t>(length, size), '\0');
  check(::pread(file.get(), part.data(), part.size(),
                from_end ? length - static_cast<off_t>(part.size()) : 0),
        "read the audit log");
  return part;
}

struct stat status_of(const Fd& file) {
  struct stat status {};
  check(::fstat(file.get(), &status), "examine the audit log");
  return status;
}

std::pair<dev_t, ino_t> identity_of(const struct stat& status) {
  return {status.st_dev, status.st_ino};
}

}  // namespace

AuditLog::AuditLog(std::string path, const std::string& run, AuditKey key)
    : is_stream_(path == standard_output),
      path_(std::move(path)),
      key_(std::move(key)),
      file_(is_stream_ ? duplicate(STDOUT_FILENO) : open_log(path_)) {
  own_attribution_.text("run", run).text("grant", "").text("task", "");
  const struct stat status = status_of(file_);
  if (is_stream_) {
    // If it is a file, sandboxes are kept from it by its name.
    path_ = S_ISREG(status.st_mode) ? real_path(path_to(file_)).value_or("") : "";
    if (path_.empty()) path_ = "/proc/self/fd/1";
    return;
  }
  if (!S_ISREG(status.st_mode)) throw Failure("the audit log " + path_ + " is not a regular file");
  size_ = status.st_size;
  identity_ = identity_of(status);
  // A file that is named after this run has no past, and its folder may be long to list.
  if (size_ > 0 || !contains(path_, run)) resume();
  if (status.st_mode & 077) check(::fchmod(file_.get(), 0600), "make the audit log private");
}

AuditLog::~AuditLog() {
  if (head_.is_open) format(own_attribution_, "close", {}, "close");
  if (const Status written = write_queued(); !written && !is_lost_) warn(written.error().message);
}

// From this file or, if it is new, from the last one that was rotated.
void AuditLog::resume() {
  const Strings files = size_ > 0 ? Strings() : log_files(path_);
  if (size_ == 0 && files.size() < 2) return;
  const Fd rotated(size_ > 0 ? -1
                             : check(::open(files[files.size() - 2].c_str(), O_RDONLY | O_CLOEXEC),
                                     "read the rotated log"));
  const std::string tail = read_part(rotated ? rotated : file_, 4 * mib, true);
  std::optional<Link> last;
  for (const std::string_view line : split(tail, '\n')) {
    if (const auto link = Link::of(line)) last = link;
  }
  if (!last)
    throw Failure(path_ + " exists and is not an audit log with a hash chain; name another file");
  head_ = {last->seq, std::string(last->hash)};
  const std::string start = read_part(file_, 40, false);
  first_in_file_ = start.starts_with(record_start)
                       ? std::strtoull(&start[record_start.size()], nullptr, 10)
                       : head_.seq + 1;
  const bool is_torn = !rotated && !tail.ends_with('\n');  // by a crash
  if (is_torn) queued_.append("\n");
  if (rotated) {
    checkpoint(Fields().text("previous", head_.hash).flag("unclosed", true));
  } else if (is_torn || last->signature.empty() ||
             !contains(last->signed_part, R"(,"seal":"close")")) {
    checkpoint(Fields().flag("unclosed", true));
  }
}

void AuditLog::format(const Fields& attribution, std::string_view event, const Fields& fields,
                      std::string_view seal) {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  if (now.tv_sec != second_) {
    second_ = now.tv_sec;
    second_text_ = format_utc(second_, "%FT%T.");
  }
  const Decimal milliseconds(1000 + now.tv_nsec / 1'000'000);
  const size_t start = queued_.size();
  queued_.append(record_start, Decimal(++head_.seq), R"(,"time":")", second_text_,
                 std::string_view(milliseconds).substr(1), "Z\"", attribution.json(),
                 R"(,"event":")", event, "\"", fields.json());
  ++head_.unsealed;
  if (!seal.empty()) {
    Fields sealing;
    if (head_.lost) sealing.number("lost", std::exchange(head_.lost, 0));
    queued_.append(sealing.text("seal", seal).text("key", key_.public_key()).json());
    const std::string signature = key_.sign(head_.hash + std::string(queued_.view().substr(start)));
    queued_.append(signature_field, signature, "\"");
    head_.unsealed = 0;
    sealed_at_ = Clock::now();
  }
  head_.is_open = seal != "close";
  head_.hash = chain_hash(head_.hash, queued_.view().substr(start));
  queued_.append(hash_field, head_.hash, "\"}\n");
}

void AuditLog::checkpoint(const Fields& fields, std::string_view seal) {
  format(own_attribution_, "checkpoint", fields, seal);
}

bool AuditLog::is_in_place() const {
  if (is_stream_) return true;
  struct stat status {};
  return ::stat(path_.c_str(), &status) == 0 && status.st_size >= size_ &&
         identity_of(status) == identity_;
}

Status AuditLog::write_queued() {
  if (queued_.empty()) return Ok{};
  const bool was_lost = std::exchange(is_lost_, !is_in_place());
  if (is_lost_) {
    writable_ = false;
    Error error{"the audit log " + path_ + " has been deleted, moved, replaced or shortened"};
    if (!was_lost) warn(error.message + "; requests are refused until keymoat is started again");
    return error;
  }
  writable_ = write_all(file_.get(), queued_.view());
  if (!writable_) {
    Error error{with_errno("cannot write the audit log " + path_)};
    if (!is_stream_ && ::ftruncate(file_.get(), size_) != 0)
      error.message += ", and its last line is cut short";
    return error;
  }
  size_ += static_cast<off_t>(queued_.size());
  queued_.consume(queued_.size());
  return Ok{};
}

// Before each record: starts a rotation and seals, if either is due. Returns the log's lock.
std::unique_lock<std::mutex> AuditLog::lock_for_record() {
  std::unique_lock lock(mutex_);
  if (writable_ && rotates() && size_ + queued_.size() >= rotation_.size &&
      Clock::now() >= may_rotate_at_) {
    may_rotate_at_ = Clock::time_point::max();
    lock.unlock();
    run_rotation([this] {
      Clock::time_point next_try = {};
      try {
        start_next_file();
      } catch (const std::exception& failure) {
        next_try = Clock::now() + max_unsealed_time;
        warn(failure.what());
      }
      const std::lock_guard done(mutex_);
      may_rotate_at_ = next_try;
    });
    lock.lock();
  }
  if (head_.unsealed >= max_unsealed && queued_.size() <= max_queued) checkpoint();
  return lock;
}

// If this fails, the log goes on in the file that it is in. Records wait only for the two renames.
void AuditLog::start_next_file() {
  const std::string draft = path_ + ".next";
  remove_named(draft);
  Fd next = open_log(draft);
  Strings files = log_files(path_);

  std::unique_lock lock(mutex_);
  if (!rotates() || is_closed_) {
    remove_named(draft);
    return;
  }
  files.back() = rotated_name(path_, first_in_file_);
  checkpoint({}, "rotate");
  must(write_queued());
  if (!rename_named(path_, files.back(), RENAME_NOREPLACE))
    check(-1, "rename the audit log to " + files.back());
  if (!rename_named(draft, path_, RENAME_NOREPLACE)) check(-1, "rotate the audit log");
  file_ = std::move(next);
  identity_ = identity_of(status_of(file_));
  size_ = 0;
  first_in_file_ = head_.seq + 1;
  const size_t surplus =
      files.size() - std::min<size_t>(files.size(), rotation_.keep.value_or(SIZE_MAX));
  Fields fields;
  fields.text("previous", head_.hash);
  if (surplus) fields.number("kept_from", *rotated_number(path_, files[surplus]));
  checkpoint(fields);
  // Nothing is removed before the log says so.
  must(write_queued());
  lock.unlock();

  ::fsync(open_named(parent_path(path_), O_RDONLY | O_DIRECTORY).get());
  for (size_t i = 0; i < surplus; ++i) remove_named(files[i]);
}

void AuditLog::rotate(Rotation rotation) {
  const std::lock_guard lock(mutex_);
  if (!is_stream_) rotation_ = rotation;
}

void AuditLog::append(const Fields& attribution, std::string_view event, const Fields& fields) {
  const std::unique_lock lock = lock_for_record();
  if (queued_.size() > max_queued) {
    ++head_.lost;
    return;
  }
  format(attribution, event, fields);
  if (queued_.size() > write_at) (void)write_queued();
}

Status AuditLog::write_now(const Fields& attribution, std::string_view event, const Fields& fields,
                           std::string_view seal) {
  const std::unique_lock lock = lock_for_record();
  is_closed_ = is_closed_ || seal == "close";
  const size_t queued_before = queued_.size();
  Head before = head_;
  format(attribution, event, fields, seal);
  Status written = write_queued();
  if (!written) {
    queued_.truncate(queued_before);
    head_ = std::move(before);
  }
  return written;
}

Status AuditLog::append_now(const Fields& attribution, std::string_view event,
                            const Fields& fields) {
  return write_now(attribution, event, fields, "");
}

Status AuditLog::append_for_flush(const Fields& attribution, std::string_view event,
                                  const Fields& fields) {
  if (!writable_) return append_now(attribution, event, fields);
  const std::unique_lock lock = lock_for_record();
  format(attribution, event, fields);
  return Ok{};
}

Status AuditLog::close(const Fields& attribution, std::string_view event, const Fields& fields) {
  return write_now(attribution, event, fields, "close");
}

Status AuditLog::flush() {
  const std::lock_guard lock(mutex_);
  if (head_.unsealed && writable_ && Clock::now() - sealed_at_ >= max_unsealed_time) checkpoint();
  return write_queued();
}

}  // namespace keymoat::inline audit
