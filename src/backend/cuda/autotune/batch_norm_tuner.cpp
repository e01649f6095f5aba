#include "backend/cuda/autotune/batch_norm_tuner.h"

#include <algorithm>
#include <cmath>

#include "backend/cuda/autotune/fingerprint.h"
#include "backend/cuda/autotune/graph_timer.h"
#include "backend/cuda/runtime/scratch.h"
#include "backend/tolerance.h"

namespace cnnbench::cuda {
namespace {

constexpr int kNormRounds = 2;
// A persistent kernel must be faster by this fraction, since it shares the card less well with
// other work.
constexpr double kMinPersistentGain = 0.03;
constexpr const char* kTiming = "timing a batch norm";

// A trial runs a batch norm with a ReLU on random data, in memory of its own.
class NormTrial {
 public:
  NormTrial(const Norm& norm, const StreamContext& context) : norm_(norm), context_(context) {
    const gpu::Images& images = norm.images;
    const gpu::Queue queue = context.queue();
    const size_t bytes = size_t{images.size()} / pack_width(images.element) * 16;
    const size_t channel_bytes = images.padded_channels * sizeof(float);
    const Buffer x = scratch_.add(bytes);
    const Buffer dy = scratch_.add(norm.is_gradient ? bytes : 0);
    const Buffer other = norm.has_shortcut ? scratch_.add(bytes) : Buffer{};
    const Buffer g =
        norm.has_shortcut && norm.is_gradient && norm.norms == 1 ? scratch_.add(bytes) : Buffer{};
    const Buffer second_x = norm.norms == 2 ? scratch_.add(bytes) : Buffer{};
    const Buffer second_dx = norm.norms == 2 ? scratch_.add(bytes) : Buffer{};
    const Buffer result = scratch_.add(bytes);
    const Buffer relu_mask = scratch_.add(gpu::relu_mask_bytes(images));
    const Buffer constants = scratch_.add(channel_bytes);
    const Buffer per_channel = scratch_.add(2 * channel_bytes * norm.norms);
    const Buffer partials = scratch_.add(gpu::partial_bytes(images, queue.sm_count));
    const Buffer persistent = scratch_.add(gpu::persistent_partial_bytes(queue.sm_count));
    const Buffer tickets = scratch_.add(gpu::ticket_bytes(queue.sm_count));
    const Buffer sums = scratch_.add(gpu::kMaxFingerprintValues * sizeof(float));

    const Arena arena = scratch_.bind("timing batch norms");
    const char* doing = "making data to time batch norms on";
    check(cudaMemsetAsync(arena.base, 0, arena.placement.arena_bytes, queue.stream), doing);
    check(cudaMemsetAsync(arena.at(relu_mask), 0xB5, scratch_.bytes(relu_mask), queue.stream),
          doing);
    for (const Buffer input : {x, dy, other, second_x}) {
      if (input && scratch_.bytes(input) > 0) {
        const gpu::Array values{images.element, arena.at(input), images.size()};
        check(gpu::fill_random(values, {static_cast<uint32_t>(input.index), 0.5, 1}, queue), doing);
      }
    }
    auto* ones = arena.at<float>(constants);
    const auto channels = static_cast<unsigned>(images.padded_channels);
    check(gpu::fill_random({gpu::Element::kFloat, ones, channels}, {99, 1, 0.2}, queue), doing);

    const kernels::Function relu{Activation::kRelu};
    auto* results = arena.at<float>(per_channel);
    const kernels::Normalization constant{ones, ones, ones, ones, 1e-3};
    moments_ = {.mean = results, .variance = results + channels};
    forward_ = {images,
                arena.at(x),
                arena.at(other),
                arena.at(result),
                relu,
                arena.at<uint8_t>(relu_mask),
                {moments_.mean, moments_.variance, ones, ones, 1e-3}};
    backward_ = {images,
                 {arena.at(dy), arena.at(other), relu, arena.at<uint8_t>(relu_mask)},
                 arena.at(g),
                 {arena.at(x), arena.at(second_x)},
                 {{constant, results, results + channels, arena.at(result)}}};
    reduction_ = {arena.at(partials), arena.at<unsigned>(tickets)};
    persistent_reduction_ = {arena.at(persistent), reduction_.tickets};
    outputs_ = {{images.element, arena.at(result), images.size()},
                {gpu::Element::kFloat, results, 2 * channels * norm.norms}};
    if (norm.norms == 2) {
      float* more = results + size_t{2} * channels;
      backward_.norms[1] = {constant, more, more + channels, arena.at(second_dx)};
      outputs_.push_back({images.element, arena.at(second_dx), images.size()});
    }
    sums_ = arena.at<float>(sums);
  }

  void enqueue(const EngineChooser::NormChoice& variant) const {
    const gpu::Queue queue = queue_for(variant);
    if (const auto& groups = variant.persistent) {
      check(
          norm_.is_gradient
              ? gpu::persistent_backward(backward_, *groups, persistent_reduction_, queue)
              : gpu::persistent_forward(forward_, moments_, *groups, persistent_reduction_, queue),
          kTiming);
      return;
    }
    check(norm_.is_gradient
              ? gpu::backward_sums(backward_, reduction_, queue)
              : gpu::statistics(norm_.images, forward_.x, moments_, reduction_, queue),
          kTiming);
    enqueue_second_launch(variant);
  }

