// A dxgi.dll with one adapter, whose LUID is 77. STANDIN_VIDEO_MEMORY holds the bytes on the card,
// their budget, and the bytes in the host's memory.
#define CINTERFACE
#include <dxgi1_4.h>

#include <cstdlib>
#include <sstream>

namespace {

IDXGIAdapter3Vtbl adapter_calls = {
    .Release = [](IDXGIAdapter3*) { return ULONG{0}; },
    .QueryVideoMemoryInfo =
        [](IDXGIAdapter3*, UINT, DXGI_MEMORY_SEGMENT_GROUP group,
           DXGI_QUERY_VIDEO_MEMORY_INFO* memory) {
          std::istringstream words(std::getenv("STANDIN_VIDEO_MEMORY"));
          words >> memory->CurrentUsage >> memory->Budget;
          if (group == DXGI_MEMORY_SEGMENT_GROUP_NON_LOCAL) {
            words >> memory->CurrentUsage;
          }
          return S_OK;
        }};
IDXGIAdapter3 adapter{&adapter_calls};

IDXGIFactory4Vtbl factory_calls = {.Release = [](IDXGIFactory4*) { return ULONG{0}; },
                                   .EnumAdapterByLuid =
                                       [](IDXGIFactory4*, LUID luid, REFIID, void** found) {
                                         *found = luid.LowPart == 77 ? &adapter : nullptr;
                                         return *found != nullptr ? S_OK : E_FAIL;
                                       }};
IDXGIFactory4 factory{&factory_calls};

}  // namespace

HRESULT CreateDXGIFactory1(REFIID /*kind*/, void** found) {
  *found = &factory;
  return S_OK;
}
