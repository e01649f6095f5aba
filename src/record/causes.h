#pragma once

#include <string>
#include <vector>

#include "record/record.h"

// What may explain a change of speed between two sets of runs, neither of them empty.
namespace cnnbench::record {

struct Difference {
  std::string what;
  std::string base;
  std::string now;

  bool operator==(const Difference&) const = default;
};

// A reading counts only where it moved by more than it wanders.
std::vector<Difference> setup_differences(const std::vector<Record>& base,
                                          const std::vector<Record>& now);

// The median seconds of a step, at the base's batch size.
struct LayerChange {
  std::string name;
  double base_seconds = 0;
  double new_seconds = 0;
  std::string base_engines{};
  std::string new_engines{};

  double added_seconds() const { return new_seconds - base_seconds; }
};

// The layer that gained most time comes first. Layers that either side ran fused share a row.
// Empty unless both sides timed their layers.
std::vector<LayerChange> layer_changes(const std::vector<Record>& base,
                                       const std::vector<Record>& now);

}  // namespace cnnbench::record
