#pragma once

#include <cstdint>
#include <vector>

namespace cnnbench {

// A learning rate over the epochs.
struct Schedule {
  // rates[i] holds until boundary_epochs[i], and the last one for ever.
  std::vector<double> rates{0.005};
  std::vector<double> boundary_epochs{};
  // Above zero, the rates are for this batch size and scale with the real one.
  int reference_batch_size = 0;
  // The rate rises from zero over these first epochs.
  double warmup_epochs = 0;
  // Above zero, the rate is multiplied by decay_factor after each such span, down to `minimum`.
  double decay_epochs = 0;
  double decay_factor = 1;
  double minimum = 0;

  // `step` counts from zero and includes warm-up batches.
  double rate_at(int64_t step, int64_t batch_size, int64_t epoch_images) const;

  bool operator==(const Schedule&) const = default;
};

}  // namespace cnnbench
