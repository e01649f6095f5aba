#include "backend/cuda/trial.h"

#include <algorithm>
#include <cmath>

#include "backend/cuda/layout.h"
#include "backend/memory_map.h"
#include "system/stopwatch.h"

namespace cnnbench::cuda {
namespace {

// A product shorter than this is timed several times over, to rise above the cost of a launch.
constexpr double kShortSeconds = 5e-4;
constexpr int kRepeatsOfShort = 4;

// What `check` allows, so that a winner passes it, and more for sums so long that two right
// engines differ by that much.
double tolerance(const Product& product) {
  if (product.precision == Precision::kBf16) {
    return 8e-3;
  }
  const double rounding = product.precision == Precision::kFp32 ? 1e-4 : 2e-3;
  return rounding * std::clamp(std::sqrt(product.terms() / 65536.0), 1.0, 4.0);
}

}  // namespace

Trial::Trial(const Product& product, size_t workspace_bytes, const Lane& lane)
    : product_(product), lane_(lane) {
  const gpu::Queue queue = lane.queue();
  const size_t value_bytes = size_of(product.type());
  const size_t channel_bytes = product.y.c * sizeof(float);
  std::vector<Lifetime> buffers;
  const auto add = [&](size_t bytes) {
    buffers.push_back({bytes});
    return Buffer{static_cast<int>(buffers.size()) - 1};
  };
  const Buffer x = add(product.x.size() * value_bytes);
  const Buffer w = add(product.w.size() * value_bytes);
  const Buffer y = add(product.y.size() * value_bytes);
  const Buffer bias = add(channel_bytes);
  const Buffer float_bias = add(channel_bytes);
  const Buffer sums = add(channel_bytes);
  const Buffer squares = add(channel_bytes);
  const Buffer moments = add(2 * channel_bytes);
  const Buffer partials = add(gpu::partial_bytes(images(), queue.multiprocessors));
  const Buffer tickets = add(gpu::ticket_bytes(queue.multiprocessors));
  const Buffer fingerprint = add(gpu::kMostFingerprintValues * sizeof(float));
  const Buffer workspace = add(workspace_bytes);

  Arena arena{nullptr, place(buffers, Reuse::kOffWithGuards)};
  memory_ = allocate(arena.placement.arena_bytes, "timing engines");
  arena.base = static_cast<std::byte*>(memory_.get());
  operands_ = {arena.at(x),        arena.at(w),           arena.at(y),
               arena.at(bias),     arena.at<float>(sums), arena.at<float>(squares),
               arena.at(workspace)};
  float_bias_ = arena.at<float>(float_bias);
  moments_ = {.mean = arena.at<float>(moments), .variance = arena.at<float>(moments) + product.y.c};
  reduction_ = {arena.at(partials), arena.at<unsigned>(tickets)};
  fingerprint_ = arena.at<float>(fingerprint);

  // Results come out near one. The mean of x gives the channels of y different means.
  const char* doing = "making data to time engines on";
  const auto deviation = static_cast<float>(std::pow(std::max<int64_t>(product.terms(), 1), -0.25));
  const Dims channels{.c = product.y.c};
  gpu::Array wide_bias = array(float_bias_, channels);
  wide_bias.element = gpu::Element::kFloat;
  check(gpu::fill_random(array(operands_.x, product.x), 1, deviation / 2, deviation, queue), doing);
  check(gpu::fill_random(array(operands_.w, product.w), 2, 0, deviation, queue), doing);
  check(gpu::fill_random(array(operands_.y, product.y), 3, 0, deviation, queue), doing);
  if (product.adds_bias()) {
    check(gpu::fill_random(array(operands_.bias, channels), 4, 1, 0.5, queue), doing);
    check(gpu::fill_random(wide_bias, 4, 1, 0.5, queue), doing);
  }
  check(cudaMemsetAsync(reduction_.tickets, 0, buffers[tickets.index].bytes, queue.stream), doing);
}

gpu::Array Trial::array(void* values, const Dims& dims) const {
  return {element_of(product_.type()), values, static_cast<unsigned>(dims.size())};
}

gpu::Images Trial::images() const {
  const Storage y{product_.type(), product_.y, product_.y};
  return Layout{product_.channels_last, {y}}.images(0);
}

void Trial::enqueue(const Way& way) const {
  way.engine.run(operands_, lane_);
  cudaError_t status = cudaSuccess;
  if (product_.epilogue == Epilogue::kStatistics) {
    status = way.does_epilogue
                 ? gpu::statistics_from_sums(images(), operands_.sums, operands_.squares, moments_,
                                             lane_.queue())
                 : gpu::statistics(images(), operands_.y, moments_, reduction_, lane_.queue());
  } else if (product_.adds_bias() && !way.does_epilogue) {
    const bool rectifies = product_.epilogue == Epilogue::kBiasRelu;
    status = gpu::forward_chain(
        {.images = images(),
         .x = operands_.y,
         .y = operands_.y,
         .function = rectifies ? kernels::Function::kRelu : kernels::Function::kIdentity,
         .shift = float_bias_},
        lane_.queue());
  }
  check(status, "timing an engine");
}

// The first run loads the engine's code, so the second says how long it takes.
int Trial::warm_up(const Way& way) const {
  enqueue(way);
  wait_for(lane_.stream());
  const Stopwatch stopwatch;
  enqueue(way);
  wait_for(lane_.stream());
  return stopwatch.seconds() < kShortSeconds ? kRepeatsOfShort : 1;
}

Trial::Timer::Timer(const Trial& trial, const Way& way)
    : repeats_(trial.warm_up(way)),
      replay_(trial.lane_.stream(),
              [&trial, way, repeats = repeats_](bool) {
                for (int i = 0; i < repeats; ++i) {
                  trial.enqueue(way);
                }
              }),
      seconds_(replay_.time() / repeats_) {}

double Trial::Timer::measure() {
  return seconds_ = std::min(seconds_, replay_.time() / repeats_);
}

Trial::Outcome Trial::outcome_of(const Timer& timer) const {
  const char* doing = "checking an engine";
  std::vector<gpu::Array> outputs = {array(operands_.result(product_.pass), product_.result())};
  // NaN shows any value that the engine leaves unwritten.
  check(cudaMemsetAsync(outputs[0].values, 0xFF, outputs[0].count * size_of(product_.type()),
                        lane_.stream()),
        doing);
  if (product_.epilogue == Epilogue::kStatistics) {
    outputs.push_back(
        {gpu::Element::kFloat, moments_.mean, static_cast<unsigned>(2 * product_.y.c)});
  }
  timer.replay().launch();
  Outcome outcome;
  for (const gpu::Array& output : outputs) {
    std::vector<float>& sums = outcome.emplace_back(gpu::fingerprint_size(output));
    check(gpu::fingerprint(output, fingerprint_, lane_.queue()), doing);
    download(sums.data(), fingerprint_, sums.size() * sizeof(float), lane_.stream());
  }
  return outcome;
}

bool Trial::agree(const Outcome& a, const Outcome& b) const {
  return std::ranges::equal(a, b, [&](const std::vector<float>& u, const std::vector<float>& v) {
    double squares = 0;
    double errors = 0;
    for (size_t i = 0; i < u.size(); ++i) {
      squares += double{u[i]} * u[i];
      errors += std::pow(double{u[i]} - v[i], 2);
    }
    // A result of a few values can cancel to nothing, though it is made to be near one.
    return std::sqrt(errors) <= tolerance(product_) * std::sqrt(squares + 1) &&
           std::isfinite(errors);
  });
}

}  // namespace cnnbench::cuda
