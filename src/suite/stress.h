#pragma once

#include "backend/backend.h"
#include "backend/probe.h"

// Work that is done in order to see whether it comes out right.
namespace cnnbench {

// Told what is being done. It may throw to end it.
using Progress = std::function<void(const std::string& activity)>;

struct MemoryTest {
  size_t wanted_bytes = 0;
  size_t tested_bytes = 0;
  uint64_t wrong_words = 0;
};

// Tests as much of `bytes` as can be had. All is written before any is read, so no cache answers.
MemoryTest test_memory(Probe& probe, size_t bytes, const Progress& progress);

// Convolutions with much arithmetic and few weights, so that comparing leaves the device no rest.
struct BurnInWork {
  Precision precision = Precision::kFp32;
  int64_t batch_size = 1;
  int side = 32;
  int channels = 128;
};

// The batch whose step takes about a tenth of a second at this rate, and that fits with ease.
BurnInWork size_burn_in(const Backend& backend, Precision precision, double flops_per_sec);

struct BurnIn {
  std::vector<double> step_seconds{};
  double seconds = 0;
  double step_flops = 0;
  std::string mismatch{};  // the first, at which it ended; empty for none
};

// Repeats one training step with a rate of zero, at least three times. Every step's loss and
// gradients must have the bits of the first, and the weights must end as they began.
BurnIn burn_in(Backend& backend, const BurnInWork& work, double seconds, const Progress& progress,
               const std::function<void()>& load_begins);

}  // namespace cnnbench
