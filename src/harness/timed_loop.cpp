#include "harness/timed_loop.h"

#include <algorithm>
#include <cmath>

#include "harness/config_record.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr double kWarmUpShareOfDuration = 0.2;

}  // namespace

// The steps run in stretches. A stretch ends where an interlude is due, or when the ranks vote to
// pause, finish or stop. Only the stretches are timed. Once the time is up no step starts, and
// those in flight still count, so a stage has at least one step and never ends early.
Span TimedLoop::take_steps(Length length, const char* stage,
                           const std::vector<Interlude>& interludes,
                           const AfterStep& after_step) const {
  Span span;
  Span done;  // this also has the finished steps of the present stretch
  for (bool goes_on = true; goes_on && span.steps < length.steps;) {
    const int64_t start = span.steps;
    int64_t end = length.steps;
    for (const Interlude& interlude : interludes) {
      end = std::min(end, interlude.next_step(start));
    }
    Vote vote = Vote::kContinue;
    const auto ends_early = [&] {
      if (vote == Vote::kContinue) {
        const bool is_overdue =
            std::ranges::any_of(interludes, [](const Interlude& one) { return one.is_overdue(); });
        const bool is_time_up = done.longer_seconds() >= length.seconds;
        const Vote otherwise = is_overdue ? Vote::kPause : Vote::kContinue;
        vote = rank.vote_before_step(is_time_up ? Vote::kFinish : otherwise);
      }
      return vote != Vote::kContinue;
    };
    const Stopwatch stretch;
    const auto on_step = [&](const StepResult& step) {
      done = {done.steps + 1, done.device_seconds + step.seconds,
              span.host_seconds + stretch.seconds()};
      after_step(step, done);
    };
    span = span + run_steps(feeder, end - start, stage, on_step, ends_early, start);
    if (vote >= Vote::kFinish) {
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

double TimedLoop::Length::seconds_left(const Span& done, double step_seconds) const {
  return std::min((steps - done.steps) * step_seconds,
                  std::max(seconds - done.longer_seconds(), 0.0));
}

int64_t TimedLoop::Length::certain_steps() const {
  return std::isinf(seconds) ? steps : 0;
}

TimedLoop::Length TimedLoop::warm_up_length() const {
  const bool is_by_time = settings.duration_seconds > 0 && !settings.num_warmup_batches;
  return {record.config.num_warmup_batches,
          is_by_time ? kWarmUpShareOfDuration * settings.duration_seconds : INFINITY};
}

TimedLoop::Length TimedLoop::timed_length() const {
  return {settings.num_batches,
          settings.duration_seconds > 0 ? settings.duration_seconds : INFINITY};
}

void TimedLoop::warm_up(const std::vector<Interlude>& interludes) const {
  const Stopwatch stopwatch;
  const Length length = warm_up_length();
  Advance advance{Advance::Stage::kWarmUp, 0, length.certain_steps()};
  watcher.advanced(advance);
  const Span span =
      take_steps(length, "warm-up", interludes, [&](const StepResult& step, const Span& done) {
        if (!record.config.input_only) {
          record.warmup_loss.push_back(step.loss + step.decay_loss);
        }
        // The first steps are the slowest, so the newest one sets the pace.
        advance.done = done.steps;
        advance.seconds_left =
            length.seconds_left(done, step.seconds) + timed_length().seconds_left({}, step.seconds);
        watcher.advanced(advance);
      });
  record.warmup_seconds += stopwatch.seconds();
  if (settings.duration_seconds > 0) {
    record.config.num_warmup_batches = span.steps;
  }
}

double TimedLoop::time_steps(const std::vector<Interlude>& interludes,
                             const OnStep& on_step) const {
  const record::Config& config = record.config;
  record.step_seconds.reserve(config.num_batches);
  record.loss.reserve(config.num_batches);
  double copy_in_seconds = 0;
  double copy_out_seconds = 0;
  feeder.begin_timing();
  const Length length = timed_length();
  Advance advance{Advance::Stage::kTimedSteps, 0, length.certain_steps()};
  if (!record.warmup_loss.empty()) {
    advance.seconds_left =
        length.seconds_left({}, record.warmup_seconds / std::ssize(record.warmup_loss));
  }
  watcher.advanced(advance);
  const Span span =
      take_steps(length, "timed", interludes, [&](const StepResult& step, const Span& done) {
        record.step_seconds.push_back(step.seconds);
        if (!config.input_only) {
          record.loss.push_back(step.loss + step.decay_loss);
        }
        copy_in_seconds += step.copy_in_seconds;
        copy_out_seconds += step.copy_out_seconds;
        on_step(step);
        watcher.stepped(step);
        advance.done = done.steps;
        advance.seconds_left = length.seconds_left(done, done.longer_seconds() / done.steps);
        watcher.advanced(advance);
      });
  if (span.steps == 0) {
    return 0;
  }
  if (config.latency) {
    record.copy_in_seconds = copy_in_seconds / span.steps;
    record.copy_out_seconds = copy_out_seconds / span.steps;
  }
  return summarise(span);
}

// With --latency the time between two steps belongs to neither, so the clocks need not agree.
double TimedLoop::summarise(const Span& span) const {
  record::Config& config = record.config;
  if (span.clocks_disagree(record.device.is_gpu()) && rank.peers().rank() == 0 &&
      !config.input_only && !config.latency) {
    record.notes.push_back(
        fmt::format("The steps add up to {:.3f} s and the host's clock says {:.3f} s; the total "
                    "uses the longer.",
                    span.device_seconds, span.host_seconds));
  }
  const double seconds =
      config.latency ? span.longer_seconds() : span.seconds(record.device.is_gpu());
  if (config.duration_seconds > 0) {
    set_length(span.steps, settings.training, config);
    if (span.steps == settings.num_batches && seconds < config.duration_seconds) {
      record.notes.push_back(fmt::format("The run ended after {:.1f} s, at the limit of {} steps.",
                                         seconds, with_commas(span.steps)));
    }
  }
  record.images_per_sec = span.steps * config.batch_size / seconds;
  feeder.report_wait(seconds, record);
  return seconds;
}

}  // namespace cnnbench
