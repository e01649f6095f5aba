#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

namespace cnnbench::system {

std::string host_name();
std::string cpu_name();
std::string operating_system();

// Physical cores that this thread may run on, with those of `other_cpus`, and no more than the
// cgroup's quota allows.
int usable_cores(const std::vector<int>& other_cpus = {});

struct HostMemory {
  size_t total_bytes = 0;
  // What can be taken now without swapping or passing a cgroup's or the process's limit.
  size_t usable_bytes = 0;
};
HostMemory host_memory();

size_t peak_resident_bytes();

// Each limit of this machine or container that is known to stop NCCL, with its remedy: a small
// /dev/shm, and little locked memory where there is InfiniBand.
std::vector<std::string> limits_on_nccl();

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

// While one lives, large blocks that are freed serve the next allocation. Getting fresh pages from
// the kernel costs more than most loops over them.
struct FreedMemoryKeeper {
  FreedMemoryKeeper();
  FreedMemoryKeeper(const FreedMemoryKeeper&) = delete;
  FreedMemoryKeeper& operator=(const FreedMemoryKeeper&) = delete;
  ~FreedMemoryKeeper();
};

}  // namespace cnnbench::system
