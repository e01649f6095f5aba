#include "os/host.h"

#include "os/windows/win32.h"

// This header needs windows.h before it.
#include <psapi.h>

#include <algorithm>
#include <array>

#include "error/error.h"
#include "os/environment.h"
#include "os/files.h"
#include "text/words.h"

namespace cnnbench::os {
namespace {

// Returns a text under HKEY_LOCAL_MACHINE, or "" if there is none.
std::string registry_text(const wchar_t* key, const wchar_t* name) {
  std::array<wchar_t, 512> text{};
  DWORD bytes = sizeof text;
  return RegGetValueW(HKEY_LOCAL_MACHINE, key, name, RRF_RT_REG_SZ, nullptr, text.data(), &bytes) ==
                 ERROR_SUCCESS
             ? narrow(text.data())
             : "";
}

// These are CPUs of this process's processor group, which holds at most 64. OpenMP's threads stay
// in that group.
DWORD_PTR affinity_mask() {
  DWORD_PTR process = 0;
  DWORD_PTR system = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &process, &system);
  return process != 0 ? process : ~DWORD_PTR{0};
}

}  // namespace

std::string host_name() {
  return narrow(text_from([](wchar_t* text, DWORD size) {
    return GetComputerNameExW(ComputerNameDnsHostname, text, &size) != 0 ? size : 0;
  }));
}

std::string machine_identity() {
  return host_name() + registry_text(LR"(SOFTWARE\Microsoft\Cryptography)", L"MachineGuid");
}

std::string allowed_cpus() {
  return std::to_string(affinity_mask());
}

std::string cpu_name() {
  const std::string name =
      registry_text(LR"(HARDWARE\DESCRIPTION\System\CentralProcessor\0)", L"ProcessorNameString");
  return name.empty() ? "x86-64 CPU" : std::string(trimmed(name));
}

// Windows 11 still calls itself Windows 10 in the registry. A result from Wine must say so.
std::string operating_system() {
  constexpr const wchar_t* kKey = LR"(SOFTWARE\Microsoft\Windows NT\CurrentVersion)";
  constexpr int kFirstBuildOf11 = 22000;
  std::string name = registry_text(kKey, L"ProductName");
  const std::string build = registry_text(kKey, L"CurrentBuildNumber");
  if (name.starts_with("Windows 10") && leading_number(build).value_or(0) >= kFirstBuildOf11) {
    name.replace(0, 10, "Windows 11");
  }
  const bool is_wine =
      GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "wine_get_version") != nullptr;
  return fmt::format("{}{}, build {}", is_wine ? "Wine as " : "", name.empty() ? "Windows" : name,
                     build);
}

int usable_cores(const std::vector<int>& /*other_cpus*/) {
  DWORD bytes = 0;
  GetLogicalProcessorInformation(nullptr, &bytes);
  std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(
      bytes / sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
  GetLogicalProcessorInformation(parts.data(), &bytes);
  const DWORD_PTR allowed = affinity_mask();
  return std::max<int>(std::ranges::count_if(parts,
                                             [&](const auto& part) {
                                               return part.Relationship == RelationProcessorCore &&
                                                      (part.ProcessorMask & allowed) != 0;
                                             }),
                       1);
}

// ullAvailPageFile is what may still be committed, also under a job's limit.
HostMemory host_memory() {
  MEMORYSTATUSEX memory{.dwLength = sizeof memory};
  GlobalMemoryStatusEx(&memory);
  return {memory.ullTotalPhys, std::min(memory.ullAvailPhys, memory.ullAvailPageFile)};
}

size_t peak_resident_bytes() {
  PROCESS_MEMORY_COUNTERS counters{};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return counters.PeakWorkingSetSize;
}

std::vector<std::string> limits_on_nccl() {
  return {};
}

std::string executable_file() {
  return narrow(
      text_from([](wchar_t* text, DWORD size) { return GetModuleFileNameW(nullptr, text, size); }));
}

std::string cache_folder() {
  if (std::string folder = environment("CNNBENCH_CACHE"); !folder.empty()) {
    return folder;
  }
  const std::string caches = environment("LOCALAPPDATA");
  return caches.empty() ? "" : joined(caches, "cnnbench");
}

void Unmap::operator()(void* memory) const {
  VirtualFree(memory, 0, MEM_RELEASE);
}

// Large pages need a privilege that ordinary accounts lack.
Pages allocate_pages(size_t bytes) {
  void* memory = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (memory == nullptr) {
    fail(Status::kOutOfMemory, "the system refused {} of memory: use a smaller --batch_size",
         binary_size(bytes));
  }
  return {memory, Unmap{bytes}};
}

// Windows' heap has no such setting.
FreedMemoryKeeper::FreedMemoryKeeper() = default;
FreedMemoryKeeper::~FreedMemoryKeeper() = default;

}  // namespace cnnbench::os
