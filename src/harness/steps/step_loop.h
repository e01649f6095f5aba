#pragma once

#include <algorithm>
#include <cmath>
#include <functional>

#include "backend/backend.h"

namespace cnnbench {

struct Span {
  int64_t steps = 0;
  double device_seconds = 0;  // the sum of the steps' own times
  double host_seconds = 0;

  // The usual clock is the card's own on a GPU, and the host's on a CPU. Where the two clocks
  // disagree, the longer time counts.
  double seconds(bool on_gpu) const {
    return clocks_disagree(on_gpu) ? longer_seconds() : usual_seconds(on_gpu);
  }
  double longer_seconds() const { return std::max(host_seconds, device_seconds); }
  bool clocks_disagree(bool on_gpu) const {
    return std::abs(host_seconds - device_seconds) > 0.02 * usual_seconds(on_gpu) + 0.005;
  }
  Span operator+(const Span& more) const {
    return {steps + more.steps, device_seconds + more.device_seconds,
            host_seconds + more.host_seconds};
  }
  double usual_seconds(bool on_gpu) const { return on_gpu ? device_seconds : host_seconds; }
};

// Takes `count` steps, with as many in flight as the device wants, and passes each result to
// `on_step`. It starts no more steps once `stop` returns true. Unless `stage` is null, a loss that
// is not finite is an error, whose message names the stage and counts from `steps_before`.
Span run_steps(StepRunner& runner, int64_t count, const char* stage,
               const std::function<void(const StepResult&)>& on_step,
               const std::function<bool()>& stop, int64_t steps_before = 0);

}  // namespace cnnbench
