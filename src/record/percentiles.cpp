#include "record/percentiles.h"

#include <algorithm>
#include <cmath>

namespace cnnbench {

double percentile(std::vector<double> values, double fraction) {
  std::sort(values.begin(), values.end());
  const double position = fraction * (values.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], position - below);
}

void record::add_step_percentiles(Record& run) {
  if (run.from_log || run.step_seconds.empty() || (run.p50_ms && run.p90_ms && run.p99_ms)) {
    return;
  }
  run.p50_ms = 1e3 * percentile(run.step_seconds, 0.5);
  run.p90_ms = 1e3 * percentile(run.step_seconds, 0.9);
  run.p99_ms = 1e3 * percentile(run.step_seconds, 0.99);
}

}  // namespace cnnbench
