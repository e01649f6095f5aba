#include "graph/schedule.h"

#include <algorithm>
#include <cmath>
#include <cstddef>

namespace cnnbench {

double Schedule::rate_at(int64_t step, int64_t batch_size, int64_t epoch_images) const {
  const auto steps_in = [&](double epochs) {
    return std::floor(epochs * epoch_images / batch_size);
  };
  const double scale =
      reference_batch_size > 0 ? static_cast<double>(batch_size) / reference_batch_size : 1;
  if (step < steps_in(warmup_epochs)) {
    return scale * rates.front() * step / steps_in(warmup_epochs);
  }
  size_t piece = 0;
  while (piece < boundary_epochs.size() && step >= steps_in(boundary_epochs[piece])) {
    ++piece;
  }
  const double rate = scale * rates[piece];
  if (decay_epochs <= 0) {
    return rate;
  }
  const double spans = std::floor(step / std::max(steps_in(decay_epochs), 1.0));
  return std::max(rate * std::pow(decay_factor, spans), minimum);
}

}  // namespace cnnbench
