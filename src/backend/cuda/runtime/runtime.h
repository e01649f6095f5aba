#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <memory>
#include <type_traits>

#include "error/error.h"

// This file wraps the CUDA runtime with owning handles, exceptions, and waits that have a time
// limit.
namespace cnnbench::cuda {

// Fails with Status::kOutOfMemory or Status::kDevice. `doing` completes "while ...".
void check(cudaError_t status, const char* doing);

// Once a GPU has hung or been lost, freeing anything on it could block for ever, so nothing is
// freed.
bool gpu_is_abandoned();
void abandon_gpu();
void forget_abandoned_gpu();
// Whether another method may be tried: the GPU still works and memory has not run out.
bool can_go_on_after(const Error& error);

template <auto kDestroy>
struct Destroy {
  template <class Handle>
  void operator()(Handle handle) const {
    if (!gpu_is_abandoned()) {
      kDestroy(handle);
    }
  }
};

template <class Handle, auto kDestroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroy<kDestroy>>;

using DeviceMemory = Owned<void*, cudaFree>;
using MappedMemory = Owned<void*, cudaFreeHost>;
using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;

DeviceMemory allocate(size_t bytes, const char* purpose);
// Host memory that kernels can reach, at device_address(memory).
MappedMemory allocate_mapped(size_t bytes);
void* device_address(const MappedMemory& memory);

// The blocks of a stream with higher priority start before the waiting blocks of other streams.
enum class Priority { kLow, kHigh, kHighest };
Stream make_stream(Priority priority = Priority::kLow);
enum class Timing { kOn, kOff };
Event make_event(Timing timing);
void record(const Event& event, cudaStream_t stream);
// Records an event that will be timed. It also works while the stream is being captured.
void record_time(const Event& event, cudaStream_t stream, bool captured);
// Both events must have completed.
double seconds_between(const Event& start, const Event& end);

// Both waits fail after CNNBENCH_GPU_TIMEOUT seconds, 60 by default.
void wait_for(const Event& event);
void wait_for(cudaStream_t stream);

// Calls `enqueue`, waits, and returns the seconds that its work took on the stream.
double time_on(cudaStream_t stream, const std::function<void()>& enqueue);

// From now on, long waits call `checker` repeatedly. If it throws, the GPU is abandoned.
void check_while_waiting(std::function<void()> checker);

// Both copies run after the stream's earlier work, and return when the copy is done.
void upload(void* device, const void* host, size_t bytes, cudaStream_t stream);
void download(void* host, const void* device, size_t bytes, cudaStream_t stream);

}  // namespace cnnbench::cuda