  void enqueue_second_launch(const EngineChooser::NormChoice& variant) const {
    gpu::BackwardChain again = backward_;
    again.source = again.g != nullptr ? gpu::MaskedGradient{again.g} : again.source;
    check(norm_.is_gradient ? gpu::backward_normalize(again, queue_for(variant))
                            : gpu::forward_chain(forward_, queue_for(variant)),
          kTiming);
  }

  Fingerprints fingerprints_of(const CapturedGraph& graph) const {
    for (const gpu::Array& output : outputs_) {
      poison(output, context_);
    }
    graph.launch();
    return take_fingerprints(outputs_, sums_, context_);
  }

  bool loses_time_slices() const {
    const gpu::Array& result = outputs_[0];
    return cuda::loses_time_slices(result.values,
                                   size_t{result.count} / pack_width(result.element) * 16, 0,
                                   context_.stream());
  }

 private:
  gpu::Queue queue_for(const EngineChooser::NormChoice& variant) const {
    gpu::Queue queue = context_.queue(norm_.pdl);
    queue.blocks_per_sm = variant.blocks_per_sm;
    return queue;
  }

  Norm norm_;
  const StreamContext& context_;
  Scratch scratch_;
  gpu::Moments moments_{};
  gpu::ForwardChain forward_{};
  gpu::BackwardChain backward_{};
  gpu::Reduction reduction_{}, persistent_reduction_{};
  std::vector<gpu::Array> outputs_;
  float* sums_ = nullptr;
};

struct TimedNorm {
  EngineChooser::NormChoice variant;
  GraphTimer timer;

  double handicapped_seconds() const {
    return timer.seconds() / (variant.persistent ? 1 - kMinPersistentGain : 1);
  }
};

// The plain variant, two launches with one block per SM, comes first.
std::vector<EngineChooser::NormChoice> norm_variants(
    const Norm& norm, const std::vector<gpu::BlockGroups>& persistent) {
  std::vector<EngineChooser::NormChoice> variants;
  for (const int blocks_per_sm : gpu::kBlocksPerSm) {
    if (blocks_per_sm == 1 || norm.small_blocks) {
      variants.push_back({std::nullopt, blocks_per_sm});
    }
  }
  for (const gpu::BlockGroups groups : persistent) {
    variants.push_back({groups});
  }
  return variants;
}

// A card may refuse a cluster or a cooperative launch, for example under MPS or MIG. That variant
// is then left out.
std::vector<TimedNorm> time_norms(const NormTrial& trial,
                                  const std::vector<EngineChooser::NormChoice>& variants,
                                  cudaStream_t stream, bool is_short) {
  std::vector<TimedNorm> timed;
  for (const EngineChooser::NormChoice& variant : variants) {
    try {
      trial.enqueue(variant);
      GraphTimer timer(
          stream, [&trial, variant] { trial.enqueue(variant); }, is_short);
      if (timed.empty() || timer.graph().is_graph() == timed[0].timer.graph().is_graph()) {
        timed.push_back({variant, std::move(timer)});
      }
    } catch (const Error& error) {
      if (!variant.persistent || !can_go_on_after(error)) {
        throw;
      }
    }
  }
  for (int round = 0; round < kNormRounds; ++round) {
    std::ranges::for_each(timed, &GraphTimer::measure, &TimedNorm::timer);
  }
  return timed;
}

}  // namespace

NormVerdict tune_batch_norm(const Norm& norm, const std::vector<gpu::BlockGroups>& persistent,
                            const StreamContext& context, cudaStream_t idle_stream) {
  const NormTrial trial(norm, context);
  wait_for(context.stream());
  const bool is_short = time_against(
                            GraphTimer::kShortSeconds, [&] { trial.enqueue({}); }, context.stream(),
                            idle_stream) < GraphTimer::kShortSeconds;
  std::vector<TimedNorm> timed =
      time_norms(trial, norm_variants(norm, persistent), context.stream(), is_short);
  const Fingerprints plain = trial.fingerprints_of(timed[0].timer.graph());
  NormVerdict verdict;
  std::ranges::stable_sort(timed, {}, &TimedNorm::handicapped_seconds);
  const auto is_right = [&](const TimedNorm& other) {
    const bool right = other.variant == EngineChooser::NormChoice{} ||
                       are_alike(plain, trial.fingerprints_of(other.timer.graph()),
                                 tolerance(norm.precision).typical);
    verdict.some_were_wrong = verdict.some_were_wrong || !right;
    return right;
  };
  const auto winner = std::ranges::find_if(timed, is_right);
  const auto in_two_launches = std::find_if(winner, timed.end(), [&](const TimedNorm& other) {
    return !other.variant.persistent && (&other == &*winner || is_right(other));
  });
  GraphTimer second(
      context.stream(), [&] { trial.enqueue_second_launch(in_two_launches->variant); }, is_short);
  for (int round = 0; round < kNormRounds; ++round) {
    second.measure();
  }
  verdict.choice = {winner->variant.persistent, in_two_launches->variant.blocks_per_sm,
                    winner->timer.seconds() - second.seconds()};
  verdict.was_disturbed = std::ranges::any_of(timed, &GraphTimer::lost_time, &TimedNorm::timer) ||
                          trial.loses_time_slices();
  return verdict;
}

}  // namespace cnnbench::cuda
