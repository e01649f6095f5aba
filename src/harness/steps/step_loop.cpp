#include "harness/steps/step_loop.h"

#include <cmath>

#include "error/error.h"
#include "os/stopwatch.h"

namespace cnnbench {

Span run_steps(StepRunner& runner, int64_t count, const char* stage,
               const std::function<void(const StepResult&)>& on_step,
               const std::function<bool()>& stop, int64_t steps_before) {
  const Stopwatch stopwatch;
  Span span;
  for (int64_t started = 0;;) {
    for (; started < count && started - span.steps < runner.steps_in_flight() && !stop();
         ++started) {
      runner.submit();
    }
    if (span.steps == started) {
      return span;
    }
    const StepResult result = runner.collect();
    span.host_seconds = stopwatch.seconds();
    span.device_seconds += result.seconds;
    ++span.steps;
    if (stage != nullptr && !std::isfinite(result.loss + result.decay_loss)) {
      fail(Status::kFailed,
           "the loss is {} at {} step {}, so there is no result. In training, try a lower "
           "--init_learning_rate; 'cnnbench check' with the same model tests the device",
           std::isnan(result.loss + result.decay_loss) ? "NaN" : "infinite", stage,
           steps_before + span.steps);
    }
    on_step(result);
  }
}

}  // namespace cnnbench
