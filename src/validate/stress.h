#pragma once

#include "backend/backend.h"
#include "backend/probe.h"

// Stress tests that look for wrong results: the memory test and the burn-in.
namespace cnnbench {

// Called with the current activity. It may throw to stop the work.
using Progress = std::function<void(const std::string& activity)>;

struct MemoryTest {
  size_t wanted_bytes = 0;
  size_t tested_bytes = 0;
  uint64_t wrong_words = 0;
  uint64_t spilled_bytes = 0;  // see nvidia::spilled_bytes
};

// Tests as much of `bytes` as can be allocated. All blocks are written before any is read, so that
// reads do not come from a cache.
MemoryTest test_memory(Probe& probe, size_t bytes, const Progress& progress);

// The burn-in's network. It has much arithmetic and few weights, so that the device hardly idles
// while the host compares gradients.
struct BurnInWork {
  Precision precision = Precision::kFp32;
  int64_t batch_size = 1;
  int side = 32;
  int channels = 128;
};

// Chooses a batch size whose step takes about 0.1 s at this rate, and that needs at most half of
// the memory.
BurnInWork size_burn_in(const Backend& backend, Precision precision, double flops_per_sec);

struct BurnIn {
  std::vector<double> step_seconds{};
  double seconds = 0;
  double step_flops = 0;
  std::string mismatch{};  // the first difference, which ended the burn-in; empty for none
};

// Repeats one training step with a learning rate of zero, at least three times. Every step's loss
// and gradients must equal the first step's bit for bit, and the weights must not change.
BurnIn burn_in(Backend& backend, const BurnInWork& work, double seconds, const Progress& progress,
               const std::function<void()>& load_begins);

}  // namespace cnnbench
