// Without a driver, cuDNN silently leaves out the engines that it compiles at run time, which are
// often its first choices. `plan --card` loads this library in the driver's place.
//
// These are the calls with which cuDNN loads a kernel that it has compiled. They succeed and load
// nothing. Every other call fails with CUDA_ERROR_NO_DEVICE.
#include <cuda.h>

namespace {

// The handle is never followed, but it must not be null.
template <class Handle>
CUresult give_handle(Handle* handle) {
  static int anything = 0;
  *handle = reinterpret_cast<Handle>(&anything);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult cuLibraryLoadData(CUlibrary* library, const void*, CUjit_option*, void**, unsigned,
                           CUlibraryOption*, void**, unsigned) {
  return give_handle(library);
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary, const char*) {
  return give_handle(kernel);
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel) {
  return give_handle(function);
}

CUresult cuKernelSetAttribute(CUfunction_attribute, int, CUkernel, CUdevice) {
  return CUDA_SUCCESS;
}

CUresult cuLibraryUnload(CUlibrary) {
  return CUDA_SUCCESS;
}

CUresult cuModuleLoadData(CUmodule* module, const void*) {
  return give_handle(module);
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void*, unsigned, CUjit_option*, void**) {
  return give_handle(module);
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule, const char*) {
  return give_handle(function);
}

CUresult cuFuncSetAttribute(CUfunction, CUfunction_attribute, int) {
  return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule) {
  return CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult, const char** name) {
  *name = "CUDA_ERROR_NO_DEVICE";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult, const char** text) {
  *text = "the driver is a stub for planning, which has no device";
  return CUDA_SUCCESS;
}
