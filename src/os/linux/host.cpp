#include "os/host.h"

#include <malloc.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <set>

#include "error/error.h"
#include "os/environment.h"
#include "os/linux/system_files.h"
#include "text/words.h"

namespace cnnbench::os {
namespace {

// Returns the folders of this process's cgroup and its ancestors, both in cgroup v2 and in the v1
// tree of `controller`.
std::vector<std::string> cgroup_folders(const std::string& controller) {
  std::vector<std::string> folders;
  for (const std::string& line : read_lines("/proc/self/cgroup")) {
    const std::vector<std::string> parts = split(line, ':');
    if (parts.size() < 3 ||
        !(parts[1].empty() || std::ranges::count(split(parts[1], ','), controller) > 0)) {
      continue;
    }
    std::string folder = "/sys/fs/cgroup/" + parts[1];
    for (const std::string& name : split(line.substr(parts[0].size() + parts[1].size() + 2), '/')) {
      folder += name + "/";
      folders.push_back(folder);
    }
  }
  return folders;
}

double number_in(const std::string& path, double fallback) {
  return leading_number(first_line(path)).value_or(fallback);
}

double cpu_quota() {
  double cores = INFINITY;
  for (const std::string& folder : cgroup_folders("cpu")) {
    const std::vector<std::string> limit = split(first_line(folder + "cpu.max"), ' ');
    const double quota =
        leading_number(limit[0]).value_or(number_in(folder + "cpu.cfs_quota_us", 0));
    const double period =
        leading_number(limit.back()).value_or(number_in(folder + "cpu.cfs_period_us", 0));
    if (quota > 0 && period > 0) {
      cores = std::min(cores, quota / period);
    }
  }
  return cores;
}

size_t physical_cores_allowed(const std::vector<int>& other_cpus) {
  constexpr int kMaxCpus = 8192;
  std::vector<cpu_set_t> allowed(kMaxCpus / CPU_SETSIZE);
  const size_t bytes = allowed.size() * sizeof(cpu_set_t);
  sched_getaffinity(0, bytes, allowed.data());
  std::set<std::string> cores;
  for (int cpu = 0; cpu < kMaxCpus; ++cpu) {
    if (CPU_ISSET_S(cpu, bytes, allowed.data()) || std::ranges::count(other_cpus, cpu) > 0) {
      const std::string siblings = first_line(
          fmt::format("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu));
      cores.insert(siblings.empty() ? std::to_string(cpu) : siblings);
    }
  }
  return cores.size();
}

double kibibytes(const std::string& path, const std::string& key, double fallback_bytes) {
  return leading_number(field(path, key)).value_or(fallback_bytes / 1024) * 1024;
}

// Page cache counts towards a cgroup's use but is given up on demand, so only the rest is taken
// off.
double cgroup_memory_left() {
  double left = INFINITY;
  for (const std::string& folder : cgroup_folders("memory")) {
    const double limit =
        number_in(folder + "memory.max", number_in(folder + "memory.limit_in_bytes", INFINITY));
    const std::string usage = folder + "memory.stat";
    const double used =
        leading_number(field(usage, "anon ") + field(usage, "total_rss ")).value_or(0);
    left = std::min(left, limit - used);
  }
  return left;
}

double address_space_left() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) {
    return INFINITY;
  }
  return limit.rlim_cur - kibibytes("/proc/self/status", "VmSize", 0);
}

// The last mount on a folder hides the others. The kernel gives the size in KiB, and omits the
// default of half the memory. A size of 0 means no limit.
double shared_memory_bytes() {
  double size_kib = 0;
  for (const std::string& line : read_lines("/proc/self/mounts")) {
    const std::vector<std::string> columns = split(line, ' ');
    if (columns.size() > 3 && columns[1] == "/dev/shm") {
      const size_t option = columns[3].find(",size=");
      size_kib = option == std::string::npos
                     ? 0
                     : leading_number(columns[3].substr(option + 6)).value_or(0);
    }
  }
  return size_kib > 0 ? size_kib * 1024 : INFINITY;
}

}  // namespace

std::string host_name() {
  utsname names{};
  uname(&names);
  return names.nodename;
}

std::string machine_identity() {
  return host_name() + first_line("/proc/sys/kernel/random/boot_id");
}

std::string allowed_cpus() {
  return field("/proc/self/status", "Cpus_allowed_list");
}

std::string cpu_name() {
  const std::string name = field("/proc/cpuinfo", "model name");
  return name.empty() ? "x86-64 CPU" : name;
}

std::string operating_system() {
  utsname names{};
  uname(&names);
  std::string distribution = field("/etc/os-release", "PRETTY_NAME=");
  std::erase(distribution, '"');
  return fmt::format("{}{}{} {}", distribution, distribution.empty() ? "" : ", ", names.sysname,
                     names.release);
}

// The quota is rounded down, because threads that exceed it are all stalled for the rest of the
// quota's period.
int usable_cores(const std::vector<int>& other_cpus) {
  return static_cast<int>(
      std::max(std::min<double>(physical_cores_allowed(other_cpus), cpu_quota()), 1.0));
}

HostMemory host_memory() {
  const double installed = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  const double total = kibibytes("/proc/meminfo", "MemTotal", installed);
  const double usable = std::min({kibibytes("/proc/meminfo", "MemAvailable", total),
                                  cgroup_memory_left(), address_space_left()});
  return {static_cast<size_t>(total), static_cast<size_t>(std::max(usable, 0.0))};
}

size_t peak_resident_bytes() {
  // getrusage would also count the parent's memory at the time of the fork.
  return static_cast<size_t>(kibibytes("/proc/self/status", "VmHWM", 0));
}

// NVIDIA asks for 1 GiB of shared memory and no limit on locked memory. Only InfiniBand's buffers
// count against the latter.
std::vector<std::string> limits_on_nccl() {
  constexpr double kEnoughBytes = 1 << 30;
  std::vector<std::string> limits;
  if (const double shared = shared_memory_bytes(); shared < kEnoughBytes) {
    limits.push_back(fmt::format(
        "/dev/shm holds only {}, which can be too little for NCCL: give docker run --shm-size=1g",
        binary_size(shared)));
  }
  const double locked =
      leading_number(field("/proc/self/limits", "Max locked memory")).value_or(INFINITY);
  if (locked < kEnoughBytes && !folder_names("/sys/class/infiniband").empty()) {
    limits.push_back(
        fmt::format("Only {} of memory may be locked, which can be too little for NCCL over "
                    "InfiniBand: run 'ulimit -l unlimited', or give docker run --ulimit memlock=-1",
                    binary_size(locked)));
  }
  return limits;
}

std::string executable_file() {
  std::error_code no_proc;
  return std::filesystem::read_symlink("/proc/self/exe", no_proc);
}

std::string cache_folder() {
  if (std::string folder = environment("CNNBENCH_CACHE"); !folder.empty()) {
    return folder;
  }
  if (const std::string caches = environment("XDG_CACHE_HOME"); !caches.empty()) {
    return caches + "/cnnbench";
  }
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/cnnbench";
}

void Unmap::operator()(void* memory) const {
  munmap(memory, bytes);
}

Pages allocate_pages(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    fail(Status::kOutOfMemory, "the system refused {} of memory: use a smaller --batch_size",
         binary_size(bytes));
  }
  madvise(memory, bytes, MADV_HUGEPAGE);
  return {memory, Unmap{bytes}};
}

FreedMemoryKeeper::FreedMemoryKeeper() {
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, -1);
}

// These are glibc's defaults.
FreedMemoryKeeper::~FreedMemoryKeeper() {
  mallopt(M_MMAP_MAX, 65536);
  mallopt(M_TRIM_THRESHOLD, 128 * 1024);
  malloc_trim(0);
}

}  // namespace cnnbench::os
