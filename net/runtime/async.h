// `Async<T>`: a coroutine that starts when awaited and is cancelled by being destroyed.
//
// Nothing here lends a buffer to the kernel, and only the loop resumes a waiting coroutine, so
// destroying one at any suspension is safe. Time-outs and revocation are just that.
#pragma once

#include <coroutine>
#include <exception>
#include <memory>
#include <optional>
#include <type_traits>
#include <utility>

namespace keymoat::inline net {

template <class T>
struct Returns {
  void return_value(T returned) { value.emplace(std::move(returned)); }
  std::optional<T> value;
};

template <>
struct Returns<void> {
  void return_void() {}
};

template <class T = void>
class [[nodiscard]] Async {
 public:
  struct promise_type;
  using Handle = std::coroutine_handle<promise_type>;

  struct Continue : std::suspend_always {
    std::coroutine_handle<> await_suspend(Handle self) noexcept { return self.promise().next; }
  };

  struct promise_type : Returns<T> {
    // By default a frame is freed without its size, which then has to be looked up.
    static void* operator new(size_t size) { return std::allocator<char>().allocate(size); }
    static void operator delete(void* frame, size_t size) {
      std::allocator<char>().deallocate(static_cast<char*>(frame), size);
    }

    Async get_return_object() { return Async(Handle::from_promise(*this)); }
    std::suspend_always initial_suspend() { return {}; }
    Continue final_suspend() noexcept { return {}; }
    void unhandled_exception() { exception = std::current_exception(); }

    std::coroutine_handle<> next = std::noop_coroutine();
    std::exception_ptr exception;
    bool started = false;
  };

  Async(Async&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  ~Async() {
    if (handle_) handle_.destroy();
  }

  bool done() const { return handle_.done(); }

  // Runs up to the first suspension, if that has not happened yet. Returns `done()`.
  bool start() {
    if (!std::exchange(handle_.promise().started, true)) handle_.resume();
    return done();
  }

  void continue_with(std::coroutine_handle<> next) { handle_.promise().next = next; }

  void rethrow() const {
    if (handle_.promise().exception) std::rethrow_exception(handle_.promise().exception);
  }

  T result() {
    rethrow();
    if constexpr (!std::is_void_v<T>) return std::move(*handle_.promise().value);
  }

  // Work that finishes at once returns by the ordinary stack, so loops over it cannot overflow.
  bool await_ready() { return start(); }
  void await_suspend(std::coroutine_handle<> waiter) { continue_with(waiter); }
  T await_resume() { return result(); }

 private:
  explicit Async(Handle handle) : handle_(handle) {}

  Handle handle_;
};

// `co_await FirstOf(a, b)` waits until one is done. The other goes on until it is destroyed.
template <class A, class B>
class [[nodiscard]] FirstOf {
 public:
  FirstOf(Async<A>& first, Async<B>& second) : first_(first), second_(second) {}

  bool await_ready() { return first_.start() || second_.start(); }
  void await_suspend(std::coroutine_handle<> waiter) {
    first_.continue_with(waiter);
    second_.continue_with(waiter);
  }
  void await_resume() {
    await_suspend(std::noop_coroutine());
    first_.rethrow();
    second_.rethrow();
  }

 private:
  Async<A>& first_;
  Async<B>& second_;
};

}  // namespace keymoat::inline net
