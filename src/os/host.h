#pragma once

#include <cstddef>
#include <memory>
#include <string>
#include <vector>

// Facts about the host machine (name, cores, memory, limits), and allocation of host memory.
namespace cnnbench::os {

std::string host_name();
// Returns a text that differs between two machines, even if they have the same host name.
std::string machine_identity();
// The CPUs that this process may run on, as text that is equal for equal sets.
std::string allowed_cpus();
std::string cpu_name();
std::string operating_system();

// Counts the physical cores that this thread may run on, plus those of `other_cpus`, up to the
// cgroup's CPU quota.
int usable_cores(const std::vector<int>& other_cpus = {});

struct HostMemory {
  size_t total_bytes = 0;
  // The memory that can be allocated now without swapping or passing a cgroup or process limit.
  size_t usable_bytes = 0;
};
HostMemory host_memory();

size_t peak_resident_bytes();

// Each limit of this machine or container that is known to stop NCCL, with its remedy: a small
// /dev/shm, and little locked memory where there is InfiniBand.
std::vector<std::string> limits_on_nccl();

// The file of the running program, with links resolved.
std::string executable_file();

// The folder for cached files. It is empty if none is configured and the user has no home.
std::string cache_folder();

// Page-aligned memory, in huge pages where the system allows.
struct Unmap {
  size_t bytes = 0;
  void operator()(void* memory) const;
};
using Pages = std::unique_ptr<void, Unmap>;
Pages allocate_pages(size_t bytes);

// While this object lives, malloc keeps large freed blocks for the next allocation. Getting fresh
// pages from the kernel costs more than most loops over them.
struct FreedMemoryKeeper {
  FreedMemoryKeeper();
  FreedMemoryKeeper(const FreedMemoryKeeper&) = delete;
  FreedMemoryKeeper& operator=(const FreedMemoryKeeper&) = delete;
  ~FreedMemoryKeeper();  // NOLINT(performance-trivially-destructible): it is so only on Windows
};

}  // namespace cnnbench::os
