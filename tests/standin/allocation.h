// Device and pinned memory: who owns an address.
#pragma once

#include <cstddef>
#include <map>
#include <string>

namespace standin {

enum class Space { kPageable, kPinned, kDevice, kOverrun };

// kOverrun is a range that starts in an allocation and leaves it.
Space space_of(const void* start, std::size_t bytes);

// Whether the device can reach the whole range. With unified addressing, pinned memory is mapped.
bool on_device(const void* start, std::size_t bytes);

bool is_aligned(const void* address, std::size_t bytes);

// Device memory is poisoned for AddressSanitizer except while one of these lives, so that host code
// which dereferences a device pointer is reported.
class DeviceAccess {
 public:
  DeviceAccess();
  ~DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
};

std::map<std::string, int> live_allocations();
void reset_memory();

}  // namespace standin
