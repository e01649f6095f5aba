#pragma once

#include <vector>

#include "backend/cuda/runtime/libraries.h"

// Fingerprints compare the results of two variants of the same work without copying the results to
// the host.
namespace cnnbench::cuda {

// One fingerprint for each output.
using Fingerprints = std::vector<std::vector<float>>;

// Fills an output with NaN, which shows any value that is left unwritten.
void poison(const gpu::Array& output, const StreamContext& context);

// `sums` is a device buffer of gpu::kMaxFingerprintValues floats.
Fingerprints take_fingerprints(const std::vector<gpu::Array>& outputs, float* sums,
                               const StreamContext& context);

// These are Euclidean norms. They are not finite if any value is not.
double length_of(const std::vector<float>& values);
double distance_between(const std::vector<float>& a, const std::vector<float>& b);

// Compares results whose values are scaled to be near one. A NaN makes the answer false.
bool are_alike(const Fingerprints& a, const Fingerprints& b, double tolerance);

}  // namespace cnnbench::cuda
