#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "models/net.h"
#include "plan/training.h"

// The one table of small networks that every back end must train right.
namespace cnnbench::support {

struct Case {
  std::string name;  // fit for a GoogleTest name
  Graph graph;
  Training training;
  // Its signal is below the last bit of a 16-bit value, so there only single operations can agree.
  bool drowns_in_16_bits = false;
};

std::vector<Case> cases();

// Odd sizes, one-sided padding, strides, groups, fan-out and every layer type, by chance.
Case random_case(uint64_t seed);
// From this seed on, the networks also move pixels, and most are no classifiers.
constexpr uint64_t kFirstPixelSeed = 500;
// From this seed on, the images are narrower than the first kernel or its stride.
constexpr uint64_t kFirstNarrowSeed = 1000;

inline std::ostream& operator<<(std::ostream& stream, const Case& c) {
  return stream << c.name;
}

// The files of cases share these parts.
constexpr layer::BatchNorm kUnscaled{.epsilon = 0.001, .decay = 0.99, .scale = false};
constexpr layer::Lrn kLrn{.radius = 2, .bias = 1.5, .alpha = 0.2, .beta = 0.75};
Training training_at(int64_t batch_size);
// Starts with a convolution, so that what follows needs its input's gradient.
zoo::Net stem(int height, int width, int channels);
Case finish(std::string name, zoo::Net& net, int64_t batch_size, int classes = 7);
void add_modern_cases(std::vector<Case>& all);
void add_pixel_cases(std::vector<Case>& all);
void add_inference_cases(std::vector<Case>& all);

}  // namespace cnnbench::support
