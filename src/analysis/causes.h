#pragma once

#include <string>
#include <vector>

#include "record/record.h"

// Finds what may explain a change of speed between two non-empty sets of runs.
namespace cnnbench::analysis {

using record::Record;

struct Difference {
  std::string what;
  std::string base;
  std::string now;

  bool operator==(const Difference&) const = default;
};

// Lists the differences in hardware, software and sensor readings. A reading is listed only if it
// changed by more than its usual noise.
std::vector<Difference> setup_differences(const std::vector<Record>& base,
                                          const std::vector<Record>& now);

// A layer's median time per step on each side, scaled to the base's batch size.
struct LayerChange {
  std::string name;
  double base_seconds = 0;
  double new_seconds = 0;
  std::string base_engines{};
  std::string new_engines{};

  double added_seconds() const { return new_seconds - base_seconds; }
};

// Returns the layers, with the largest slowdown first. Layers that either side ran fused share a
// row. The result is empty unless both sides timed their layers.
std::vector<LayerChange> layer_changes(const std::vector<Record>& base,
                                       const std::vector<Record>& now);

}  // namespace cnnbench::analysis
