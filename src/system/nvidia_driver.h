#pragma once

#include <string>
#include <vector>

// What NVIDIA's driver says, asked without linking to it.
namespace cnnbench::system {

struct DriverGpu {
  std::string name;
  int compute_capability = 0;  // 61 for 6.1
};

struct Driver {
  // Why there are no GPUs to use, and the fix. Empty where there are.
  std::string problem;
  int cuda_version = 0;  // the newest that it supports: 12090 for 12.9
  std::vector<DriverGpu> gpus;
};
Driver ask_driver();

// The kernel module's release, as "580.65.06". Empty where it is not loaded.
std::string driver_release();

// What shows that this machine has NVIDIA hardware, working or not. Empty where nothing does.
std::string nvidia_hardware_sign();

}  // namespace cnnbench::system
