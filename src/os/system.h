#pragma once

#include <string>

// The conventions of the system that the program is built for, and the advice that suits it.
namespace cnnbench::os {

struct System {
  const char* folder_separators;  // the usual one comes first
  char list_separator;            // between the folders of a variable such as PATH
  const char* home_variable;
  const char* gpu_log;          // where the driver logs a GPU's faults
  const char* gpu_reset;        // what cudaErrorLaunchTimeout means here, and its fix
  const char* licence_service;  // what fetches a vGPU's licence
  const char* how_to_get_kernels;
  const char* cuda_runtime;  // how a CUDA module holds NVIDIA's runtime
  bool has_driver_models;    // TCC, WDDM and MCDM
  // Why these cannot be had on this system. They are null where they can.
  const char* why_no_nccl;
  const char* why_no_mpi;
};
extern const System kSystem;

// Quotes a command for a message, and says how to run it with full rights.
std::string as_administrator(const std::string& command);

// Says how to get a CUDA module and its libraries.
std::string how_to_get_cuda(int major);

// The file names of NVIDIA's libraries. `stem` is a name such as "cublasLt" or "cudnn_graph".
std::string cuda_driver_library();
std::string nvml_library();
std::string cuda_library(const std::string& stem, int major);
std::string nvrtc_library(int major);
std::string nvrtc_builtins_library(int major, int minor);
// The reverse of cuda_library, also for a name with a longer version. It is empty for another file.
std::string cuda_library_stem(const std::string& name, int major);

}  // namespace cnnbench::os
