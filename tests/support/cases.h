#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "graph/graph.h"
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

inline std::ostream& operator<<(std::ostream& stream, const Case& c) {
  return stream << c.name;
}

}  // namespace cnnbench::support
