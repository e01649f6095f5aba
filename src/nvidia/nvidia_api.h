#pragma once

#include <array>
#include <cstdint>

#include "os/shared_library.h"

// The parts of cuda.h and nvml.h that we use, for builds that have neither.
// tests/standin/driver/headers_test.cpp checks each one against the real header.
namespace cnnbench::nvidia {

// A function that returns a status, of which zero is success.
template <class... Parameters>
struct NvidiaCall {
  const char* name;

  int operator()(const os::SharedLibrary& library, Parameters... arguments) const {
    const auto function = library.find<int(Parameters...)>(name);
    return function != nullptr ? function(arguments...) : kAbsent;
  }

  static constexpr int kAbsent = -1;
};

namespace cu {

constexpr int kStubLibrary = 34;
constexpr int kNoDevice = 100;
constexpr int kInvalidDevice = 101;
constexpr int kSystemNotReady = 802;
constexpr int kDriverMismatch = 803;
constexpr int kCompatibilityUnsupported = 804;
constexpr int kUnknown = 999;

constexpr int kClockKhz = 13;
constexpr int kSmCount = 16;
constexpr int kIsTcc = 35;
constexpr int kMemoryClockKhz = 36;
constexpr int kMemoryBusBits = 37;
constexpr int kCapabilityMajor = 75;
constexpr int kCapabilityMinor = 76;

using Uuid = std::array<uint8_t, 16>;

constexpr NvidiaCall<unsigned> kInit{"cuInit"};
constexpr NvidiaCall<int*> kVersion{"cuDriverGetVersion"};
constexpr NvidiaCall<int, const char**> kErrorName{"cuGetErrorName"};
constexpr NvidiaCall<int*> kCount{"cuDeviceGetCount"};
constexpr NvidiaCall<int*, int> kDevice{"cuDeviceGet"};
constexpr NvidiaCall<char*, int, int> kName{"cuDeviceGetName"};
constexpr NvidiaCall<char*, int, int> kAddress{"cuDeviceGetPCIBusId"};
constexpr NvidiaCall<Uuid*, int> kUuid{"cuDeviceGetUuid_v2"};
constexpr NvidiaCall<char*, unsigned*, int> kLuid{"cuDeviceGetLuid"};
constexpr NvidiaCall<size_t*, int> kMemory{"cuDeviceTotalMem_v2"};
constexpr NvidiaCall<int*, int, int> kAttribute{"cuDeviceGetAttribute"};

}  // namespace cu

namespace nvml {

constexpr int kInsufficientSize = 7;
constexpr int kInsufficientPower = 8;
constexpr int kInterruptProblem = 11;
constexpr int kGpuIsLost = 15;
constexpr int kResetRequired = 16;
constexpr int kVersionMismatch = 18;
constexpr int kUnknownError = 999;

constexpr int kSmClock = 1;
constexpr int kMemoryClock = 2;
constexpr int kDieSensor = 0;
constexpr int kCorrected = 0;
constexpr int kUncorrected = 1;
constexpr int kSinceDriverLoad = 0;
constexpr int kLifetime = 1;
constexpr int kRetiredForCorrected = 0;
constexpr int kRetiredForUncorrected = 1;
constexpr unsigned kRecoveryActionField = 230;
constexpr int kNodeReboot = 2;
constexpr unsigned kMaxNvLinks = 18;
constexpr uint64_t kXidEvent = 0x8;
constexpr int kProhibited = 2;
constexpr int kExclusiveProcess = 3;
constexpr int kPassthrough = 1;
constexpr int kVirtualGpu = 2;
constexpr int kWddm = 0;
constexpr int kTcc = 1;
constexpr int kMcdm = 2;

constexpr uint64_t kPowerCap = 0x4;
constexpr uint64_t kHardwareSlowdown = 0x8;
constexpr uint64_t kSoftwareThermal = 0x20;
constexpr uint64_t kHardwareThermal = 0x40;
constexpr uint64_t kThermal = kSoftwareThermal | kHardwareThermal;
constexpr uint64_t kPowerBrake = 0x80;

using Device = void*;
using EventSet = void*;

struct PciInfo {
  std::array<char, 16> old_address;
  unsigned domain, bus, device, device_id, subsystem_id;
  std::array<char, 32> address;
};

struct Memory {
  unsigned version = sizeof(Memory) | 2U << 24;
  uint64_t total = 0, reserved = 0, free = 0, used = 0;
};

struct Utilization {
  unsigned gpu, memory;
};

struct Process {
  unsigned pid;
  uint64_t used_bytes;
  unsigned gpu_instance, compute_instance;
};

struct Feature {
  int code;
  unsigned licensed;
  std::array<char, 128> information, product;
  unsigned enabled;
  std::array<unsigned, 4> expiry;
};

struct Features {
  int licensable;
  unsigned count;
  std::array<Feature, 3> features;
};

struct SramStatus {
  unsigned version = sizeof(SramStatus) | 1U << 24;
  std::array<uint64_t, 11> counts{};
  unsigned threshold_exceeded = 0;
};

struct FieldValue {
  unsigned field, scope;
  int64_t time, latency;
  int type, status;
  unsigned value, upper_half;
};

struct Event {
  Device device;
  uint64_t type, xid;
  unsigned gpu_instance, compute_instance;
};

using Figure = NvidiaCall<Device, unsigned*>;
using FigureOf = NvidiaCall<Device, int, unsigned*>;

constexpr NvidiaCall<> kInit{"nvmlInit_v2"};
constexpr NvidiaCall<char*, unsigned> kRelease{"nvmlSystemGetDriverVersion"};
constexpr NvidiaCall<unsigned*> kCount{"nvmlDeviceGetCount_v2"};
constexpr NvidiaCall<unsigned, Device*> kDevice{"nvmlDeviceGetHandleByIndex_v2"};
constexpr NvidiaCall<Device, char*, unsigned> kName{"nvmlDeviceGetName"};
constexpr NvidiaCall<Device, char*, unsigned> kUuid{"nvmlDeviceGetUUID"};
constexpr NvidiaCall<Device, PciInfo*> kPci{"nvmlDeviceGetPciInfo_v3"};
constexpr NvidiaCall<Device, Memory*> kMemory{"nvmlDeviceGetMemoryInfo_v2"};
constexpr NvidiaCall<Device, Utilization*> kUtilization{"nvmlDeviceGetUtilizationRates"};
constexpr NvidiaCall<Device, unsigned*, Process*> kProcesses{
    "nvmlDeviceGetComputeRunningProcesses_v3"};
constexpr NvidiaCall<Device, unsigned*, Process*> kGraphicsProcesses{
    "nvmlDeviceGetGraphicsRunningProcesses_v3"};
constexpr NvidiaCall<Device, unsigned*, unsigned*> kDriverModel{"nvmlDeviceGetDriverModel_v2"};
// Before driver 555 there is only this version, which does not know MCDM.
constexpr NvidiaCall<Device, unsigned*, unsigned*> kOldDriverModel{"nvmlDeviceGetDriverModel"};
constexpr Figure kComputeMode{"nvmlDeviceGetComputeMode"};
constexpr Figure kVirtualization{"nvmlDeviceGetVirtualizationMode"};
constexpr NvidiaCall<Device, Features*> kLicences{"nvmlDeviceGetGridLicensableFeatures_v4"};
constexpr NvidiaCall<Device, unsigned*, unsigned*> kMigMode{"nvmlDeviceGetMigMode"};
constexpr NvidiaCall<Device, unsigned*, unsigned*> kEccMode{"nvmlDeviceGetEccMode"};
constexpr NvidiaCall<Device, int, int, uint64_t*> kEccErrors{"nvmlDeviceGetTotalEccErrors"};
constexpr NvidiaCall<Device, unsigned*, unsigned*, unsigned*, unsigned*> kRemappedRows{
    "nvmlDeviceGetRemappedRows"};
constexpr NvidiaCall<Device, int*> kRetirementPending{"nvmlDeviceGetRetiredPagesPendingStatus"};
constexpr NvidiaCall<Device, int, unsigned*, uint64_t*> kRetiredPages{"nvmlDeviceGetRetiredPages"};
constexpr NvidiaCall<Device, SramStatus*> kSramStatus{"nvmlDeviceGetSramEccErrorStatus"};
constexpr NvidiaCall<Device, int, FieldValue*> kFieldValues{"nvmlDeviceGetFieldValues"};
constexpr Figure kPcieReplays{"nvmlDeviceGetPcieReplayCounter"};
constexpr FigureOf kNvLinkState{"nvmlDeviceGetNvLinkState"};
constexpr NvidiaCall<EventSet*> kCreateEvents{"nvmlEventSetCreate"};
constexpr NvidiaCall<Device, uint64_t, EventSet> kRegisterEvents{"nvmlDeviceRegisterEvents"};
constexpr NvidiaCall<EventSet, Event*, unsigned> kWaitForEvent{"nvmlEventSetWait_v2"};
constexpr NvidiaCall<EventSet> kFreeEvents{"nvmlEventSetFree"};
constexpr FigureOf kClock{"nvmlDeviceGetClockInfo"};
constexpr FigureOf kMaxClock{"nvmlDeviceGetMaxClockInfo"};
constexpr FigureOf kTemperature{"nvmlDeviceGetTemperature"};
constexpr Figure kMilliwatts{"nvmlDeviceGetPowerUsage"};
constexpr Figure kPowerLimit{"nvmlDeviceGetEnforcedPowerLimit"};
constexpr Figure kDefaultPowerLimit{"nvmlDeviceGetPowerManagementDefaultLimit"};
constexpr Figure kLinkGeneration{"nvmlDeviceGetCurrPcieLinkGeneration"};
constexpr Figure kLinkWidth{"nvmlDeviceGetCurrPcieLinkWidth"};
constexpr Figure kMaxLinkGeneration{"nvmlDeviceGetMaxPcieLinkGeneration"};
constexpr Figure kMaxLinkWidth{"nvmlDeviceGetMaxPcieLinkWidth"};
constexpr NvidiaCall<Device, uint64_t*> kClockReasons{"nvmlDeviceGetCurrentClocksEventReasons"};
// This is the name of the same function before driver 535.
constexpr NvidiaCall<Device, uint64_t*> kThrottleReasons{
    "nvmlDeviceGetCurrentClocksThrottleReasons"};

}  // namespace nvml
}  // namespace cnnbench::nvidia
