#pragma once

#include <cstdint>
#include <vector>

// Seeded values that are the same on every machine, back end and thread count.
namespace cnnbench {

// Returns uniformly distributed values. Each `stream` is independent of the others, and its first
// `first` values are skipped.
std::vector<float> synthetic_values(uint64_t seed, uint64_t stream, int64_t count, double mean,
                                    double deviation, int64_t first = 0);

// Returns whole numbers below `classes`.
std::vector<float> synthetic_labels(uint64_t seed, uint64_t stream, int64_t count, int64_t classes,
                                    int64_t first = 0);

}  // namespace cnnbench
