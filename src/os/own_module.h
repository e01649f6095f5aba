#pragma once

#include "error/error.h"
#include "os/shared_library.h"
#include "os/version.h"

namespace cnnbench::os {

// Calls the one function that a module of ours exports. That function returns null unless the
// module and the program are from the same build, since they share C++ types.
template <class Module>
Module* enter_module(const SharedLibrary& library, const std::string& file,
                     const char* entry_name) {
  auto* entry = library.find<Module*(const char*)>(entry_name);
  Module* module = entry != nullptr ? entry(build_identity()) : nullptr;
  if (module == nullptr) {
    fail(Status::kDevice, "{} is from another build of cnnbench: build the two together", file);
  }
  return module;
}

}  // namespace cnnbench::os
