#include "harness/evaluation/evaluation.h"

#include <cmath>

#include <utility>
#include "data/streamed/folder_source.h"
#include "harness/steps/setup.h"
#include "harness/steps/step_loop.h"
#include "plan/lower.h"
#include "text/words.h"

namespace cnnbench {
namespace {

Training inference_of(const Training& training, const RealData& data, int64_t asked_batch_size) {
  const int64_t batch_size = asked_batch_size > 0 ? asked_batch_size : training.batch_size;
  return {
      .batch_size = data.validation ? std::min(batch_size, data.validation->count()) : batch_size,
      .forward_only = true,
      .precision = training.precision,
      .seed = training.seed,
      .input = {.stream = data.validation ? std::optional(data.normalisation) : std::nullopt}};
}

}  // namespace

void Accuracy::add(const StepResult& step, int64_t batch_size) {
  is_finite = is_finite && std::isfinite(step.loss);
  images += step.images;
  top_1 += std::llround(step.metrics[objective::Predict::kTop1] * static_cast<double>(batch_size));
  top_5 += std::llround(step.metrics[objective::Predict::kTop5] * static_cast<double>(batch_size));
}

void Accuracy::add_ranks(ProcessGroup& process_group) {
  for (const Accuracy& rank : process_group.all_gather_values(std::exchange(*this, {}))) {
    *this = {images + rank.images, top_1 + rank.top_1, top_5 + rank.top_5,
             is_finite && rank.is_finite};
  }
}

void Accuracy::put_into(record::Record& record, const RealData& data, int64_t skipped) const {
  const int64_t taken = images + skipped;
  const int64_t all = data.validation ? data.validation->count() : taken;
  if (images < (1 - kMaxUnreadShare) * taken * (all + data.unread_validation_images) / all) {
    refuse("an accuracy would be of part of the data: {} of {} validation images do not decode. {}",
           skipped, with_commas(taken), record.notes.empty() ? "" : record.notes.back());
  }
  const std::string note =
      !data.validation ? "The accuracy is on synthetic images, so it means nothing."
                       : fmt::format("The accuracy is of the first {} of {} validation images.",
                                     with_commas(taken), with_commas(all));
  if ((taken < all || !data.validation) && std::ranges::count(record.notes, note) == 0) {
    record.notes.push_back(note);
  }
  record.test_accuracy = is_finite ? std::optional(top_1_share()) : std::nullopt;
  record.test_top_5_accuracy = is_finite ? std::optional(top_5_share()) : std::nullopt;
  record.test_images = is_finite ? images : 0;
  if (!is_finite) {
    record.notes.emplace_back(
        "There is no test accuracy: the network's outputs on the test images are not finite.");
  }
}

int64_t evaluation_batches(const RealData& data, int64_t global_batch_size, int64_t asked) {
  constexpr int64_t kSyntheticBatches = 100;
  if (!data.validation) {
    return asked > 0 ? asked : kSyntheticBatches;
  }
  const int64_t whole = (data.validation->count() + global_batch_size - 1) / global_batch_size;
  return asked > 0 ? std::min(asked, whole) : whole;
}

int64_t EvaluationSchedule::next_step(int64_t done, int64_t global_batch_size) const {
  if (every_images == 0) {
    const auto next = after_steps.upper_bound(done);
    return next == after_steps.end() ? kNever : *next;
  }
  const auto step_of = [&](int64_t evaluation) {
    return static_cast<int64_t>(std::ceil(evaluation * every_images / global_batch_size));
  };
  auto evaluation = static_cast<int64_t>(done * global_batch_size / every_images);
  while (step_of(evaluation) <= done) {
    ++evaluation;
  }
  return step_of(evaluation);
}

Evaluation::Evaluation(Backend& backend, const Graph& graph, const Training& training,
                       const RealData& data, const EvaluationSchedule& schedule,
                       const PrepareOptions& options)
    : data_(data),
      plan_(lower(graph, inference_of(training, data, schedule.batch_size))),
      batches_(evaluation_batches(data, plan_.training.batch_size, schedule.batches)) {
  require_fit(backend, graph, plan_.training, options);
  executable_ = set_up(backend, plan_, options);
  if (data.validation) {
    pipeline_ = pipeline_settings(graph, plan_.training, data, Split::kValidation);
    slots_ = executable_->allocate_batches(Pipeline::kSlots * pipeline_.layout().bytes());
  }
}

void Evaluation::run(const Weights& weights, const EvaluationWatcher& watcher,
                     const std::function<bool()>& stop, record::Record& record) {
  load_weights(plan_, weights, *executable_);
  Feeder feeder(*executable_, plan_.training);
  if (data_.validation) {
    feeder.start(data_.validation, pipeline_, slots_);
  }
  Accuracy accuracy;
  const auto count = [&](const StepResult& step) {
    accuracy.add(step, plan_.training.batch_size);
    watcher.stepped(step);
  };
  const Span span = run_steps(feeder, batches_, nullptr, count, stop);
  feeder.report_skipped(record);
  if (span.steps == batches_) {
    accuracy.put_into(record, data_, feeder.skipped_images());
    watcher.ended(accuracy);
  }
}

}  // namespace cnnbench
