#pragma once

#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/cards.h"

// The program links no NVIDIA library. The CUDA back end is a module beside it, one for each major
// version of CUDA, and one process loads one module.
namespace cnnbench {

class CudaModule {
 public:
  // Above zero, `memory_fraction` caps the arena and workspace at that share of the card's memory.
  virtual std::unique_ptr<Backend> open(int gpu_index, double memory_fraction) const = 0;
  // A back end that plans for `card` with the real cuDNN, and cannot bind.
  virtual std::unique_ptr<Backend> describe(const Card& card) const = 0;

 protected:
  ~CudaModule() = default;
};

// The module's one exported function. It returns null to a program of another build.
using CudaModuleEntry = const CudaModule*(const char* build_identity);
constexpr const char* kCudaModuleEntry = "cnnbench_cuda_module";

struct CudaTarget {
  std::string name;
  int compute_capability;
  int driver_cuda_version;  // 12090 for a driver that supports CUDA 12.9
};

// The major versions of CUDA that can run the card on its driver, best first. Fails where none can.
std::vector<int> usable_cuda_majors(const CudaTarget& target);

// Fails with what to install where no module that suits the target loads.
const CudaModule& load_cuda_module(const CudaTarget& target);

}  // namespace cnnbench
