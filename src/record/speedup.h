#pragma once

#include <array>

#include "record/record.h"

// The same work on two devices, side by side.
namespace cnnbench::record {

// One run, or one for each stage of pre-training and fine-tuning. Empty where it was not measured.
using Side = std::vector<Record>;

constexpr size_t kBaseline = 0;
constexpr size_t kDevice = 1;
constexpr std::array<const char*, 2> kSideNames = {"baseline", "device"};

struct SpeedupRow {
  std::string name;
  std::array<std::optional<double>, 2> seconds{};

  std::optional<double> ratio() const;
};

struct Agreement {
  std::string verdict;  // pass, fail or skip
  std::string detail;
};

struct Speedup {
  std::array<Side, 2> sides;
  // Rows are then whole stages, and otherwise layers in one step.
  bool by_stage = false;
  std::vector<SpeedupRow> rows{};
  SpeedupRow total{};
  Agreement agreement{};
  std::vector<std::string> notes{};

  const Side& any_side() const { return sides[sides[kBaseline].empty() ? kDevice : kBaseline]; }
};

bool is_by_stage(const Side& side);

// Refuses two runs that differ in more than their devices and precisions, naming the setting.
void require_same_work(const Record& baseline, const Record& device);

// At least one side has runs.
Speedup compare_sides(const std::array<Side, 2>& sides);

// The losses of the warm-up steps and then of the timed ones. One that is not known is NaN.
std::vector<double> all_losses(const Record& run);

std::string speedup_json_text(const Speedup& speedup);

// From the record of a run, or from a speedup's JSON: its `wanted` side, or else its only one.
Side read_side(const std::string& path, size_t wanted);

}  // namespace cnnbench::record
