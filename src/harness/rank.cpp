#include "harness/rank.h"

#include "harness/replicas.h"
#include "harness/steps/step_loop.h"

namespace cnnbench {

Rank::Rank(const BenchmarkSettings& settings, const BenchmarkWatcher& watcher,
           record::Record& record)
    : group_(*settings.process_group), watcher_(watcher), record_(record) {
  if (group_.size() > 1) {
    introduce_replicas(group_, record);
  }
}

// Peers vote a few times per second, because a vote at every step would slow down short steps.
Vote Rank::vote_before_step(Vote own) {
  if (has_stopped_ || peers().size() == 1) {
    return interrupted() ? Vote::kStop : own;
  }
  return ++steps_since_vote_ >= steps_between_votes_ ? count_votes(own) : Vote::kContinue;
}

// Rank 0's clock decides the number of steps between votes, so that all ranks use the same number.
Vote Rank::count_votes(Vote own) {
  constexpr double kMinSecondsBetweenVotes = 0.1;
  struct Ballot {
    Vote vote;
    bool is_early;
  };
  const std::vector<Ballot> ballots =
      group_.all_gather_values(Ballot{.vote = interrupted() ? Vote::kStop : own,
                                      .is_early = steps_since_vote_ >= steps_between_votes_ &&
                                                  since_vote_.seconds() < kMinSecondsBetweenVotes});
  const Vote winner = std::ranges::max(ballots, {}, &Ballot::vote).vote;
  has_stopped_ = winner == Vote::kStop;
  steps_between_votes_ *= ballots[0].is_early ? 2 : 1;
  steps_since_vote_ = 0;
  since_vote_ = {};
  return winner;
}

void Rank::finish(const Plan& plan, Executable& executable, double own_seconds) {
  if (group_.size() == 1) {
    return;
  }
  double own_rate = record_.images_per_sec / plan.training.replicas;
  const bool stopped = all_stop();
  if (peers().size() > 1) {
    require_equal_replicas(peers(), plan, executable);
    record_.replicas_equal = true;
    executable.stop_exchange();
    own_rate = own_seconds > 0
                   ? record_.step_seconds.size() * plan.training.batch_size / own_seconds
                   : (stopped ? 0 : images_per_sec_alone(executable));
  } else if (watcher_.interrupted()) {
    record_.notes.push_back(
        fmt::format("It was interrupted after {} timed steps.", record_.step_seconds.size()));
  }
  merge_replicas(group_, own_rate, record_);
}

// A GPU's waits for other ranks cannot be told from its own work. So all ranks take more steps at
// the same time, without exchanging gradients. The learning rate is meant for the global batch, so
// the loss may diverge here, which does no harm.
double Rank::images_per_sec_alone(StepRunner& runner) const {
  constexpr double kSeconds = 2;
  const double step_seconds = record_.config.batch_size / record_.images_per_sec;
  const int64_t count = std::clamp<int64_t>(static_cast<int64_t>(kSeconds / step_seconds), 3,
                                            std::max<int64_t>(record_.config.num_batches, 3));
  const auto take = [&](int64_t steps) {
    return run_steps(
        runner, steps, nullptr, [](const StepResult&) {}, watcher_.interrupted);
  };
  take(count / 4 + 1);
  const Span span = take(count);
  const double seconds = span.seconds(record_.device.is_gpu());
  return span.steps == 0 ? 0 : span.steps * record_.config.device_batch_size() / seconds;
}

}  // namespace cnnbench
