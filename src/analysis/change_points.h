#pragma once

#include <cstddef>
#include <vector>

// Finds where a sequence of speeds changed, in a step or as a drift. These are pure functions, and
// their time is linear in the number of runs. docs/trend.md gives the method.
namespace cnnbench::analysis {

struct Noise {
  double spread = 0;  // the standard deviation of the logarithm of a run's speed
  // How many runs tell as much as one independent run does. It is above one where the repeats of a
  // night share that night's luck.
  double runs_per_sample = 1;
};

// `runs_per_day` divides the speeds into days, in order. It may be empty.
Noise estimate_noise(const std::vector<double>& images_per_sec,
                     const std::vector<size_t>& runs_per_day = {});

struct ChangePoint {
  size_t first = 0;  // the first run that is affected
  size_t last = 0;   // the first run at the new level, or the last run if a drift goes on
  double before_images_per_sec = 0;
  double after_images_per_sec = 0;

  bool is_drift() const { return last > first; }
  double ratio() const { return after_images_per_sec / before_images_per_sec; }
};

struct SpeedFit {
  std::vector<ChangePoint> changes{};  // in order, without those that are too small to matter
  std::vector<double> levels{};        // the speed at each run, without its noise
  std::vector<bool> is_stray{};        // whether that run is far from its level
};

// The speeds must be positive, with the oldest first.
SpeedFit fit_speeds(const std::vector<double>& images_per_sec, const Noise& noise);

}  // namespace cnnbench::analysis
