#include <cuda.h>
#include <gtest/gtest.h>
#include <nvml.h>

#include <cstddef>
#include <vector>

#include "nvidia/nvidia_api.h"

namespace cnnbench::nvidia {
namespace {

// A value's size or, made negative, the size of what it points to. A handle is a value.
template <class T>
int passed_size() {
  if constexpr (std::is_pointer_v<T> && !std::is_same_v<T, nvml::Device> &&
                !std::is_same_v<T, nvmlDevice_t> && !std::is_same_v<T, nvmlEventSet_t>) {
    return -static_cast<int>(sizeof(std::remove_pointer_t<T>));  // NOLINT: of pointers too
  } else {
    return sizeof(T);  // NOLINT: of handles too
  }
}

template <class... Parameters>
std::vector<int> sizes(NvidiaCall<Parameters...> /*call*/) {
  return {passed_size<Parameters>()...};
}

template <class Result, class... Parameters>
std::vector<int> sizes(Result (* /*function*/)(Parameters...)) {
  static_assert(sizeof(Result) == sizeof(int));
  return {passed_size<Parameters>()...};
}

#define EXPECT_CALL_IS(ours, theirs)  \
  EXPECT_STREQ((ours).name, #theirs); \
  EXPECT_EQ(sizes(ours), sizes(decltype(&(theirs)){})) << #theirs

#define EXPECT_MEMBER_IS(Ours, member, Theirs, theirs)         \
  EXPECT_EQ(offsetof(Ours, member), offsetof(Theirs, theirs)); \
  EXPECT_EQ(sizeof(Ours::member), sizeof(Theirs::theirs))

TEST(CudaHeader, HasOurValues) {
  EXPECT_EQ(cu::kStubLibrary, CUDA_ERROR_STUB_LIBRARY);
  EXPECT_EQ(cu::kNoDevice, CUDA_ERROR_NO_DEVICE);
  EXPECT_EQ(cu::kInvalidDevice, CUDA_ERROR_INVALID_DEVICE);
  EXPECT_EQ(cu::kSystemNotReady, CUDA_ERROR_SYSTEM_NOT_READY);
  EXPECT_EQ(cu::kDriverMismatch, CUDA_ERROR_SYSTEM_DRIVER_MISMATCH);
  EXPECT_EQ(cu::kCompatibilityUnsupported, CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE);
  EXPECT_EQ(cu::kUnknown, CUDA_ERROR_UNKNOWN);
  EXPECT_EQ(cu::kClockKhz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE);
  EXPECT_EQ(cu::kSmCount, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  EXPECT_EQ(cu::kIsTcc, CU_DEVICE_ATTRIBUTE_TCC_DRIVER);
  EXPECT_EQ(cu::kMemoryClockKhz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE);
  EXPECT_EQ(cu::kMemoryBusBits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH);
  EXPECT_EQ(cu::kCapabilityMajor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(cu::kCapabilityMinor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

TEST(CudaHeader, HasOurFunctions) {
  EXPECT_CALL_IS(cu::kInit, cuInit);
  EXPECT_CALL_IS(cu::kVersion, cuDriverGetVersion);
  EXPECT_CALL_IS(cu::kErrorName, cuGetErrorName);
  EXPECT_CALL_IS(cu::kCount, cuDeviceGetCount);
  EXPECT_CALL_IS(cu::kDevice, cuDeviceGet);
  EXPECT_CALL_IS(cu::kName, cuDeviceGetName);
  EXPECT_CALL_IS(cu::kAddress, cuDeviceGetPCIBusId);
  EXPECT_CALL_IS(cu::kUuid, cuDeviceGetUuid_v2);
  EXPECT_CALL_IS(cu::kLuid, cuDeviceGetLuid);
  EXPECT_CALL_IS(cu::kMemory, cuDeviceTotalMem_v2);
  EXPECT_CALL_IS(cu::kAttribute, cuDeviceGetAttribute);
}

TEST(NvmlHeader, HasOurValues) {
  EXPECT_EQ(nvml::kVersionMismatch, NVML_ERROR_LIB_RM_VERSION_MISMATCH);
  EXPECT_EQ(nvml::kInsufficientSize, NVML_ERROR_INSUFFICIENT_SIZE);
  EXPECT_EQ(nvml::kInsufficientPower, NVML_ERROR_INSUFFICIENT_POWER);
  EXPECT_EQ(nvml::kInterruptProblem, NVML_ERROR_IRQ_ISSUE);
  EXPECT_EQ(nvml::kGpuIsLost, NVML_ERROR_GPU_IS_LOST);
  EXPECT_EQ(nvml::kResetRequired, NVML_ERROR_RESET_REQUIRED);
  EXPECT_EQ(nvml::kLifetime, NVML_AGGREGATE_ECC);
  EXPECT_EQ(nvml::kRetiredForCorrected, NVML_PAGE_RETIREMENT_CAUSE_MULTIPLE_SINGLE_BIT_ECC_ERRORS);
  EXPECT_EQ(nvml::kRetiredForUncorrected, NVML_PAGE_RETIREMENT_CAUSE_DOUBLE_BIT_ECC_ERROR);
  EXPECT_EQ(nvml::kRecoveryActionField, NVML_FI_DEV_GET_GPU_RECOVERY_ACTION);
  EXPECT_EQ(nvml::kNodeReboot, NVML_GPU_RECOVERY_ACTION_NODE_REBOOT);
  EXPECT_EQ(nvml::kMaxNvLinks, NVML_NVLINK_MAX_LINKS);
  EXPECT_EQ(nvml::kXidEvent, nvmlEventTypeXidCriticalError);
  EXPECT_EQ(nvml::SramStatus().version, nvmlEccSramErrorStatus_v1);
  EXPECT_EQ(nvml::kSmClock, NVML_CLOCK_SM);
  EXPECT_EQ(nvml::kMemoryClock, NVML_CLOCK_MEM);
  EXPECT_EQ(nvml::kDieSensor, NVML_TEMPERATURE_GPU);
  EXPECT_EQ(nvml::kCorrected, NVML_MEMORY_ERROR_TYPE_CORRECTED);
  EXPECT_EQ(nvml::kUncorrected, NVML_MEMORY_ERROR_TYPE_UNCORRECTED);
  EXPECT_EQ(nvml::kSinceDriverLoad, NVML_VOLATILE_ECC);
  EXPECT_EQ(nvml::kProhibited, NVML_COMPUTEMODE_PROHIBITED);
  EXPECT_EQ(nvml::kExclusiveProcess, NVML_COMPUTEMODE_EXCLUSIVE_PROCESS);
  EXPECT_EQ(nvml::kPassthrough, NVML_GPU_VIRTUALIZATION_MODE_PASSTHROUGH);
  EXPECT_EQ(nvml::kVirtualGpu, NVML_GPU_VIRTUALIZATION_MODE_VGPU);
  EXPECT_EQ(nvml::kWddm, NVML_DRIVER_WDDM);
  EXPECT_EQ(nvml::kTcc, NVML_DRIVER_WDM);
  EXPECT_EQ(nvml::kMcdm, NVML_DRIVER_MCDM);
  EXPECT_EQ(nvml::kPowerCap, nvmlClocksEventReasonSwPowerCap);
  EXPECT_EQ(nvml::kHardwareSlowdown, nvmlClocksThrottleReasonHwSlowdown);
  EXPECT_EQ(nvml::kSoftwareThermal, nvmlClocksEventReasonSwThermalSlowdown);
  EXPECT_EQ(nvml::kHardwareThermal, nvmlClocksThrottleReasonHwThermalSlowdown);
  EXPECT_EQ(nvml::kPowerBrake, nvmlClocksThrottleReasonHwPowerBrakeSlowdown);
  EXPECT_EQ(nvml::Memory().version, nvmlMemory_v2);
}

TEST(NvmlHeader, HasOurFunctions) {
  EXPECT_CALL_IS(nvml::kInit, nvmlInit_v2);
  EXPECT_CALL_IS(nvml::kRelease, nvmlSystemGetDriverVersion);
  EXPECT_CALL_IS(nvml::kCount, nvmlDeviceGetCount_v2);
  EXPECT_CALL_IS(nvml::kDevice, nvmlDeviceGetHandleByIndex_v2);
  EXPECT_CALL_IS(nvml::kName, nvmlDeviceGetName);
  EXPECT_CALL_IS(nvml::kUuid, nvmlDeviceGetUUID);
  EXPECT_CALL_IS(nvml::kPci, nvmlDeviceGetPciInfo_v3);
  EXPECT_CALL_IS(nvml::kMemory, nvmlDeviceGetMemoryInfo_v2);
  EXPECT_CALL_IS(nvml::kUtilization, nvmlDeviceGetUtilizationRates);
  EXPECT_CALL_IS(nvml::kProcesses, nvmlDeviceGetComputeRunningProcesses_v3);
  EXPECT_CALL_IS(nvml::kGraphicsProcesses, nvmlDeviceGetGraphicsRunningProcesses_v3);
  EXPECT_CALL_IS(nvml::kDriverModel, nvmlDeviceGetDriverModel_v2);
  EXPECT_CALL_IS(nvml::kComputeMode, nvmlDeviceGetComputeMode);
  EXPECT_CALL_IS(nvml::kVirtualization, nvmlDeviceGetVirtualizationMode);
  EXPECT_CALL_IS(nvml::kLicences, nvmlDeviceGetGridLicensableFeatures_v4);
  EXPECT_CALL_IS(nvml::kMigMode, nvmlDeviceGetMigMode);
  EXPECT_CALL_IS(nvml::kEccMode, nvmlDeviceGetEccMode);
  EXPECT_CALL_IS(nvml::kEccErrors, nvmlDeviceGetTotalEccErrors);
  EXPECT_CALL_IS(nvml::kRemappedRows, nvmlDeviceGetRemappedRows);
  EXPECT_CALL_IS(nvml::kRetirementPending, nvmlDeviceGetRetiredPagesPendingStatus);
  EXPECT_CALL_IS(nvml::kRetiredPages, nvmlDeviceGetRetiredPages);
  EXPECT_CALL_IS(nvml::kSramStatus, nvmlDeviceGetSramEccErrorStatus);
  EXPECT_CALL_IS(nvml::kFieldValues, nvmlDeviceGetFieldValues);
  EXPECT_CALL_IS(nvml::kPcieReplays, nvmlDeviceGetPcieReplayCounter);
  EXPECT_CALL_IS(nvml::kNvLinkState, nvmlDeviceGetNvLinkState);
  EXPECT_CALL_IS(nvml::kCreateEvents, nvmlEventSetCreate);
  EXPECT_CALL_IS(nvml::kRegisterEvents, nvmlDeviceRegisterEvents);
  EXPECT_CALL_IS(nvml::kWaitForEvent, nvmlEventSetWait_v2);
  EXPECT_CALL_IS(nvml::kFreeEvents, nvmlEventSetFree);
  EXPECT_CALL_IS(nvml::kClock, nvmlDeviceGetClockInfo);
  EXPECT_CALL_IS(nvml::kMaxClock, nvmlDeviceGetMaxClockInfo);
  EXPECT_CALL_IS(nvml::kTemperature, nvmlDeviceGetTemperature);
  EXPECT_CALL_IS(nvml::kMilliwatts, nvmlDeviceGetPowerUsage);
  EXPECT_CALL_IS(nvml::kPowerLimit, nvmlDeviceGetEnforcedPowerLimit);
  EXPECT_CALL_IS(nvml::kDefaultPowerLimit, nvmlDeviceGetPowerManagementDefaultLimit);
  EXPECT_CALL_IS(nvml::kLinkGeneration, nvmlDeviceGetCurrPcieLinkGeneration);
  EXPECT_CALL_IS(nvml::kLinkWidth, nvmlDeviceGetCurrPcieLinkWidth);
  EXPECT_CALL_IS(nvml::kMaxLinkGeneration, nvmlDeviceGetMaxPcieLinkGeneration);
  EXPECT_CALL_IS(nvml::kMaxLinkWidth, nvmlDeviceGetMaxPcieLinkWidth);
  EXPECT_CALL_IS(nvml::kClockReasons, nvmlDeviceGetCurrentClocksEventReasons);
  EXPECT_CALL_IS(nvml::kThrottleReasons, nvmlDeviceGetCurrentClocksThrottleReasons);
}

TEST(NvmlHeader, HasOurLayouts) {
  EXPECT_MEMBER_IS(nvml::PciInfo, address, nvmlPciInfo_t, busId);
  EXPECT_MEMBER_IS(nvml::PciInfo, device_id, nvmlPciInfo_t, pciDeviceId);
  EXPECT_MEMBER_IS(nvml::SramStatus, threshold_exceeded, nvmlEccSramErrorStatus_t,
                   bThresholdExceeded);
  EXPECT_MEMBER_IS(nvml::FieldValue, field, nvmlFieldValue_t, fieldId);
  EXPECT_MEMBER_IS(nvml::FieldValue, status, nvmlFieldValue_t, nvmlReturn);
  EXPECT_MEMBER_IS(nvml::FieldValue, value, nvmlFieldValue_t, value.uiVal);
  EXPECT_MEMBER_IS(nvml::Event, xid, nvmlEventData_t, eventData);
  EXPECT_MEMBER_IS(nvml::Memory, version, nvmlMemory_v2_t, version);
  EXPECT_MEMBER_IS(nvml::Memory, total, nvmlMemory_v2_t, total);
  EXPECT_MEMBER_IS(nvml::Memory, free, nvmlMemory_v2_t, free);
  EXPECT_MEMBER_IS(nvml::Memory, used, nvmlMemory_v2_t, used);
  EXPECT_MEMBER_IS(nvml::Utilization, gpu, nvmlUtilization_t, gpu);
  EXPECT_MEMBER_IS(nvml::Process, pid, nvmlProcessInfo_t, pid);
  EXPECT_MEMBER_IS(nvml::Feature, licensed, nvmlGridLicensableFeature_t, featureState);
  EXPECT_MEMBER_IS(nvml::Feature, enabled, nvmlGridLicensableFeature_t, featureEnabled);
  EXPECT_MEMBER_IS(nvml::Features, licensable, nvmlGridLicensableFeatures_t,
                   isGridLicenseSupported);
  EXPECT_MEMBER_IS(nvml::Features, count, nvmlGridLicensableFeatures_t, licensableFeaturesCount);
  EXPECT_MEMBER_IS(nvml::Features, features, nvmlGridLicensableFeatures_t, gridLicensableFeatures);
}

}  // namespace
}  // namespace cnnbench::nvidia
