#pragma once

#include <array>

#include "record/record.h"

// Compares the same work on two devices, for `cnnbench speedup`.
namespace cnnbench::analysis {

using record::Record;

// One device's runs: a single run, or one per stage of pre-training and fine-tuning. It is empty if
// the side was not measured.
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
  // If true, the rows are whole stages. Otherwise they are the layers of one step.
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

// At least one side must have runs.
Speedup compare_sides(const std::array<Side, 2>& sides);

// Returns the losses of the warm-up steps and then of the timed steps. An unknown loss is NaN.
std::vector<double> all_losses(const Record& run);

std::string speedup_json_text(const Speedup& speedup);

// Reads a run's record, or the JSON of `speedup`. From the latter it takes the `wanted` side, or
// the other side if that one is empty.
Side read_side(const std::string& path, size_t wanted);

}  // namespace cnnbench::analysis
