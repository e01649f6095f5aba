#pragma once

#include <cstddef>
#include <memory>
#include <string>

namespace cnnbench::system {

std::string cpu_name();
std::string operating_system();

// Physical cores that this process may run on, and no more than its cgroup's quota allows.
int usable_cores();

struct HostMemory {
  size_t total_bytes = 0;
  // What can be taken now without swapping or passing a cgroup's or the process's limit.
  size_t usable_bytes = 0;
};
HostMemory host_memory();

size_t peak_resident_bytes();

// The folder of the running program, with links resolved.
std::string executable_folder();

// Where files that can be made again are kept. Empty where the user has no home.
std::string cache_folder();

// Page-aligned memory, in huge pages where the system allows.
struct Unmap {
  size_t bytes = 0;
  void operator()(void* memory) const;
};
using Pages = std::unique_ptr<void, Unmap>;
Pages allocate_pages(size_t bytes);

}  // namespace cnnbench::system
