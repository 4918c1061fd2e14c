// A queue of bytes that can give its memory back while empty, so idle connections stay small.
#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

namespace keymoat::inline base {

class Buffer {
 public:
  Buffer() = default;
  Buffer(Buffer&& other) noexcept { swap(other); }
  // A copy has no spare room.
  Buffer(const Buffer& other) {
    if (!other.empty()) move_to_new_storage(other.view(), other.size());
  }
  Buffer& operator=(Buffer other) noexcept {
    swap(other);
    return *this;
  }
  ~Buffer() { free_storage(); }

  std::string_view view() const { return {storage_ + start_, size()}; }
  std::span<char> bytes() { return {storage_ + start_, size()}; }
  size_t size() const { return end_ - start_; }
  bool empty() const { return start_ == end_; }

  // Consumed bytes stay readable until the next `prepare`, `append` or `shrink`.
  void consume(size_t count) { start_ += count; }
  // Keeps only the first `count` bytes.
  void truncate(size_t count) { end_ = start_ + count; }

  // Room for `count` more bytes, to be followed by `commit`.
  std::span<char> prepare(size_t count) {
    if (capacity_ - end_ < count || (start_ > 0 && empty())) make_room(count);
    return {storage_ + end_, count};
  }
  void commit(size_t count) { end_ += count; }

  // Any number of texts. It is inlined so that a literal is copied with no call.
  template <class... Texts>
  [[gnu::always_inline]] void append(const Texts&... texts) {
    const size_t size = (std::string_view(texts).size() + ...);
    char* next = prepare(size).data();
    ((next = copy_to(next, texts)), ...);
    commit(size);
  }

  void shrink() {
    if (empty() && storage_) *this = Buffer();
  }

 private:
  [[gnu::always_inline]] static char* copy_to(char* place, std::string_view text) {
    return std::char_traits<char>::copy(place, text.data(), text.size()) + text.size();
  }

  void swap(Buffer& other) noexcept {
    std::swap(storage_, other.storage_);
    std::swap(capacity_, other.capacity_);
    std::swap(start_, other.start_);
    std::swap(end_, other.end_);
  }

  void free_storage() {
    if (storage_) std::allocator<char>().deallocate(storage_, capacity_);
  }

  void move_to_new_storage(std::string_view held, size_t capacity) {
    char* storage = std::allocator<char>().allocate(capacity);
    copy_to(storage, held);
    free_storage();
    storage_ = storage;
    capacity_ = capacity;
    start_ = 0;
    end_ = held.size();
  }

  [[gnu::noinline]] void make_room(size_t count) {
    constexpr size_t smallest = 2040;  // a usual head and a short body
    const std::string_view held = view();
    if (held.size() + count > capacity_)
      return move_to_new_storage(held, std::max({held.size() + count, 2 * held.size(), smallest}));
    std::char_traits<char>::move(storage_, held.data(), held.size());
    start_ = 0;
    end_ = held.size();
  }

  char* storage_ = nullptr;
  size_t capacity_ = 0;
  size_t start_ = 0;
  size_t end_ = 0;
};

}  // namespace keymoat::inline base
