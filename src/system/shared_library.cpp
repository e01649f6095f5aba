#include "system/shared_library.h"

#include <dlfcn.h>

namespace cnnbench::system {

SharedLibrary::SharedLibrary(const std::string& name)
    : handle_(dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)),
      problem_(handle_ == nullptr ? dlerror() : "") {}

void* SharedLibrary::address_of(const char* symbol) const {
  return handle_ == nullptr ? nullptr : dlsym(handle_, symbol);
}

}  // namespace cnnbench::system
