#pragma once

#include <vector>

#include "backend/cuda/libraries.h"

// Comparing the results of two ways to do the same work, without bringing them to the host.
namespace cnnbench::cuda {

// One fingerprint for each output.
using Outcome = std::vector<std::vector<float>>;

// Fills an output with NaN, which shows any value that is left unwritten.
void poison(const gpu::Array& output, const Lane& lane);

// `sums` is room on the device for gpu::kMostFingerprintValues.
Outcome take_fingerprints(const std::vector<gpu::Array>& outputs, float* sums, const Lane& lane);

// Euclidean lengths. They are not finite where a value is not.
double length_of(const std::vector<float>& values);
double distance_between(const std::vector<float>& a, const std::vector<float>& b);

// Of results that are made to be near one. Never where either holds a NaN.
bool are_alike(const Outcome& a, const Outcome& b, double tolerance);

}  // namespace cnnbench::cuda
