#include "validate/rates.h"

#include <algorithm>
#include <cmath>

#include "error/error.h"
#include "harness/steps/setup.h"
#include "plan/lower.h"

namespace cnnbench {
namespace {

constexpr double kLongGemmSeconds = 0.015;
constexpr double kGemmWarmingSeconds = 0.5;
constexpr int kSizingPasses = 3;
constexpr int kTimedPasses = 10;

// This is several times the size of the largest cache.
constexpr size_t kDeviceCopyBytes = size_t{1} << 30;
constexpr size_t kHostCopyBytes = size_t{64} << 20;
constexpr int kCopyRepeats = 8;

// A dense layer on a batch is one GEMM, which is the plan's first fused op.
Graph square_gemm(int size) {
  Graph graph({.channels = size});
  graph.add("product", layer::Dense{.units = size, .bias = false});
  return graph;
}

double fastest_gemm_seconds(OpProfiler& executable, int passes) {
  double quickest = INFINITY;
  for (int pass = 0; pass < passes; ++pass) {
    quickest = std::min(quickest, executable.time_fused_ops()[0]);
  }
  return quickest;
}

}  // namespace

GemmRate measure_gemm(Backend& backend, Precision precision, const Progress& progress,
                      int largest_size, int first_size) {
  backend.require(precision);
  const auto training = [&](int size) {
    return Training{.batch_size = size, .forward_only = true, .precision = precision};
  };
  for (int size = std::min(first_size, largest_size);; size *= 2) {
    const PrepareOptions options{.progress = [&](const std::string&) {
      progress(fmt::format("Timing {} products of size {}", to_string(precision), size));
    }};
    require_fit(backend, square_gemm(size), training(size), options);
    const Plan plan = lower(square_gemm(size), training(size));
    const std::unique_ptr<Executable> executable = set_up(backend, plan, options);
    const bool is_last = 2 * size > largest_size ||
                         fastest_gemm_seconds(*executable, kSizingPasses) >= kLongGemmSeconds ||
                         backend.min_memory(lower(square_gemm(2 * size), training(2 * size)),
                                            options) > backend.device().usable_bytes / 2;
    if (is_last) {
      executable->raise_clocks(kGemmWarmingSeconds);
      return {size,
              flops(plan, plan.ops[0].kind) / fastest_gemm_seconds(*executable, kTimedPasses)};
    }
  }
}

double memory_bytes_per_sec(Probe& probe, size_t usable_bytes) {
  const size_t bytes = std::min(kDeviceCopyBytes, usable_bytes / 4);
  return 2.0 * bytes / probe.copy_seconds(Route::kWithinDevice, bytes, kCopyRepeats);
}

HostCopies measure_host_copies(Probe& probe, size_t usable_bytes) {
  const size_t bytes = std::min(kHostCopyBytes, usable_bytes / 4);
  return {bytes / probe.copy_seconds(Route::kFromHost, bytes, kCopyRepeats),
          bytes / probe.copy_seconds(Route::kToHost, bytes, kCopyRepeats)};
}

}  // namespace cnnbench
