#pragma once

#include <string>
#include <vector>

#include "backend/backend.h"
#include "backend/cards.h"
#include "backend/probe.h"

// The program links no NVIDIA library. The CUDA back end is a module beside it or in
// ../lib/cnnbench, one for each major version of CUDA, and one process loads one module.
namespace cnnbench {

struct CudaTarget {
  std::string name;
  int compute_capability;
  int driver_cuda_version;  // 12090 for a driver that supports CUDA 12.9
};

// Each string holds a library's version and, for a shared library, the file that was really loaded.
struct CudaLibraries {
  std::string cuda;
  std::string cublas;
  std::string cudnn{};
  // The message includes the fix. It is empty if cuDNN is complete and suits the target.
  std::string cudnn_problem{};
};

class CudaModule {
 public:
  // Above zero, `memory_fraction` caps the arena and workspace at that share of the card's memory.
  virtual std::unique_ptr<Backend> open(int gpu_index, double memory_fraction) const = 0;
  // Returns a back end that plans for `card` with the real cuDNN. Its executables cannot bind.
  virtual std::unique_ptr<Backend> describe(const Card& card) const = 0;
  // Returns a probe of the GPU that is open.
  virtual std::unique_ptr<Probe> probe() const = 0;
  virtual CudaLibraries libraries(const CudaTarget& target) const = 0;
  // Returns NCCL's version and file, or why there is none. This is separate from `libraries`
  // because a single-GPU run never loads NCCL.
  virtual std::string nccl() const { return "not part of this module"; }

 protected:
  ~CudaModule() = default;
};

// This is the module's only exported function. It returns null if the program is from another
// build.
using CudaModuleEntry = const CudaModule*(const char* build_identity);
constexpr const char* kCudaModuleEntry = "cnnbench_cuda_module";

}  // namespace cnnbench
