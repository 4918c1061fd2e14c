#include "base/blocks.h"

#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <new>
#include <utility>

#include "base/units.h"

namespace keymoat::inline base {
namespace {

// malloc's blocks hold 8 bytes more than a multiple of 16.
constexpr size_t step = 16;
constexpr size_t extra = 8;
#ifdef KEYMOAT_SANITIZED
constexpr size_t largest = 0;  // or a use after the end would go unseen
#else
constexpr size_t largest = 4 * kib;
#endif
// OpenSSL takes a block for a whole TLS record at each read and write. Those share one more shelf.
constexpr size_t record_from = 16 * kib + 1;
constexpr size_t record_size = largest ? 17 * kib + extra : 0;
constexpr size_t record_shelf = largest / step + 1;
constexpr size_t max_kept = 512 * kib;

struct KeptBlock {
  KeptBlock* next;
};

// It has no destructor, which each use would have to check for.
struct Stock {
  std::array<KeptBlock*, record_shelf + 1> shelves;  // by size in steps
  size_t room;                                       // none until the first block is returned
  bool is_closed;
};
constinit thread_local Stock stock{};

void empty_stock() {
  for (KeptBlock*& top : stock.shelves) {
    while (top) std::free(std::exchange(top, top->next));
  }
}

void put_on(size_t shelf, size_t size, void* block) {
  stock.room -= size;
  stock.shelves[shelf] = new (block) KeptBlock{stock.shelves[shelf]};
}

// A full stock starts anew, or sizes that are no longer used could fill it for good.
[[gnu::cold, gnu::noinline]] void put_in_new_stock(size_t shelf, size_t size, void* block) {
  struct Closer {
    ~Closer() {
      empty_stock();
      stock = {.is_closed = true};
    }
  };
  // Other objects of a thread may be destroyed after it.
  if (stock.is_closed) return std::free(block);
  thread_local const Closer closer;
  empty_stock();
  stock.room = max_kept;
  put_on(shelf, size, block);
}

size_t steps_for(size_t size) { return std::max<size_t>((size + step - 1 - extra) / step, 1); }

size_t size_for(size_t steps) { return steps * step + extra; }

void* take_from(size_t shelf, size_t size) {
  KeptBlock*& top = stock.shelves[shelf];
  if (!top) return std::malloc(size);
  stock.room += size;
  return std::exchange(top, top->next);
}

void keep_on(size_t shelf, size_t size, void* block) {
  stock.room < size ? put_in_new_stock(shelf, size, block) : put_on(shelf, size, block);
}

}  // namespace

[[gnu::flatten]] void* take_block(size_t size) noexcept {
  if (size < largest) return take_from(steps_for(size), size_for(steps_for(size)));
  const bool is_record = size >= record_from && size <= record_size;
  return is_record ? take_from(record_shelf, record_size) : std::malloc(size);
}

[[gnu::flatten, gnu::noinline]] void return_block(void* block) noexcept {
  const size_t size = ::malloc_usable_size(block);
  const size_t steps = (size - extra) / step;
  if (size >= size_for(1) && size < largest) return keep_on(steps, size_for(steps), block);
  if (block && size == record_size) return keep_on(record_shelf, size, block);
  std::free(block);
}

[[gnu::flatten]] void return_block(void* block, size_t size) noexcept {
  if (!block || size >= largest) return return_block(block);
  keep_on(steps_for(size), size_for(steps_for(size)), block);
}

}  // namespace keymoat::inline base

#ifndef KEYMOAT_SANITIZED
[[gnu::noinline, gnu::flatten]] void* operator new(size_t size) {
  void* block = keymoat::take_block(size);
  return block ? block : throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { keymoat::return_block(block); }
[[gnu::noinline, gnu::flatten]] void operator delete(void* block, size_t size) noexcept {
  keymoat::return_block(block, size);
}
#endif
