#include "backend/cuda/batch_norm_tuner.h"

#include <algorithm>
#include <cmath>

#include "backend/cuda/fingerprint.h"
#include "backend/cuda/graph_timer.h"
#include "backend/cuda/scratch.h"
#include "backend/tolerance.h"

namespace cnnbench::cuda {
namespace {

constexpr int kNormRounds = 2;
// A persistent kernel must gain this share, since it shares the card less well with other work.
constexpr double kMinPersistentGain = 0.03;
constexpr const char* kTiming = "timing a batch norm";

// A batch norm with a ReLU, in memory of its own.
class NormTrial {
 public:
  NormTrial(const Norm& norm, const Lane& lane) : norm_(norm), lane_(lane) {
    const gpu::Images& images = norm.images;
    const gpu::Queue queue = lane.queue();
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
    const Buffer gate = scratch_.add(gpu::gate_bytes(images));
    const Buffer constants = scratch_.add(channel_bytes);
    const Buffer per_channel = scratch_.add(2 * channel_bytes * norm.norms);
    const Buffer partials = scratch_.add(gpu::partial_bytes(images, queue.multiprocessors));
    const Buffer persistent = scratch_.add(gpu::persistent_partial_bytes(queue.multiprocessors));
    const Buffer tickets = scratch_.add(gpu::ticket_bytes(queue.multiprocessors));
    const Buffer sums = scratch_.add(gpu::kMostFingerprintValues * sizeof(float));

    const Arena arena = scratch_.bind("timing batch norms");
    const char* doing = "making data to time batch norms on";
    check(cudaMemsetAsync(arena.base, 0, arena.placement.arena_bytes, queue.stream), doing);
    check(cudaMemsetAsync(arena.at(gate), 0xB5, scratch_.bytes(gate), queue.stream), doing);
    for (const Buffer input : {x, dy, other, second_x}) {
      if (input && scratch_.bytes(input) > 0) {
        const gpu::Array values{images.element, arena.at(input), images.size()};
        check(gpu::fill_random(values, {static_cast<uint32_t>(input.index), 0.5, 1}, queue), doing);
      }
    }
    auto* ones = arena.at<float>(constants);
    const auto channels = static_cast<unsigned>(images.padded_channels);
    check(gpu::fill_random({gpu::Element::kFloat, ones, channels}, {99, 1, 0.2}, queue), doing);

    const auto relu = kernels::Function::kRelu;
    auto* results = arena.at<float>(per_channel);
    const kernels::Normalization constant{ones, ones, ones, ones, 1e-3};
    moments_ = {.mean = results, .variance = results + channels};
    forward_ = {images,
                arena.at(x),
                arena.at(other),
                arena.at(result),
                relu,
                arena.at<uint8_t>(gate),
                {moments_.mean, moments_.variance, ones, ones, 1e-3}};
    backward_ = {images,
                 {arena.at(dy), arena.at(other), relu, arena.at<uint8_t>(gate)},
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

  void enqueue(const EngineChooser::NormChoice& way) const {
    const gpu::Queue queue = queue_for(way);
    if (const auto& groups = way.persistent) {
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
    enqueue_second_launch(way);
  }

  void enqueue_second_launch(const EngineChooser::NormChoice& way) const {
    gpu::BackwardChain again = backward_;
    again.source = again.g != nullptr ? gpu::GatedGradient{again.g} : again.source;
    check(norm_.is_gradient ? gpu::backward_normalize(again, queue_for(way))
                            : gpu::forward_chain(forward_, queue_for(way)),
          kTiming);
  }

  Outcome outcome_of(const Replay& replay) const {
    for (const gpu::Array& output : outputs_) {
      poison(output, lane_);
    }
    replay.launch();
    return take_fingerprints(outputs_, sums_, lane_);
  }

 private:
  gpu::Queue queue_for(const EngineChooser::NormChoice& way) const {
    gpu::Queue queue = lane_.queue(norm_.overlaps);
    queue.blocks_per_sm = way.blocks_per_sm;
    return queue;
  }

  Norm norm_;
  const Lane& lane_;
  Scratch scratch_;
  gpu::Moments moments_{};
  gpu::ForwardChain forward_{};
  gpu::BackwardChain backward_{};
  gpu::Reduction reduction_{}, persistent_reduction_{};
  std::vector<gpu::Array> outputs_;
  float* sums_ = nullptr;
};

struct TimedNorm {
  EngineChooser::NormChoice way;
  GraphTimer timer;

  double handicapped_seconds() const {
    return timer.seconds() / (way.persistent ? 1 - kMinPersistentGain : 1);
  }
};

// The plain way comes first.
std::vector<EngineChooser::NormChoice> norm_ways(const Norm& norm,
                                                 const std::vector<gpu::BlockGroups>& persistent) {
  std::vector<EngineChooser::NormChoice> ways;
  for (const int blocks_per_sm : gpu::kBlocksPerSm) {
    if (blocks_per_sm == 1 || norm.small_blocks) {
      ways.push_back({std::nullopt, blocks_per_sm});
    }
  }
  for (const gpu::BlockGroups groups : persistent) {
    ways.push_back({groups});
  }
  return ways;
}

// A card may refuse a cluster or a cooperative grid, as under MPS or MIG,
// and then that way is left out.
std::vector<TimedNorm> time_norms(const NormTrial& trial,
                                  const std::vector<EngineChooser::NormChoice>& ways,
                                  cudaStream_t stream, bool is_short) {
  std::vector<TimedNorm> timed;
  for (const EngineChooser::NormChoice& way : ways) {
    try {
      trial.enqueue(way);
      GraphTimer timer(
          stream, [&trial, way] { trial.enqueue(way); }, is_short);
      if (timed.empty() || timer.replay().is_graph() == timed[0].timer.replay().is_graph()) {
        timed.push_back({way, std::move(timer)});
      }
    } catch (const Error& error) {
      if (!way.persistent || !can_go_on_after(error)) {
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
                            const Lane& lane, cudaStream_t idle_stream) {
  const NormTrial trial(norm, lane);
  wait_for(lane.stream());
  const bool is_short =
      GraphTimer::is_short(time_first_run([&] { trial.enqueue({}); }, lane.stream(), idle_stream));
  std::vector<TimedNorm> timed =
      time_norms(trial, norm_ways(norm, persistent), lane.stream(), is_short);
  const Outcome plain = trial.outcome_of(timed[0].timer.replay());
  NormVerdict verdict;
  std::ranges::stable_sort(timed, {}, &TimedNorm::handicapped_seconds);
  const auto is_right = [&](const TimedNorm& other) {
    const bool right =
        other.way == EngineChooser::NormChoice{} ||
        are_alike(plain, trial.outcome_of(other.timer.replay()), tolerance(norm.precision).typical);
    verdict.some_were_wrong = verdict.some_were_wrong || !right;
    return right;
  };
  const auto winner = std::ranges::find_if(timed, is_right);
  const auto in_two_launches = std::find_if(winner, timed.end(), [&](const TimedNorm& other) {
    return !other.way.persistent && (&other == &*winner || is_right(other));
  });
  GraphTimer second(
      lane.stream(), [&] { trial.enqueue_second_launch(in_two_launches->way); }, is_short);
  second.measure();
  verdict.choice = {winner->way.persistent, in_two_launches->way.blocks_per_sm,
                    winner->timer.seconds() - second.seconds()};
  return verdict;
}

}  // namespace cnnbench::cuda
