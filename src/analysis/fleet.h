#pragma once

#include <optional>
#include <string>
#include <vector>

#include "record/stored_runs.h"

// Judges each machine of a fleet by its verdict, and by its speed against machines of its kind.
namespace cnnbench::analysis {

// A machine is an outlier if it is this far below the median of its kind. With cards that vary by
// 2%, that is five deviations, and a card that is 15% slow still lies well beyond it.
constexpr double kGpuOutlierLoss = 0.1;
constexpr double kCpuOutlierLoss = 0.2;

// A machine's speed at the work in which it is furthest behind its kind.
struct MachineSpeed {
  std::string work;
  double images_per_sec = 0;
  double median_images_per_sec = 0;
  size_t like_machines = 0;  // those that the median comes from, with this one

  double ratio() const { return images_per_sec / median_images_per_sec; }
};

struct Machine {
  std::string name;
  std::string card;
  // These are of its newest run or verdict.
  record::Environment environment{};
  record::Device device{};
  std::optional<double> watts{};
  std::optional<double> temperature_c{};
  // The newest verdict, or a failed run after it. The text is empty if there is neither.
  record::Judgement verdict{};
  std::optional<MachineSpeed> speed{};
  bool is_outlier = false;
  std::string doubt{};         // why it is an outlier, or why its place among its kind says little
  std::string date_warning{};  // set for a date in the future or long past

  // Says why it failed, or else gives the doubt and what it warned of.
  std::string cause() const;
};

// Returns the machines that have a name, worst first.
std::vector<Machine> judge_fleet(const std::vector<record::Record>& runs,
                                 const std::vector<record::MachineVerdict>& verdicts = {});

}  // namespace cnnbench::analysis
