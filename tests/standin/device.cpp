// The runtime's questions about the card, and its errors.
#include <map>
#include <utility>

#include "state.h"

using standin::require;
using standin::runtime_call;
using standin::state;

namespace {

constexpr int kSmClockKhz = 1500000;
constexpr int kMemoryClockKhz = 5000000;

void require_device(int device) {
  require(device == state().card.index, cudaErrorInvalidDevice, "only one device exists");
}

struct ErrorText {
  const char* name;
  const char* meaning;
};

ErrorText text_of(cudaError_t error) {
  static const std::map<cudaError_t, ErrorText> kTexts = {
      {cudaSuccess, {"cudaSuccess", "no error"}},
      {cudaErrorInvalidValue, {"cudaErrorInvalidValue", "invalid argument"}},
      {cudaErrorMemoryAllocation, {"cudaErrorMemoryAllocation", "out of memory"}},
      {cudaErrorInvalidConfiguration, {"cudaErrorInvalidConfiguration", "bad launch size"}},
      {cudaErrorInvalidDevice, {"cudaErrorInvalidDevice", "no such device"}},
      {cudaErrorInvalidResourceHandle, {"cudaErrorInvalidResourceHandle", "bad handle"}},
      {cudaErrorIllegalState, {"cudaErrorIllegalState", "not allowed in this state"}},
      {cudaErrorNotReady, {"cudaErrorNotReady", "device not ready"}},
      {cudaErrorIllegalAddress, {"cudaErrorIllegalAddress", "illegal memory access"}},
      {cudaErrorLaunchTimeout, {"cudaErrorLaunchTimeout", "the work never ends"}},
      {cudaErrorLaunchFailure, {"cudaErrorLaunchFailure", "unspecified launch failure"}},
      {cudaErrorStreamCaptureUnsupported,
       {"cudaErrorStreamCaptureUnsupported", "not allowed during capture"}},
      {cudaErrorStreamCaptureInvalidated,
       {"cudaErrorStreamCaptureInvalidated", "an earlier error spoiled the capture"}},
      {cudaErrorStreamCaptureUnjoined,
       {"cudaErrorStreamCaptureUnjoined", "the capture has an unjoined stream"}},
  };
  const auto found = kTexts.find(error);
  return found != kTexts.end() ? found->second : ErrorText{"cudaError", "see the violations"};
}

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  return runtime_call(__func__, [&] { *count = 1; });
}

cudaError_t cudaSetDevice(int device) {
  return runtime_call(__func__, [&] { require_device(device); });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* prop, int device) {
  return runtime_call(__func__, [&] {
    require_device(device);
    const standin::Card& card = state().card;
    *prop = {};
    card.name.copy(prop->name, sizeof prop->name - 1);
    prop->major = card.compute_capability / 10;
    prop->minor = card.compute_capability % 10;
    prop->multiProcessorCount = card.sm_count;
    prop->totalGlobalMem = card.memory_bytes;
    prop->warpSize = 32;
    prop->maxThreadsPerBlock = 1024;
    prop->maxThreadsPerMultiProcessor = 2048;
    prop->sharedMemPerBlock = prop->sharedMemPerBlockOptin = 49152;
    prop->l2CacheSize = 1 << 20;
    prop->memoryBusWidth = 256;
    prop->canMapHostMemory = prop->unifiedAddressing = 1;
    prop->pciBusID = 1;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return runtime_call(__func__, [&] { *device = state().card.index; });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attr, int device) {
  return runtime_call(__func__, [&] {
    require_device(device);
    if (attr == cudaDevAttrKernelExecTimeout) {
      *value = state().card.watchdog_us > 0 ? 1 : 0;
      return;
    }
    require(attr == cudaDevAttrClockRate || attr == cudaDevAttrMemoryClockRate,
            cudaErrorInvalidValue, "the stand-in knows no such attribute");
    *value = attr == cudaDevAttrClockRate ? kSmClockKhz : kMemoryClockKhz;
  });
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  return cudaDriverGetVersion(version);
}

// It knows only what the caller's own copy of the runtime has returned, and not what a library's
// has.
cudaError_t cudaGetLastError() {
  const standin::Call call(__func__);
  const cudaError_t last = state().last_error;
  state().last_error = last == state().sticky_error ? last : cudaSuccess;
  return last;
}

const char* cudaGetErrorName(cudaError_t error) {
  return text_of(error).name;
}

const char* cudaGetErrorString(cudaError_t error) {
  return text_of(error).meaning;
}
