#include "backend/cuda/runtime/runtime.h"

#include <utility>

#include "backend/cuda/runtime/watchdog.h"
#include "error/error.h"
#include "os/environment.h"
#include "os/process.h"
#include "os/stopwatch.h"
#include "os/system.h"
#include "text/words.h"

namespace cnnbench::cuda {
namespace {

constexpr double kDefaultTimeoutSeconds = 60;
// A wait spins for this long before it sleeps, since a sleep could outlast all the steps in flight.
constexpr double kSpinSeconds = 0.002;

bool abandoned = false;
std::function<void()> waiting_checker;

// After a fatal error the CUDA context is unusable.
bool is_fatal(cudaError_t status) {
  return status == cudaErrorECCUncorrectable || status == cudaErrorUnknown ||
         (status >= cudaErrorIllegalAddress && status <= cudaErrorLaunchFailure &&
          status != cudaErrorLaunchOutOfResources);
}

std::string advice(cudaError_t status) {
  if (status == cudaErrorMemoryAllocation) {
    return ". Use a smaller --batch_size, or see in nvidia-smi what else holds memory";
  }
  if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion) {
    return fmt::format(". This build has no kernels for this card: {}",
                       os::kSystem.how_to_get_kernels);
  }
  if (status == cudaErrorLaunchTimeout) {
    return fmt::format(". {}", os::kSystem.gpu_reset);
  }
  // Windows reports a reset with these codes too.
  if (has_watchdog() && (status == cudaErrorLaunchFailure || status == cudaErrorUnknown)) {
    return fmt::format(". The GPU is lost to this run; {} may say why. This is a likely cause: {}",
                       os::kSystem.gpu_log, os::kSystem.gpu_reset);
  }
  return is_fatal(status)
             ? fmt::format(". The GPU is lost to this run; {} may say why", os::kSystem.gpu_log)
             : "";
}

double timeout_seconds() {
  const double asked = leading_number(os::environment("CNNBENCH_GPU_TIMEOUT")).value_or(0);
  return asked > 0 ? asked : kDefaultTimeoutSeconds;
}

// The runtime's own waits have no time limit.
template <class Query>
void poll(const Query& query) {
  const Stopwatch stopwatch;
  cudaError_t status = query();
  for (; status == cudaErrorNotReady; status = query()) {
    if (stopwatch.seconds() < kSpinSeconds) {
      continue;
    }
    if (waiting_checker) {
      const bool before = std::exchange(abandoned, true);
      waiting_checker();
      abandoned = before;
    }
    if (const double limit = timeout_seconds(); stopwatch.seconds() > limit) {
      abandoned = true;
      fail(Status::kDevice,
           "the GPU hangs: its work has not ended after {:g} s. {} may say why; "
           "CNNBENCH_GPU_TIMEOUT sets the limit in seconds",
           limit, os::kSystem.gpu_log);
    }
    os::pause_briefly();
  }
  check(status, "waiting for the GPU");
}

// A copy with pageable memory may block until the stream is idle, with no time limit. So we wait
// for the stream first.
void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  wait_for(stream);
  check(cudaMemcpyAsync(to, from, bytes, kind, stream), "copying between host and GPU");
  wait_for(stream);
}

}  // namespace

void check(cudaError_t status, const char* doing) {
  if (status == cudaSuccess) {
    return;
  }
  abandoned = abandoned || is_fatal(status);
  cudaGetLastError();  // so that a caller who recovers does not meet it again
  fail(status == cudaErrorMemoryAllocation ? Status::kOutOfMemory : Status::kDevice,
       "CUDA failed while {}: {} ({}){}", doing, cudaGetErrorString(status),
       cudaGetErrorName(status), advice(status));
}

bool gpu_is_abandoned() {
  return abandoned;
}

void abandon_gpu() {
  abandoned = true;
}

void forget_abandoned_gpu() {
  abandoned = false;
}

bool can_go_on_after(const Error& error) {
  return !abandoned && error.status() != Status::kOutOfMemory;
}

DeviceMemory allocate(size_t bytes, const char* purpose) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes),
        fmt::format("allocating {} for {}", binary_size(bytes), purpose).c_str());
  return DeviceMemory(memory);
}

MappedMemory allocate_mapped(size_t bytes) {
  void* memory = nullptr;
  check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped), "allocating pinned host memory");
  return MappedMemory(memory);
}

void* device_address(const MappedMemory& memory) {
  void* address = nullptr;
  check(cudaHostGetDevicePointer(&address, memory.get(), 0), "mapping host memory");
  return address;
}

Stream make_stream(Priority priority) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, -static_cast<int>(priority)),
        "creating a stream");
  return Stream(stream);
}

Event make_event(Timing timing) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event,
                                 timing == Timing::kOn ? cudaEventDefault : cudaEventDisableTiming),
        "creating an event");
  return Event(event);
}

void record(const Event& event, cudaStream_t stream) {
  check(cudaEventRecord(event.get(), stream), "recording an event");
}

// In a captured graph, only an event recorded with cudaEventRecordExternal gets a timestamp.
void record_time(const Event& event, cudaStream_t stream, bool captured) {
  check(cudaEventRecordWithFlags(event.get(), stream,
                                 captured ? cudaEventRecordExternal : cudaEventRecordDefault),
        "recording an event");
}

double seconds_between(const Event& start, const Event& end) {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), "reading the GPU's clock");
  return 1e-3 * milliseconds;
}

void wait_for(const Event& event) {
  poll([&] { return cudaEventQuery(event.get()); });
}

void wait_for(cudaStream_t stream) {
  poll([&] { return cudaStreamQuery(stream); });
}

double time_on(cudaStream_t stream, const std::function<void()>& enqueue) {
  const Event start = make_event(Timing::kOn);
  const Event end = make_event(Timing::kOn);
  record(start, stream);
  enqueue();
  record(end, stream);
  wait_for(end);
  return seconds_between(start, end);
}

void check_while_waiting(std::function<void()> checker) {
  waiting_checker = std::move(checker);
}

void upload(void* device, const void* host, size_t bytes, cudaStream_t stream) {
  copy(device, host, bytes, cudaMemcpyHostToDevice, stream);
}

void download(void* host, const void* device, size_t bytes, cudaStream_t stream) {
  copy(host, device, bytes, cudaMemcpyDeviceToHost, stream);
}

}  // namespace cnnbench::cuda
