// What all three libraries share: the card, the live handles, and how a call fails.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "standin/control.h"

namespace standin {

struct Object {
  std::string_view kind;
  std::shared_ptr<void> value;
};

struct State {
  Card card;
  Faults faults;
  Quirks quirks;
  Counters counters;
  std::vector<std::string> violations;
  std::map<const void*, Object> objects;
  std::map<const void*, int> shared_limits;  // by kernel
  std::uint64_t random_state = 1;
  cudaError_t last_error = cudaSuccess;
  cudaError_t sticky_error = cudaSuccess;
};

State& state();
std::recursive_mutex& call_mutex();

std::uint64_t scramble(std::uint64_t bits);
std::uint64_t next_random();

// Ends a call early. It never leaves the stand-in: the entry point returns its status.
template <typename Status>
struct Failure {
  Status status;
};

// Names the entry point in the violations that are recorded while it lives.
class Call {
 public:
  explicit Call(const char* name);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

 private:
  std::scoped_lock<std::recursive_mutex> lock_{call_mutex()};
};

void record_violation(std::string_view rule);

// For an answer that a correct caller can get, such as out of memory.
template <typename Status>
void decline_if(bool declined, Status status) {
  if (declined) {
    throw Failure<Status>{status};
  }
}

// For a rule that a correct caller never breaks.
template <typename Status>
void require(bool holds, Status status, std::string_view rule) {
  if (!holds) {
    record_violation(rule);
    throw Failure<Status>{status};
  }
}

inline void decline_if_device_lost() {
  decline_if(state().sticky_error != cudaSuccess, state().sticky_error);
}

// Runs a library's entry point, which reports any failure of the runtime as `runtime_failure`.
template <typename Status, typename Body>
Status library_call(const char* name, Status runtime_failure, const Body& body) {
  const Call call(name);
  try {
    body();
    return Status{};
  } catch (const Failure<Status>& failure) {
    return failure.status;
  } catch (const Failure<cudaError_t>&) {
    return runtime_failure;
  }
}

// Runs a runtime call that frees something. It frees on a lost device too, so that tests can look
// for leaks on that path.
template <typename Body>
cudaError_t runtime_release(const char* name, const Body& body) {
  const Call call(name);
  try {
    body();
    decline_if_device_lost();
    return cudaSuccess;
  } catch (const Failure<cudaError_t>& failure) {
    if (failure.status != cudaErrorNotReady) {  // which cudaGetLastError does not count as an error
      state().last_error = failure.status;
    }
    return failure.status;
  }
}

template <typename Body>
cudaError_t runtime_call(const char* name, const Body& body) {
  return runtime_release(name, [&] {
    decline_if_device_lost();
    body();
  });
}

template <typename T, typename Handle>
T& create(Handle* handle) {
  auto object = std::make_shared<T>();
  state().objects[object.get()] = {T::kKind, object};
  *handle = static_cast<Handle>(static_cast<void*>(object.get()));
  return *object;
}

template <typename T, typename Status>
std::shared_ptr<T> find(const void* handle, Status if_missing) {
  const auto found = state().objects.find(handle);
  if (found == state().objects.end() || found->second.kind != T::kKind) {
    record_violation(std::string("not a live ").append(T::kKind));
    throw Failure<Status>{if_missing};
  }
  return std::static_pointer_cast<T>(found->second.value);
}

template <typename T, typename Status>
void destroy(const void* handle, Status if_missing) {
  find<T>(handle, if_missing);
  state().objects.erase(handle);
}

}  // namespace standin
