#pragma once

#include "backend/cuda_module.h"

// Finds and loads the CUDA module that suits a card and its driver.
namespace cnnbench {

struct LoadedModule {
  const CudaModule* module = nullptr;
  std::string file{};
  std::string passed_over{};  // why a newer module that is installed did not load
};

// If no suitable module loads, it fails with a message that says what to install.
LoadedModule load_cuda_module(const CudaTarget& target);
// Like load_cuda_module, for `plan --card`. The process cannot use a real card afterwards.
LoadedModule load_cuda_module_for_planning(const CudaTarget& target);

// Returns the major versions of CUDA that this installation has a module for, newest first.
std::vector<int> installed_cuda_majors();

// Loads the module for one major version of CUDA, or fails with the dynamic loader's message.
LoadedModule load_cuda_major(int major);

// A target that every module and every cuDNN 9 supports. It is used to inspect them without a card.
CudaTarget any_cuda_target();

}  // namespace cnnbench
