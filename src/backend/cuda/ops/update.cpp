#include <cmath>

#include "backend/cuda/ops/program.h"
#include "backend/kernel_settings.h"

namespace cnnbench::cuda {
namespace {

// Cuts a parameter into the pieces that one thread block updates.
void add_chunks(MemoryMap& map, const op::Update& s, std::vector<gpu::Chunk>& chunks) {
  const bool has_copy = static_cast<bool>(map.find(s.parameter, Auxiliary::kNarrowCopy));
  const Buffer copy = has_copy ? map.auxiliary(s.parameter, Auxiliary::kNarrowCopy, 0) : Buffer{};
  const Buffer gradients = map.tensor(s.gradient);
  const std::array changed = {map.floats(s.parameter, 2), map.floats(s.first_moment, 2),
                              map.floats(s.second_moment, 2)};
  const bool is_narrow = map.storage(s.gradient).type != DataType::kFloat;
  const int64_t count = map.storage(s.parameter).padded.size();
  for (int64_t first = 0; first < count; first += gpu::Chunk::kMaxValues) {
    const auto from_first = [&](auto* values) {
      return values != nullptr ? values + first : nullptr;
    };
    chunks.push_back(
        {.weights = from_first(changed[0]),
         .gradients = is_narrow ? static_cast<void*>(from_first(map.at<uint16_t>(gradients)))
                                : from_first(map.at<float>(gradients)),
         .first_moments = from_first(changed[1]),
         .second_moments = from_first(changed[2]),
         .narrow_weights = from_first(map.at<uint16_t>(copy)),
         .count = static_cast<int>(std::min<int64_t>(count - first, gpu::Chunk::kMaxValues)),
         .narrow_gradients = is_narrow,
         .decays = s.decays});
  }
}

bool scales_automatically(const Training& training) {
  return training.precision == Precision::kFp16 &&
         training.optimizer.settings.fp16_enable_auto_loss_scale && !training.forward_only;
}

}  // namespace

void describe(Program& program, const Updates& updates) {
  const Training& training = program.plan.training;
  MemoryMap& map = program.map;
  std::vector<gpu::Chunk> chunks;
  for (const op::Update& s : updates.ops) {
    add_chunks(map, s, chunks);
  }
  const size_t table_bytes = chunks.size() * sizeof(gpu::Chunk);
  auto* table = map.at<gpu::Chunk>(map.persistent_buffer("the update's table", table_bytes));
  program.initialisers.emplace_back([=](const StreamContext& context) {
    upload(table, chunks.data(), table_bytes, context.stream());
  });
  const gpu::Update update{.rule = kernel_rule(training.optimizer),
                           .narrow = element_of(stored_type(training.precision)),
                           .chunks = table,
                           .chunk_count = static_cast<int>(chunks.size()),
                           .squares = map.at<float>(map.workspace(chunks.size() * sizeof(float))),
                           .control = program.step_control()};
  if (scales_automatically(training)) {
    program.add_kernel(gpu::find_overflow, update);
  }
  program.add_kernel(gpu::update, update);
  describe_end(program, update.squares, update.chunk_count);
}

void describe_end(Program& program, const float* squares, int square_count) {
  const Optimizer& optimizer = program.plan.training.optimizer;
  const gpu::StepEnd arguments{
      .control = program.step_control(),
      .report_count = kReportCount,
      .loss = program.map.floats(program.plan.loss),
      .accuracy = program.map.floats(program.plan.metrics),
      .squares = squares,
      .square_count = square_count,
      .steps_to_double = scales_automatically(program.plan.training)
                             ? optimizer.settings.fp16_inc_loss_scale_every_n
                             : 0,
      .is_adam = optimizer.method == UpdateMethod::kAdam,
      .first_beta = optimizer.settings.adam_beta1,
      .second_beta = optimizer.settings.adam_beta2};
  program.add([=](const LaunchSettings& bound, const StreamContext& context) {
    gpu::StepEnd end = arguments;
    end.reports = bound.reports;
    check(gpu::end_step(end, context.queue(bound.pdl)), "launching a kernel");
  });
}

// A resumed run rounds as end_step.cu would have, so that it repeats an unbroken one to the bit.
gpu::Control first_control(const Training& training) {
  const TrainingState& start = training.start;
  const OptimizerSettings& settings = training.optimizer.settings;
  const bool resumes_scale = settings.fp16_enable_auto_loss_scale && start.loss_scale > 0;
  const double scale = resumes_scale ? start.loss_scale : settings.fp16_loss_scale;
  gpu::Control control{
      .step = static_cast<uint64_t>(start.step),
      .rate = static_cast<float>(training.rate_at(start.step)),
      .loss_scale = static_cast<float>(training.precision == Precision::kFp16 ? scale : 1),
      .first_power = settings.adam_beta1,
      .second_power = settings.adam_beta2,
      .rate_correction = 1,
      .good_steps = start.good_steps};
  if (training.optimizer.method == UpdateMethod::kAdam) {
    constexpr double kNegligible = 1e-30;
    for (int64_t update = start.skipped_steps;
         update < start.step && control.first_power + control.second_power > kNegligible;
         ++update) {
      control.first_power *= settings.adam_beta1;
      control.second_power *= settings.adam_beta2;
    }
    control.rate_correction = std::sqrt(static_cast<float>(1 - control.second_power)) /
                              static_cast<float>(1 - control.first_power);
  }
  return control;
}

}  // namespace cnnbench::cuda
