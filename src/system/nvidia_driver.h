#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What NVIDIA's driver says, asked without linking to it and without making a context.
namespace cnnbench::system {

// Of a MIG instance, these describe the instance and not its card. Zero stands for unknown.
struct DriverGpu {
  std::string name;
  int compute_capability = 0;  // 61 for 6.1
  int index = 0;               // N of --device=gpu:N
  std::string address{};
  std::string uuid{};
  int multiprocessors = 0;
  int clock_khz = 0;
  int memory_clock_khz = 0;
  int memory_bus_bits = 0;
  uint64_t memory_bytes = 0;
};

struct Driver {
  std::string file{};          // of libcuda.so.1; empty where it does not load
  std::string load_problem{};  // in the loader's words
  int start_status = 0;        // of cuInit
  std::string start_status_name{};
  int cuda_version = 0;  // the newest that it supports: 12090 for 12.9
  std::vector<DriverGpu> gpus{};
};
Driver ask_driver();

// The kernel module's release, as "580.65.06". Empty where it is not loaded.
std::string driver_release();

// What shows that this machine has NVIDIA hardware, working or not. Empty where nothing does.
std::string nvidia_hardware_sign();

// The addresses of NVIDIA's GPUs on the PCI bus.
std::vector<std::string> nvidia_pci_addresses();

// CUDA's or NVML's spelling of a PCI address as the kernel's: "0000:3b:00.0".
std::string plain_pci_address(const std::string& address);

}  // namespace cnnbench::system
