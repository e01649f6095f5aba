#pragma once

#include <cstdint>
#include <vector>

namespace cnnbench {

// A learning rate over the epochs.
struct Schedule {
  // rates[i] applies until boundary_epochs[i], and the last rate applies until the end.
  std::vector<double> rates{0.005};
  std::vector<double> boundary_epochs{};
  // If above zero, the rates are for this batch size and scale linearly with the real one.
  int reference_batch_size = 0;
  // The rate rises from zero over these first epochs.
  double warmup_epochs = 0;
  // If above zero, the rate is multiplied by decay_factor every decay_epochs, down to `minimum`.
  double decay_epochs = 0;
  double decay_factor = 1;
  double minimum = 0;

  // `step` counts from zero and includes warm-up batches.
  double rate_at(int64_t step, int64_t batch_size, int64_t epoch_images) const;

  bool operator==(const Schedule&) const = default;
};

}  // namespace cnnbench
