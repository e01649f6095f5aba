#include "allocation.h"

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

#include "queue.h"
#include "sanitizer.h"
#include "state.h"
#include "stream.h"

namespace standin {
namespace {

constexpr std::size_t kAlignment = 256;
constexpr double kTransferUs = 20;

struct Allocation {
  std::shared_ptr<void> start;
  std::size_t bytes = 0;
  Space space = Space::kDevice;
};

std::map<std::uintptr_t, Allocation>& allocations() {
  static std::map<std::uintptr_t, Allocation> instance;
  return instance;
}

std::uintptr_t address_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

void mark(const Allocation& allocation, void (*hook)(const volatile void*, std::size_t)) {
  if (hook != nullptr && allocation.space == Space::kDevice) {
    hook(allocation.start.get(), allocation.bytes);
  }
}

std::size_t free_bytes() {
  std::size_t bytes = state().card.memory_bytes;
  for (const auto& [address, allocation] : allocations()) {
    bytes -= allocation.space == Space::kDevice ? allocation.bytes : 0;
  }
  return bytes;
}

void* allocate(std::size_t bytes, Space space) {
  forbid_during_capture();
  decline_if(++state().counters.allocations == state().faults.failed_allocation ||
                 (space == Space::kDevice && bytes > free_bytes()),
             cudaErrorMemoryAllocation);
  if (bytes == 0) {
    return nullptr;
  }
  void* start = nullptr;
  decline_if(posix_memalign(&start, kAlignment, bytes) != 0, cudaErrorMemoryAllocation);
  std::memset(start, 0xFF, bytes);  // NaN in every floating-point type
  const Allocation allocation{{start, std::free}, bytes, space};
  mark(allocation, __asan_poison_memory_region);
  allocations()[address_of(start)] = allocation;
  return start;
}

void release(void* start, Space space) {
  if (start == nullptr) {
    return;
  }
  forbid_during_capture();
  const auto found = allocations().find(address_of(start));
  require(found != allocations().end() && found->second.space == space, cudaErrorInvalidValue,
          "not the start of an allocation of this kind");
  wait_for_device();
  allocations().erase(found);
}

void require_direction(cudaMemcpyKind kind, Space to, Space from) {
  require(to != Space::kOverrun && from != Space::kOverrun, cudaErrorInvalidValue,
          "the range leaves its allocation");
  const bool to_device = kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice;
  const bool from_device = kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice;
  const auto fits = [](Space space, bool device) {
    return space == Space::kPinned || (space == Space::kDevice) == device;
  };
  require(kind == cudaMemcpyDefault || (fits(to, to_device) && fits(from, from_device)),
          cudaErrorInvalidValue, "the pointers do not match the direction");
}

// Pinned memory is read and written when the copy runs. Pageable memory is read before the call
// returns and written before it returns, and either may wait for the stream.
void copy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  require(to != nullptr && from != nullptr, cudaErrorInvalidValue, "null pointer");
  const Space to_space = space_of(to, bytes);
  const Space from_space = space_of(from, bytes);
  require_direction(kind, to_space, from_space);
  if (to_space == Space::kPageable || from_space == Space::kPageable) {
    require_no_hang(last_task_outside_capture(stream));
  }
  if (from_space == Space::kPageable) {
    const auto* first = static_cast<const char*>(from);
    const auto staged = std::make_shared<std::vector<char>>(first, first + bytes);
    submit(stream, {[=] { std::memcpy(to, staged->data(), bytes); }, kTransferUs});
  } else {
    submit(stream, {[=] { std::memcpy(to, from, bytes); }, kTransferUs});
  }
  if (to_space == Space::kPageable) {
    wait_for(last_task_outside_capture(stream));
  }
}

}  // namespace

Space space_of(const void* start, std::size_t bytes) {
  const auto after = allocations().upper_bound(address_of(start));
  if (after == allocations().begin()) {
    return Space::kPageable;
  }
  const auto& [address, allocation] = *std::prev(after);
  const std::size_t offset = address_of(start) - address;
  if (offset > allocation.bytes) {
    return Space::kPageable;
  }
  return bytes <= allocation.bytes - offset ? allocation.space : Space::kOverrun;
}

bool on_device(const void* start, std::size_t bytes) {
  const Space space = space_of(start, bytes);
  return space == Space::kDevice || space == Space::kPinned;
}

bool is_aligned(const void* address, std::size_t bytes) {
  return address_of(address) % bytes == 0;
}

DeviceAccess::DeviceAccess() {
  for (const auto& [address, allocation] : allocations()) {
    mark(allocation, __asan_unpoison_memory_region);
  }
}

DeviceAccess::~DeviceAccess() {
  for (const auto& [address, allocation] : allocations()) {
    mark(allocation, __asan_poison_memory_region);
  }
}

std::map<std::string, int> live_allocations() {
  std::map<std::string, int> counts;
  for (const auto& [address, allocation] : allocations()) {
    ++counts[allocation.space == Space::kDevice ? "device memory" : "pinned memory"];
  }
  return counts;
}

void reset_memory() {
  allocations().clear();
}

// A function with C linkage is the same function in every namespace.
extern "C" {

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return runtime_call(__func__, [&] {
    *free = free_bytes();
    *total = state().card.memory_bytes;
  });
}

cudaError_t cudaMalloc(void** pointer, size_t size) {
  return runtime_call(__func__, [&] { *pointer = allocate(size, Space::kDevice); });
}

cudaError_t cudaHostAlloc(void** pointer, size_t size, unsigned /*flags*/) {
  return runtime_call(__func__, [&] { *pointer = allocate(size, Space::kPinned); });
}

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned flags) {
  return runtime_call(__func__, [&] {
    require(space_of(host, 1) == Space::kPinned && flags == 0, cudaErrorInvalidValue,
            "needs pinned memory and flags of 0");
    *device = host;
  });
}

cudaError_t cudaFree(void* pointer) {
  return runtime_release(__func__, [&] { release(pointer, Space::kDevice); });
}

cudaError_t cudaFreeHost(void* pointer) {
  return runtime_release(__func__, [&] { release(pointer, Space::kPinned); });
}

cudaError_t cudaMemcpyAsync(void* dst, const void* src, size_t count, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    if (count > 0) {
      copy(dst, src, count, kind, stream);
    }
  });
}

cudaError_t cudaMemsetAsync(void* pointer, int value, size_t count, cudaStream_t stream) {
  return runtime_call(__func__, [&] {
    if (count > 0) {
      require(on_device(pointer, count), cudaErrorInvalidValue, "not inside one device allocation");
      submit(stream, {[=] { std::memset(pointer, value, count); }, kTransferUs});
    }
  });
}

}  // extern "C"
}  // namespace standin
