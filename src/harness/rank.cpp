#include "harness/rank.h"

#include "harness/step_loop.h"

namespace cnnbench {

Rank::Rank(Backend& backend, const BenchmarkSettings& settings, const BenchmarkWatcher& watcher,
           record::Record& record)
    : settings_(settings), watcher_(watcher), record_(record) {
  if (settings.process_group != nullptr) {
    vote_.emplace(*settings.process_group);
    introduce_replicas(*settings.process_group, record);
  }
  if (peers() != nullptr) {
    std::ranges::copy(backend.join_process_group(*peers()),
                      std::back_inserter(record.environment.libraries));
  }
}

void Rank::finish(const Plan& plan, Executable& executable, double own_seconds) {
  if (settings_.process_group == nullptr) {
    return;
  }
  double own_rate = record_.images_per_sec / plan.training.replicas;
  const bool stopped = all_stop();
  if (peers() != nullptr) {
    require_equal_replicas(*peers(), plan, executable);
    record_.replicas_equal = true;
    executable.stop_exchange();
    own_rate = own_seconds > 0
                   ? record_.step_seconds.size() * plan.training.batch_size / own_seconds
                   : (stopped ? 0 : images_per_sec_alone(executable));
  } else if (watcher_.interrupted()) {
    record_.notes.push_back(
        fmt::format("It was interrupted after {} timed steps.", record_.step_seconds.size()));
  }
  merge_replicas(*settings_.process_group, own_rate, record_);
}

// A GPU's waits for other ranks cannot be told from its own work. So all ranks take more steps at
// the same time, without exchanging gradients. The learning rate is meant for the global batch, so
// the loss may diverge here, which does no harm.
double Rank::images_per_sec_alone(StepRunner& runner) const {
  constexpr double kSeconds = 2;
  const double step_seconds = record_.config.batch_size / record_.images_per_sec;
  const int64_t count = std::clamp<int64_t>(static_cast<int64_t>(kSeconds / step_seconds), 3,
                                            std::max<int64_t>(settings_.num_batches, 3));
  const auto take = [&](int64_t steps) {
    return run_steps(
        runner, steps, nullptr, [](const StepResult&) {}, watcher_.interrupted);
  };
  take(count / 4 + 1);
  const Span span = take(count);
  const double seconds = span.seconds(record_.device.is_gpu());
  return span.steps == 0 ? 0 : span.steps * settings_.training.batch_size / seconds;
}

}  // namespace cnnbench
