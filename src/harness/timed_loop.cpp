#include "harness/timed_loop.h"

#include <algorithm>

namespace cnnbench {

// The steps run in stretches. A stretch ends where an interlude is due, or when the ranks vote to
// pause or stop. Only the stretches are timed.
Span TimedLoop::take_steps(int64_t count, const char* stage,
                           const std::vector<Interlude>& interludes, const OnStep& on_step) const {
  Span span;
  for (bool goes_on = true; goes_on && span.steps < count;) {
    const int64_t start = span.steps;
    int64_t end = count;
    for (const Interlude& interlude : interludes) {
      end = std::min(end, interlude.next_step(start));
    }
    Vote vote = Vote::kContinue;
    const auto ends_early = [&] {
      if (vote == Vote::kContinue) {
        const bool is_overdue =
            std::ranges::any_of(interludes, [](const Interlude& one) { return one.is_overdue(); });
        vote = rank.vote_before_step(is_overdue ? Vote::kPause : Vote::kContinue);
      }
      return vote != Vote::kContinue;
    };
    span = span + run_steps(feeder, end - start, stage, on_step, ends_early, start);
    if (vote == Vote::kStop) {
      break;
    }
    // The pipeline stands still, since batches that it made now would be free.
    feeder.set_held(true);
    for (const Interlude& interlude : interludes) {
      if (interlude.next_step(start) == span.steps || interlude.is_overdue()) {
        goes_on &= interlude.run();
      }
    }
    // The other ranks wait on the host, where no limit takes a slow disk for a hang.
    rank.peers().barrier();
    feeder.set_held(false);
  }
  return span;
}

void TimedLoop::warm_up(const std::vector<Interlude>& interludes) const {
  const Stopwatch stopwatch;
  take_steps(record.config.num_warmup_batches, "warm-up", interludes, [&](const StepResult& step) {
    if (!record.config.input_only) {
      record.warmup_loss.push_back(step.loss + step.decay_loss);
    }
  });
  record.warmup_seconds += stopwatch.seconds();
}

double TimedLoop::time_steps(const std::vector<Interlude>& interludes,
                             const OnStep& on_step) const {
  const record::Config& config = record.config;
  record.step_seconds.reserve(config.num_batches);
  record.loss.reserve(config.num_batches);
  feeder.begin_timing();
  const Span span =
      take_steps(config.num_batches, "timed", interludes, [&](const StepResult& step) {
        record.step_seconds.push_back(step.seconds);
        if (!config.input_only) {
          record.loss.push_back(step.loss + step.decay_loss);
        }
        on_step(step);
        watcher.stepped(step);
      });
  if (span.steps == 0) {
    return 0;
  }
  if (span.clocks_disagree(record.device.is_gpu()) && rank.peers().rank() == 0 &&
      !config.input_only) {
    record.notes.push_back(
        fmt::format("The steps add up to {:.3f} s and the host's clock says {:.3f} s; the total "
                    "uses the longer.",
                    span.device_seconds, span.host_seconds));
  }
  const double seconds = span.seconds(record.device.is_gpu());
  record.images_per_sec = span.steps * config.batch_size / seconds;
  feeder.report_wait(seconds, record);
  return seconds;
}

}  // namespace cnnbench
