// The driver's CUDA library and NVML in one. Every answer comes from an environment variable
// named for the function and its arguments, as nvmlDeviceGetClockInfo_0_1=1500. Answers that are
// parted by '|' serve one call each, and the last serves the rest. With no variable, the call is
// not supported.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>

#include "nvidia/nvidia_api.h"

namespace {

namespace cu = cnnbench::nvidia::cu;
namespace nvml = cnnbench::nvidia::nvml;

constexpr int kNotSupported = 3;

template <class... Arguments>
std::string key(std::string name, Arguments... arguments) {
  ((name += "_" + std::to_string(reinterpret_cast<intptr_t>(arguments))), ...);
  return name;
}

std::optional<std::string> next_answer(const std::string& name) {
  static std::mutex mutex;
  static std::map<std::string, std::string> remaining;
  const char* all = std::getenv(name.c_str());
  if (all == nullptr) {
    return std::nullopt;
  }
  const std::lock_guard lock(mutex);
  std::string& rest = remaining.try_emplace(name, all).first->second;
  const size_t end = rest.find('|');
  std::string first = rest.substr(0, end);
  rest.erase(0, end == std::string::npos ? 0 : end + 1);
  return first;
}

template <class... Values>
int numbers(const std::string& name, Values*... values) {
  const std::optional<std::string> answer = next_answer(name);
  std::istringstream words(answer.value_or(""));
  (words >> ... >> *values);
  return answer ? 0 : kNotSupported;
}

int text(const std::string& name, char* letters, size_t size) {
  const std::optional<std::string> answer = next_answer(name);
  std::snprintf(letters, size, "%s", answer.value_or("").c_str());
  return answer ? 0 : kNotSupported;
}

int status(const char* name) {
  int value = 0;
  numbers(name, &value);
  return value;
}

}  // namespace

