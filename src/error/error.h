#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace cnnbench {

// The program's exit statuses. Scripts depend on the numbers.
enum class Status {
  kSuccess = 0,
  kFailed = 1,
  kBadInput = 2,
  kDevice = 3,
  kOutOfMemory = 4,
  kLooksSlower = 5
};

// An error's message says what failed, with which value, and what to do. run_program prints it.
class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  Status status() const { return status_; }

 private:
  Status status_;
};

template <class... Args>
[[noreturn]] void fail(Status status, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(status, fmt::format(format, std::forward<Args>(args)...));
}

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  fail(Status::kBadInput, format, std::forward<Args>(args)...);
}

// This error means that a device's libraries do not support some work, though the device itself is
// healthy.
class Unsupported : public Error {
 public:
  using Error::Error;
};

}  // namespace cnnbench
