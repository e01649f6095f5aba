#include "backend/cuda/autotune/fingerprint.h"

#include <algorithm>
#include <cmath>

namespace cnnbench::cuda {

void poison(const gpu::Array& output, const StreamContext& context) {
  const size_t bytes = size_t{output.count} * (output.element == gpu::Element::kFloat ? 4 : 2);
  check(cudaMemsetAsync(output.values, 0xFF, bytes, context.stream()), "checking a result");
}

Fingerprints take_fingerprints(const std::vector<gpu::Array>& outputs, float* sums,
                               const StreamContext& context) {
  Fingerprints fingerprints;
  for (const gpu::Array& output : outputs) {
    std::vector<float>& copy = fingerprints.emplace_back(gpu::fingerprint_size(output));
    check(gpu::fingerprint(output, sums, context.queue()), "checking a result");
    download(copy.data(), sums, copy.size() * sizeof(float), context.stream());
  }
  return fingerprints;
}

double length_of(const std::vector<float>& values) {
  return distance_between(values, std::vector<float>(values.size()));
}

double distance_between(const std::vector<float>& a, const std::vector<float>& b) {
  double squares = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    squares += std::pow(double{a[i]} - b[i], 2);
  }
  return std::sqrt(squares);
}

bool are_alike(const Fingerprints& a, const Fingerprints& b, double tolerance) {
  return std::ranges::equal(a, b, [&](const std::vector<float>& u, const std::vector<float>& v) {
    const double distance = distance_between(u, v);
    // The length has a floor of one, since a result with few values can cancel to nearly zero.
    return distance <= tolerance * std::hypot(length_of(u), 1) && std::isfinite(distance);
  });
}

}  // namespace cnnbench::cuda
