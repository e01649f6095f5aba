#include "backend/cuda/autotune/conv_trial.h"

#include <algorithm>
#include <cmath>

#include "backend/cuda/autotune/time_slices.h"
#include "backend/reference/convolution.h"
#include "backend/tolerance.h"

namespace cnnbench::cuda {
namespace {

// The reference does about this many multiplications for one engine, which takes the host 50 ms.
constexpr int64_t kReferenceWork = 4'000'000;
constexpr int64_t kMinSamples = 32;
constexpr int64_t kMaxSamples = 1024;

// With inputs of this deviation, results come out near one.
float deviation_for(const ConvProblem& problem) {
  return static_cast<float>(std::pow(std::max<int64_t>(problem.terms(), 1), -0.25));
}

// Returns an element's index after the two inner dimensions of an [outer][rows][columns] array are
// swapped, as between NHWC and NCHW.
int64_t transposed(int64_t index, int64_t rows, int64_t columns) {
  const int64_t within = index % (rows * columns);
  return index - within + within % columns * rows + within / columns;
}

// The host recomputes one of a trial's random tensors here, indexed in logical order.
struct HostOperand {
  const ConvProblem& problem;
  Dims dims;
  kernels::UniformValues values;

  int64_t stored_index(int64_t element) const {
    return problem.channels_last ? element : transposed(element, dims.pixels(), dims.c);
  }
  float operator[](int64_t element) const {
    return round_to(problem.type(), values[static_cast<uint32_t>(stored_index(element))]);
  }
};

}  // namespace

// x has a nonzero mean, so that the channels of y get different means.
ConvTrial::ConvTrial(const ConvProblem& problem, size_t workspace_bytes,
                     const StreamContext& context)
    : problem_(problem),
      context_(context),
      x_values_(1, deviation_for(problem) / 2, deviation_for(problem)),
      w_values_(2, 0, deviation_for(problem)),
      y_values_(3, 0, deviation_for(problem)) {
  const gpu::Queue queue = context.queue();
  const size_t value_bytes = size_of(problem.type());
  const size_t channel_bytes = problem.y.c * sizeof(float);
  const Buffer x = scratch_.add(problem.x.size() * value_bytes);
  const Buffer w = scratch_.add(problem.w.size() * value_bytes);
  const Buffer y = scratch_.add(problem.y.size() * value_bytes);
  const Buffer unsummed = scratch_.add(sums_gradients() ? problem.x.size() * value_bytes : 0);
  const Buffer residual = scratch_.add(problem.adds_residual ? problem.y.size() * value_bytes : 0);
  const Buffer bias = scratch_.add(channel_bytes);
  const Buffer float_bias = scratch_.add(channel_bytes);
  const Buffer sums = scratch_.add(channel_bytes);
  const Buffer squares = scratch_.add(channel_bytes);
  const Buffer moments = scratch_.add(2 * channel_bytes);
  const Buffer partials =
      scratch_.add(gpu::partial_bytes(problem.images(problem.y), queue.sm_count));
  const Buffer tickets = scratch_.add(gpu::ticket_bytes(queue.sm_count));
  const Buffer fingerprint = scratch_.add(gpu::kMaxFingerprintValues * sizeof(float));
  const Buffer workspace = scratch_.add(workspace_bytes);

  const Arena arena = scratch_.bind("timing engines");
  operands_ = {arena.at(x),           arena.at(w),
               arena.at(y),           arena.at(bias),
               arena.at<float>(sums), arena.at<float>(squares),
               arena.at(workspace),   problem.adds_residual ? arena.at(residual) : nullptr};
  unsummed_ = arena.at(unsummed);
  float_bias_ = arena.at<float>(float_bias);
  moments_ = {.mean = arena.at<float>(moments), .variance = arena.at<float>(moments) + problem.y.c};
  reduction_ = {arena.at(partials), arena.at<unsigned>(tickets)};
  fingerprint_ = arena.at<float>(fingerprint);

  const char* doing = "making data to time engines on";
  const Dims channels{.c = problem.y.c};
  check(gpu::fill_random(array(operands_.x, problem.x), x_values_, queue), doing);
  check(gpu::fill_random(array(operands_.w, problem.w), w_values_, queue), doing);
  check(gpu::fill_random(array(operands_.y, problem.y), y_values_, queue), doing);
  if (problem.adds_bias()) {
    // The sums must fall on both sides of each bound of the activation.
    const kernels::UniformValues biases = problem.activation == Activation::kRelu6
                                              ? kernels::UniformValues{4, 3, 3}
                                              : kernels::UniformValues{4, 1, 0.5};
    check(gpu::fill_random(array(operands_.bias, channels), biases, queue), doing);
    // Our kernel reads its bias in fp32, and must get the same rounded values as an engine.
    std::vector<float> rounded(problem.y.c);
    for (uint32_t i = 0; i < rounded.size(); ++i) {
      rounded[i] = round_to(problem.type(), biases[i]);
    }
    upload(float_bias_, rounded.data(), channel_bytes, queue.stream);
  }
  if (problem.adds_residual) {
    check(gpu::fill_random(array(operands_.residual, problem.y), {5, -1, 1}, queue), doing);
  }
  check(cudaMemsetAsync(reduction_.tickets, 0, scratch_.bytes(tickets), queue.stream), doing);
}

gpu::Array ConvTrial::array(void* values, const Dims& dims) const {
  return {element_of(problem_.type()), values, static_cast<unsigned>(dims.size())};
}

bool ConvTrial::loses_time_slices(double engine_seconds) const {
  return cuda::loses_time_slices(operands_.x, problem_.x.size() * size_of(problem_.type()),
                                 engine_seconds, context_.stream());
}

void ConvTrial::enqueue(const Variant& variant) const {
  Operands operands = operands_;
  const bool we_sum = sums_gradients() && !variant.does_epilogue;
  operands.x = we_sum ? unsummed_ : operands.x;
  variant.engine.run(operands, context_);
  cudaError_t status = cudaSuccess;
  if (we_sum) {
    status = gpu::forward_chain({.images = problem_.images(problem_.x),
                                 .x = unsummed_,
                                 .residual = operands_.x,
                                 .y = operands_.x},
                                context_.queue());
  } else if (problem_.epilogue == Epilogue::kStatistics) {
    status = variant.does_epilogue
                 ? gpu::statistics_from_sums(problem_.images(problem_.y), operands_.sums,
                                             operands_.squares, moments_, context_.queue())
                 : gpu::statistics(problem_.images(problem_.y), operands_.y, moments_, reduction_,
                                   context_.queue());
  } else if (problem_.adds_bias() && !variant.does_epilogue) {
    const gpu::ForwardChain chain{.images = problem_.images(problem_.y),
                                  .x = operands_.y,
                                  .residual = operands_.residual,
                                  .y = operands_.y,
                                  .function = {problem_.activation},
                                  .norm = {.shift = float_bias_}};
    status = problem_.activation == Activation::kSilu
                 ? gpu::general_forward(chain, {}, context_.queue())
                 : gpu::forward_chain(chain, context_.queue());
  }
  check(status, "timing an engine");
}

void ConvTrial::clear_result() const {
  if (sums_gradients()) {
    check(gpu::fill_random(result(), {1, 0, 1}, context_.queue()), "checking an engine");
  } else {
    poison(result(), context_);
  }
}

Fingerprints ConvTrial::fingerprints_of(const CapturedGraph& graph) const {
  std::vector<gpu::Array> outputs = {result()};
  if (problem_.epilogue == Epilogue::kStatistics) {
    outputs.push_back(
        {gpu::Element::kFloat, moments_.mean, static_cast<unsigned>(2 * problem_.y.c)});
  }
  clear_result();
  graph.launch();
  return take_fingerprints(outputs, fingerprint_, context_);
}

// The error of 16-bit sums depends on the data, so such an engine must stay well within what
// `check` allows. Other engines get a wider tolerance on very long sums, where even two right
// results differ more.
double ConvTrial::tolerance_for(const Engine& engine) const {
  const double most = problem_.precision == Precision::kBf16 ? 1 : 4;
  const double for_length = std::clamp(std::sqrt(problem_.terms() / 65536.0), 1.0, most);
  return tolerance(problem_.precision).typical * (engine.has_narrow_sums ? 0.5 : for_length);
}

std::vector<int64_t> ConvTrial::disputed_elements(const Fingerprints& a,
                                                  const Fingerprints& b) const {
  const auto gap = [&](size_t i) { return std::abs(a[0][i] - b[0][i]); };
  size_t worst = 0;
  for (size_t i = 0; i < a[0].size() && !std::isnan(gap(worst)); ++i) {
    worst = gap(i) <= gap(worst) ? worst : i;
  }
  const Dims& dims = problem_.result();
  std::vector<int64_t> elements;
  for (auto index = static_cast<int64_t>(worst); index < dims.size(); index += std::ssize(a[0])) {
    elements.push_back(problem_.channels_last ? index : transposed(index, dims.c, dims.pixels()));
  }
  return elements;
}

bool ConvTrial::matches_reference(const CapturedGraph& graph, const Engine& engine,
                                  std::vector<int64_t> elements) {
  const ConvProblem& p = problem_;
  const int64_t count =
      std::clamp(kReferenceWork / std::max<int64_t>(p.terms(), 1), kMinSamples, kMaxSamples);
  std::ranges::copy(reference::sample_elements(p.result(), 1, count), std::back_inserter(elements));
  std::vector<uint32_t> indices;
  indices.reserve(elements.size());
  for (const int64_t element : elements) {
    indices.push_back(HostOperand{p, p.result(), x_values_}.stored_index(element));
  }
  clear_result();
  graph.launch();
  auto* on_device = reinterpret_cast<uint32_t*>(fingerprint_);
  std::vector<float> actual(indices.size());
  upload(on_device, indices.data(), indices.size() * sizeof(uint32_t), context_.stream());
  check(gpu::sample_values(result(), on_device, indices.size(), context_.queue()),
        "checking an engine");
  download(actual.data(), on_device, actual.size() * sizeof(float), context_.stream());

  std::vector<float>& expected = reference_values_[elements];
  if (expected.empty()) {
    const std::vector<double> exact =
        reference::sample({p.pass, p.x, p.w, p.y, p.stride, p.padding, p.groups, p.dilation},
                          HostOperand{p, p.x, x_values_}, HostOperand{p, p.w, w_values_},
                          HostOperand{p, p.y, y_values_}, elements);
    expected.assign(exact.begin(), exact.end());
  }
  return are_alike({expected}, {actual}, tolerance_for(engine));
}

}  // namespace cnnbench::cuda
