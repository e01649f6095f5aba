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

// Each one's version and the file that was really loaded.
struct CudaLibraries {
  std::string cuda;
  std::string cublas;
  std::string cudnn{};
  std::string cudnn_problem{};  // with the fix; empty where it is whole and suits the target
};

class CudaModule {
 public:
  // Above zero, `memory_fraction` caps the arena and workspace at that share of the card's memory.
  virtual std::unique_ptr<Backend> open(int gpu_index, double memory_fraction) const = 0;
  // A back end that plans for `card` with the real cuDNN, and cannot bind.
  virtual std::unique_ptr<Backend> describe(const Card& card) const = 0;
  // Of the GPU that is open.
  virtual std::unique_ptr<Probe> probe() const = 0;
  virtual CudaLibraries libraries(const CudaTarget& target) const = 0;
  // Its version and file, or why there is none. It is apart because one GPU never loads it.
  virtual std::string nccl() const { return "not part of this module"; }

 protected:
  ~CudaModule() = default;
};

// The module's one exported function. It returns null to a program of another build.
using CudaModuleEntry = const CudaModule*(const char* build_identity);
constexpr const char* kCudaModuleEntry = "cnnbench_cuda_module";

struct LoadedModule {
  const CudaModule* module = nullptr;
  std::string file{};
};

// Fails with what to install where no module that suits the target loads.
LoadedModule load_cuda_module(const CudaTarget& target);
// The same for a card that is only described. The process cannot use a real card afterwards.
LoadedModule load_cuda_module_for_planning(const CudaTarget& target);

// The major versions of CUDA that this installation has a module for, newest first.
std::vector<int> installed_cuda_majors();

// Fails with the loader's words.
LoadedModule load_cuda_major(int major);

// What every module and every cuDNN 9 suits, for looking at them where no card can be asked.
CudaTarget any_cuda_target();

}  // namespace cnnbench