// NOLINTBEGIN(bugprone-macro-parentheses)
#define FIGURE(name)                               \
  int name(nvml::Device device, unsigned* value) { \
    return numbers(key(#name, device), value);     \
  }
#define FIGURE_OF(name)                                         \
  int name(nvml::Device device, int which, unsigned* value) {   \
    return numbers(key(#name, device, intptr_t{which}), value); \
  }
#define MODE(name)                                                  \
  int name(nvml::Device device, unsigned* now, unsigned* pending) { \
    return numbers(key(#name, device), now, pending);               \
  }
// NOLINTEND(bugprone-macro-parentheses)

#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned /*flags*/) {
  return status(__func__);
}
int cuDriverGetVersion(int* version) {
  return numbers(__func__, version);
}
int cuDeviceGetCount(int* count) {
  return numbers(__func__, count);
}
int cuDeviceGet(int* device, int index) {
  *device = index;
  return 0;
}
int cuDeviceGetName(char* name, int size, int device) {
  return text(key(__func__, intptr_t{device}), name, size);
}
int cuDeviceGetPCIBusId(char* address, int size, int device) {
  return text(key(__func__, intptr_t{device}), address, size);
}
int cuDeviceGetUuid_v2(cu::Uuid* uuid, int device) {
  unsigned last = 0;
  const int result = numbers(key(__func__, intptr_t{device}), &last);
  uuid->fill(0xab);
  uuid->back() = last;
  return result;
}
int cuDeviceGetLuid(char* luid, unsigned* /*node_mask*/, int device) {
  return numbers(key(__func__, intptr_t{device}), reinterpret_cast<uint64_t*>(luid));
}
int cuDeviceTotalMem_v2(size_t* bytes, int device) {
  return numbers(key(__func__, intptr_t{device}), bytes);
}
int cuDeviceGetAttribute(int* value, int which, int device) {
  return numbers(key(__func__, intptr_t{device}, intptr_t{which}), value);
}

int nvmlInit_v2() {
  return status(__func__);
}
int nvmlSystemGetDriverVersion(char* release, unsigned size) {
  return text(__func__, release, size);
}
int nvmlDeviceGetCount_v2(unsigned* count) {
  return numbers(__func__, count);
}
int nvmlDeviceGetHandleByIndex_v2(unsigned index, nvml::Device* device) {
  *device = reinterpret_cast<nvml::Device>(uintptr_t{index});
  return status(key(__func__, intptr_t{index}).c_str());
}
int nvmlDeviceGetName(nvml::Device device, char* name, unsigned size) {
  return text(key(__func__, device), name, size);
}
int nvmlDeviceGetUUID(nvml::Device device, char* uuid, unsigned size) {
  return text(key(__func__, device), uuid, size);
}
int nvmlDeviceGetPciInfo_v3(nvml::Device device, nvml::PciInfo* pci) {
  return text(key(__func__, device), pci->address.data(), pci->address.size());
}
int nvmlDeviceGetMemoryInfo_v2(nvml::Device device, nvml::Memory* memory) {
  return numbers(key(__func__, device), &memory->total, &memory->free, &memory->used);
}
int nvmlDeviceGetUtilizationRates(nvml::Device device, nvml::Utilization* busy) {
  return numbers(key(__func__, device), &busy->gpu);
}
int nvmlDeviceGetComputeRunningProcesses_v3(nvml::Device device, unsigned* count,
                                            nvml::Process* processes) {
  return numbers(key(__func__, device), count, &processes[0].pid, &processes[1].pid);
}
int nvmlDeviceGetGraphicsRunningProcesses_v3(nvml::Device device, unsigned* count,
                                             nvml::Process* processes) {
  return numbers(key(__func__, device), count, &processes[0].pid, &processes[1].pid);
}
int nvmlDeviceGetGridLicensableFeatures_v4(nvml::Device device, nvml::Features* list) {
  list->licensable = 1;
  list->count = 1;
  return numbers(key(__func__, device), &list->features[0].enabled, &list->features[0].licensed);
}
int nvmlDeviceGetTotalEccErrors(nvml::Device device, int kind, int span, uint64_t* count) {
  const std::string name = key(__func__, device, intptr_t{kind});
  return numbers(span == nvml::kLifetime ? name + "_lifetime" : name, count);
}
int nvmlDeviceGetRemappedRows(nvml::Device device, unsigned* corrected, unsigned* uncorrected,
                              unsigned* pending, unsigned* failed) {
  return numbers(key(__func__, device), corrected, uncorrected, pending, failed);
}
int nvmlDeviceGetSramEccErrorStatus(nvml::Device device, nvml::SramStatus* sram) {
  return numbers(key(__func__, device), &sram->threshold_exceeded);
}

int nvmlDeviceGetFieldValues(nvml::Device device, int /*count*/, nvml::FieldValue* field) {
  field->status = numbers(key(__func__, device, intptr_t{field->field}), &field->value);
  return 0;
}

int nvmlEventSetCreate(nvml::EventSet* /*events*/) {
  return 0;
}

int nvmlDeviceRegisterEvents(nvml::Device /*device*/, uint64_t /*types*/, nvml::EventSet /*set*/) {
  return std::getenv("nvmlEventSetWait_v2") != nullptr ? 0 : kNotSupported;
}

// An Xid of zero stands for no event.
int nvmlEventSetWait_v2(nvml::EventSet /*events*/, nvml::Event* event, unsigned /*timeout*/) {
  constexpr int kTimeout = 10;
  return numbers(__func__, &event->xid) == 0 && event->xid != 0 ? 0 : kTimeout;
}

// As a driver before release 535, it has only the older name.
int nvmlDeviceGetCurrentClocksThrottleReasons(nvml::Device device, uint64_t* reasons) {
  return numbers(key(__func__, device), reasons);
}

FIGURE(nvmlDeviceGetComputeMode)
FIGURE(nvmlDeviceGetVirtualizationMode)
FIGURE(nvmlDeviceGetPowerUsage)
FIGURE(nvmlDeviceGetEnforcedPowerLimit)
FIGURE(nvmlDeviceGetPowerManagementDefaultLimit)
FIGURE(nvmlDeviceGetCurrPcieLinkGeneration)
FIGURE(nvmlDeviceGetCurrPcieLinkWidth)
FIGURE(nvmlDeviceGetMaxPcieLinkGeneration)
FIGURE(nvmlDeviceGetMaxPcieLinkWidth)
FIGURE(nvmlDeviceGetPcieReplayCounter)
FIGURE_OF(nvmlDeviceGetNvLinkState)
FIGURE_OF(nvmlDeviceGetClockInfo)
FIGURE_OF(nvmlDeviceGetMaxClockInfo)
FIGURE_OF(nvmlDeviceGetTemperature)
MODE(nvmlDeviceGetDriverModel)
MODE(nvmlDeviceGetMigMode)
MODE(nvmlDeviceGetEccMode)

}  // extern "C"
#pragma GCC visibility pop
