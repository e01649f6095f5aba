#pragma once

#include "validate/stress.h"

// Measures the best rates that a device reaches, for comparison with its peak rates.
namespace cnnbench {

struct GemmRate {
  int size = 0;  // the side of the square matrices
  double flops_per_sec = 0;
};

// The matrices double in size until one GEMM takes long enough to fill the device.
GemmRate measure_gemm(Backend& backend, Precision precision, const Progress& progress,
                      int largest_size = 8192, int first_size = 256);

// Counts both the bytes read and the bytes written by a copy, as a card's peak bandwidth does.
double memory_bytes_per_sec(Probe& probe, size_t usable_bytes);

struct HostCopies {
  double from_host_bytes_per_sec = 0;
  double to_host_bytes_per_sec = 0;
};
HostCopies measure_host_copies(Probe& probe, size_t usable_bytes);

}  // namespace cnnbench
