#include "harness/checkpoint/saver.h"

#include "text/words.h"

namespace cnnbench {

Interlude Saver::interlude() {
  const auto [train_dir, steps, seconds] = schedule_;
  return {
      .next_step = [every = steps](
                       int64_t done) { return every > 0 ? done + every - done % every : kNever; },
      .run =
          [this] {
            save();
            return true;
          },
      .is_overdue =
          [this, every = train_dir != nullptr ? seconds : 0] {
            return every > 0 && since_last_.seconds() >= every;
          }};
}

void Saver::save() {
  const Stopwatch stopwatch;
  Checkpoint checkpoint{{}, feeder_.state(), feeder_.place().value_or(first_place_)};
  const int64_t step = checkpoint.state.step;
  if (schedule_.train_dir != nullptr && std::exchange(last_step_, step) != step) {
    executable_.read_loss_scale(checkpoint.state);
    save_weights(plan_, executable_, checkpoint.tensors, Moments::kKept);
    schedule_.train_dir->save(plan_, std::move(checkpoint));
    ++saves_;
    seconds_ += stopwatch.seconds();
  }
  since_last_ = {};
}

void Saver::finish(record::Record& record) {
  save();
  if (saves_ > 0) {
    record.notes.push_back(fmt::format(
        "Saved {} in {}, {}of step {}. That took {:.2f} s, which images/sec leaves out.",
        saves_ == 1 ? "a checkpoint" : fmt::format("{} checkpoints", saves_),
        quote(schedule_.train_dir->folder()), saves_ == 1 ? "" : "the last ", last_step_,
        seconds_));
  }
}

}  // namespace cnnbench
