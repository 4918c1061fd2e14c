// How things fail. Bad input and bad traffic are values (`Result`); a set-up step that cannot be
// done throws `Failure`, which stops the command with its message.
#pragma once

#include <stdexcept>
#include <string>
#include <utility>
#include <variant>

namespace keymoat::inline base {

struct Error {
  std::string message;
};

template <class T, class E = Error>
class [[nodiscard]] Result {
 public:
  Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
  [[gnu::cold]] Result(E error) : state_(std::in_place_index<1>, std::move(error)) {}

  explicit operator bool() const { return state_.index() == 0; }
  T& operator*() { return std::get<0>(state_); }
  const T& operator*() const { return std::get<0>(state_); }
  T* operator->() { return &**this; }
  const T* operator->() const { return &**this; }
  const E& error() const { return std::get<1>(state_); }

 private:
  std::variant<T, E> state_;
};

struct Ok {};
using Status = Result<Ok>;

class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;

  std::string_view reason;  // a code for programs, if it has one; see docs/openapi.yaml
};

// `reason` must be a literal.
template <class Kind>
Kind because(std::string_view reason, Kind failure) {
  failure.reason = reason;
  return failure;
}

class NotFound : public Failure {
 public:
  using Failure::Failure;
};

// Something is in no state for what was asked of it.
class Conflict : public Failure {
 public:
  using Failure::Failure;
};

// Something that is needed cannot be reached now, but may be later.
class Unavailable : public Failure {
 public:
  using Failure::Failure;
};

// Whoever asked has no right to it.
class Forbidden : public Failure {
 public:
  using Failure::Failure;
};

class TooMany : public Failure {
 public:
  using Failure::Failure;
};

// The value, or a `Failure` that carries the error's message after `context`.
template <class T, class E>
T must(Result<T, E> result, const std::string& context = "") {
  if (!result) throw Failure((context.empty() ? "" : context + ": ") + result.error().message);
  return std::move(*result);
}

}  // namespace keymoat::inline base
