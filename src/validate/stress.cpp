#include "validate/stress.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "error/error.h"
#include "harness/steps/layer_rows.h"
#include "harness/steps/setup.h"
#include "models/net.h"
#include "os/progress_line.h"
#include "os/stopwatch.h"
#include "plan/lower.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr size_t kBlockBytes = size_t{256} << 20;
constexpr uint32_t kPatternRounds = 4;

constexpr double kBurnInStepSeconds = 0.1;
constexpr double kMaxBurnInBatch = 2048;
constexpr size_t kMinBurnInSteps = 3;

std::vector<std::unique_ptr<MemoryBlock>> claim_blocks(Probe& probe, MemoryTest& test) {
  std::vector<std::unique_ptr<MemoryBlock>> blocks;
  try {
    while (test.wanted_bytes - test.tested_bytes >= sizeof(uint32_t)) {
      const size_t words =
          std::min(kBlockBytes, test.wanted_bytes - test.tested_bytes) / sizeof(uint32_t);
      blocks.push_back(probe.claim(words));
      test.tested_bytes += words * sizeof(uint32_t);
    }
  } catch (const Error& error) {
    if (error.status() != Status::kOutOfMemory) {
      throw;
    }
  }
  return blocks;
}

Graph burn_in_graph(const BurnInWork& work) {
  zoo::Net net({work.side, work.side, 8});
  for (int i = 0; i < 5; ++i) {
    net.conv_relu(work.channels, zoo::square(3));
  }
  net.add(layer::GlobalAvgPool{});
  return net.classify(8);
}

Training unchanging_training(const BurnInWork& work) {
  return {.batch_size = work.batch_size,
          .precision = work.precision,
          .optimizer = {.schedule = {.rates = {0}}, .settings = {.weight_decay = 0}}};
}

// A copy of some tensors' values, for comparison with their later values.
class Snapshot {
 public:
  Snapshot(const Plan& plan, TensorStore& executable, std::initializer_list<Role> roles)
      : plan_(plan), executable_(executable) {
    for (TensorId id = 0; id < plan.tensor_count(); ++id) {
      if (std::ranges::count(roles, plan.tensors[id].role) > 0) {
        tensors_.emplace_back(id, executable.read(id));
      }
    }
  }

  // Describes the first changed value, or returns "". A value that is not finite counts as changed.
  std::string first_change() const {
    const auto same = [](float a, float b) {
      return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b) && std::isfinite(a);
    };
    for (const auto& [id, before] : tensors_) {
      const std::vector<float> now = executable_.read(id);
      if (const auto [was, is] = std::ranges::mismatch(before, now, same); was != before.end()) {
        return fmt::format("value {} of {} is {} (bits {:08x}), and at first was {} (bits {:08x})",
                           was - before.begin(), plan_.tensors[id].name, *is,
                           std::bit_cast<uint32_t>(*is), *was, std::bit_cast<uint32_t>(*was));
      }
    }
    return "";
  }

 private:
  const Plan& plan_;
  TensorStore& executable_;
  std::vector<std::pair<TensorId, std::vector<float>>> tensors_;
};

}  // namespace

MemoryTest test_memory(Probe& probe, size_t bytes, const Progress& progress) {
  MemoryTest test{bytes};
  const std::vector<std::unique_ptr<MemoryBlock>> blocks = claim_blocks(probe, test);
  const Stopwatch stopwatch;
  for (uint32_t round = 0; round < kPatternRounds; ++round) {
    const auto pattern = [&](size_t block) {
      return kernels::Pattern{
          static_cast<uint32_t>((round / 2 * blocks.size() + block) * 0x85EBCA6B), round % 2 == 1};
    };
    const std::string activity =
        fmt::format("Testing {} of memory, pattern {} of {}", binary_size(test.tested_bytes),
                    round + 1, kPatternRounds) +
        (round > 0 ? os::time_left_text(stopwatch.seconds() / round * (kPatternRounds - round))
                   : "");
    for (size_t i = 0; i < blocks.size(); ++i) {
      progress(activity);
      blocks[i]->write(pattern(i));
    }
    for (size_t i = 0; i < blocks.size(); ++i) {
      progress(activity);
      test.wrong_words += blocks[i]->wrong_words(pattern(i));
    }
  }
  return test;
}

BurnInWork size_burn_in(const Backend& backend, Precision precision, double flops_per_sec) {
  BurnInWork work{precision};
  const auto plan = [&] { return lower(burn_in_graph(work), unchanging_training(work)); };
  const double images = kBurnInStepSeconds * flops_per_sec / flops(plan());
  work.batch_size = std::bit_floor(static_cast<unsigned>(std::clamp(images, 1.0, kMaxBurnInBatch)));
  while (work.batch_size > 1 &&
         backend.min_memory(plan(), {.deterministic = true}) > backend.device().usable_bytes / 2) {
    work.batch_size /= 2;
  }
  return work;
}

BurnIn burn_in(Backend& backend, const BurnInWork& work, double seconds, const Progress& progress,
               const std::function<void()>& load_begins) {
  const Graph graph = burn_in_graph(work);
  const Plan plan = lower(graph, unchanging_training(work));
  const PrepareOptions options{.deterministic = true, .progress = progress};
  require_fit(backend, graph, plan.training, options);
  const std::unique_ptr<Executable> executable = set_up(backend, plan, options);
  const Snapshot weights(plan, *executable, {Role::kParameter});
  const auto step = [&] {
    executable->submit();
    return executable->collect();
  };
  const double first_loss = step().loss;
  const Snapshot gradients(plan, *executable, {Role::kParameterGradient});
  load_begins();
  BurnIn result{.step_flops = static_cast<double>(flops(plan))};
  const Stopwatch stopwatch;
  while (result.mismatch.empty() &&
         (result.seconds < seconds || result.step_seconds.size() < kMinBurnInSteps)) {
    const auto left = static_cast<int>(std::ceil(std::max(seconds - result.seconds, 0.0)));
    progress(fmt::format("Burning in, {}:{:02} left", left / 60, left % 60));
    const StepResult now = step();
    result.step_seconds.push_back(now.seconds);
    result.mismatch = now.loss == first_loss ? gradients.first_change()
                                             : fmt::format("the loss is {}, and at first was {}",
                                                           now.loss, first_loss);
    result.seconds = stopwatch.seconds();
  }
  if (result.mismatch.empty()) {
    result.mismatch = weights.first_change();
  }
  return result;
}

}  // namespace cnnbench
