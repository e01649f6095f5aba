#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/batch_norm.h"
#include "kernels/optimizer.h"
#include "kernels/portable.h"
#include "kernels/uniform_values.h"

// A tensor has fewer than 2^31 values, padding included, and starts on a 16-byte boundary. Padded
// channels hold zeros, and kernels keep them so. Arrays with a value a channel are fp32 and padded
// alike. Arithmetic is fp32, a null pointer leaves its part of the work out, and no sum depends on
// timing. Each function is one launch.
namespace cnnbench::kernels::cuda {

enum class Element { kFloat, kHalf, kBfloat16 };

// The values in one 128-bit access.
constexpr int pack_width(Element element) {
  return element == Element::kFloat ? 4 : 8;
}

// NHWC with channels padded to whole packs, or NCHW.
struct Images {
  Element element;
  bool channels_last;
  int count, height, width, channels, padded_channels;

  CNNBENCH_PORTABLE unsigned pixels() const { return static_cast<unsigned>(height) * width; }
  CNNBENCH_PORTABLE unsigned rows() const { return pixels() * count; }
  CNNBENCH_PORTABLE unsigned size() const { return rows() * padded_channels; }
};

// A tensor that may be a range of the channels of a wider one.
struct View {
  CNNBENCH_PORTABLE View(void* first = nullptr, unsigned skipped = 0)  // NOLINT: a plain tensor
      : values(first), gap(skipped) {}
  CNNBENCH_PORTABLE explicit operator bool() const { return values != nullptr; }

  void* values;
  unsigned gap;  // the values of other tensors after each pixel in NHWC, and each image in NCHW
};

struct Queue {
  cudaStream_t stream;
  int multiprocessors;
  // A kernel's blocks start while those of the kernel before it end, and wait for its results.
  bool overlaps = false;
  int blocks_per_sm = 1;  // one of kBlocksPerSm
};
// The grid sizes of the NHWC kernels that stream a tensor. One large block per SM leaves the fewest
// partial sums. Several half-size blocks share out the work better when some SMs are busy.
inline constexpr std::array kBlocksPerSm = {1, 4, 8};

// Whether the kernels that the current card runs were compiled to wait in that way.
bool can_overlap_launches();

// What changes between steps. It lives on the device, so that one captured graph serves them all.
struct Control {
  uint64_t step;
  float rate;
  float loss_scale;
  double first_power, second_power;  // Adam's betas to the power of the next update's number
  float rate_correction;             // Adam's, or one
  int good_steps;                    // since the loss scale last changed
  int overflowed;
  int frozen;  // a step changes nothing that lasts
};

// Where blocks leave their sums for the last of them to add up. Tickets start and end as zeros, so
// kernels that run one after another can share them.
struct Reduction {
  void* partials;
  unsigned* tickets;
};
size_t partial_bytes(const Images& images, int multiprocessors);
size_t ticket_bytes(int multiprocessors);

struct Moments {
  float* mean;
  float* variance;
  float* running_mean;
  float* running_variance;
  float keep, take;  // the running statistics' decay and its complement
  const Control* control;
};
cudaError_t statistics(const Images& images, View x, const Moments& moments,
                       const Reduction& reduction, Queue queue);
// cuDNN adds its sums in no fixed order. So that a frozen step repeats to the bit, this keeps the
// mean and variance that are already there if the new ones differ only by rounding.
cudaError_t statistics_from_sums(const Images& images, const float* sums, const float* squares,
                                 const Moments& moments, Queue queue);

// y = function(norm(x) + residual_norm(residual))
struct ForwardChain {
  Images images;
  View x, residual, y;
  Function function;
  uint8_t* gate;  // a bit for each value: whether a ReLU passes its gradient
  Normalization norm, residual_norm;
};
size_t gate_bytes(const Images& images);
cudaError_t forward_chain(const ForwardChain& chain, Queue queue);

// g = (dy + second_dy) * function'(y), with the slope from `gate` where there is one.
struct GatedGradient {
  View dy, second_dy;
  Function function;
  const uint8_t* gate;
  View y;
};

// The gradients of a bias or a batch norm, or of two batch norms that share g. A batch norm needs
// its `dgamma` even where it has no gamma.
struct BackwardChain {
  Images images;
  GatedGradient source;
  void* g;
  View x[2];  // each batch norm's input
  NormGradient norms[2];
  View addend;  // added to the dx of a single batch norm
};
// Writes g, dshift and dgamma.
cudaError_t backward_sums(const BackwardChain& chain, const Reduction& reduction, Queue queue);
// Writes dx, after backward_sums.
cudaError_t backward_normalize(const BackwardChain& chain, Queue queue);

// How a persistent batch norm, which takes one launch, divides its work. See persistent.cuh. The
// partials of its Reduction start and end as zeros, and only one such kernel may use them at a
// time.
struct BlockGroups {
  int column_bits;   // a group takes 2^column_bits packs of each pixel
  unsigned blocks;   // in a group
  bool cooperative;  // otherwise a group is one block or one thread block cluster
  bool operator==(const BlockGroups&) const = default;
};

// What a card offers to a persistent batch norm.
struct PersistentLimits {
  size_t shared_bytes_per_sm = 0;  // zero to have no persistent batch norm
  unsigned max_cluster_blocks = 1;
};
// `cached` counts the tensors that wait in shared memory.
std::vector<BlockGroups> possible_block_groups(const Images& images, int cached,
                                               int multiprocessors, PersistentLimits limits);
size_t persistent_partial_bytes(int multiprocessors);
// `statistics` and `forward_chain` in one launch. It caches x.
cudaError_t persistent_forward(const ForwardChain& chain, const Moments& moments,
                               BlockGroups groups, const Reduction& reduction, Queue queue);
// `backward_sums` and `backward_normalize` in one launch. It caches g and each x.
cudaError_t persistent_backward(const BackwardChain& chain, BlockGroups groups,
                                const Reduction& reduction, Queue queue);

// Forward reads `x` and writes `y` and `argmax`. Backward holds gradients and goes the other way.
struct Pool {
  PoolWindow window;
  Images in, out;
  View x, y;
  uint8_t* argmax;
  View addend;  // of the gradient in `x`
};
cudaError_t pool_forward(const Pool& pool, Queue queue);
cudaError_t pool_backward(const Pool& pool, Queue queue);

// y = function(max_pool(norm(x))) for a ReLU. `selected` has the shape of y, and gets the value of
// x at each maximum. The batch norm's gradient sums need only those, so backward_sums takes them
// as its x.
cudaError_t norm_pool_forward(const Pool& pool, const Normalization& norm, Function function,
                              void* selected, Queue queue);
// Writes dx after backward_sums. `pool.y` holds g, and `pool.x` the batch norm's input.
cudaError_t norm_pool_backward(const Pool& pool, const NormGradient& gradient, Queue queue);

// Neighbouring ranges of y's channels, each from channels `offset` lower in its x, or zero.
struct Gather {
  static constexpr int kMostParts = 6;
  struct Part {
    Images in;
    View x;
    int first, end, offset;
  };
  Images out;
  View y;
  int part_count;
  Part parts[kMostParts];
};
cudaError_t gather(const Gather& gather, Queue queue);

// y = x * mask / (1 - rate). With `control`, the mask is first drawn for its step.
struct Dropout {
  Images images;
  const void* x;
  void* mask;
  void* y;
  float rate;
  uint64_t key;
  const Control* control;
  uint64_t first_element = 0;  // where the mask starts among its random numbers
};
cudaError_t dropout(const Dropout& dropout, Queue queue);

struct Lrn {
  Images images;
  LrnRule rule;
  const void* x;
  const void* dy;
  float* pulls;  // one for each value: what the gradient sends back through its denominator
  void* result;
};
cudaError_t lrn_forward(const Lrn& lrn, Queue queue);
cudaError_t lrn_pulls(const Lrn& lrn, Queue queue);
cudaError_t lrn_backward(const Lrn& lrn, Queue queue);

// Softmax cross-entropy. `dlogits` is multiplied by the loss scale.
struct Loss {
  Images images;
  const void* logits;
  const int32_t* labels;
  void* dlogits;
  float* loss;
  float* accuracy;
  const Control* control;
};
size_t loss_partial_bytes(const Images& images);
cudaError_t loss(const Loss& loss, const Reduction& reduction, Queue queue);

// loss = mean((y - target)^2). `dy` is multiplied by the loss scale. Its partials are those of
// Loss.
struct SquaredError {
  Images images;
  const void* y;
  const void* target;
  void* dy;
  float* loss;
  const Control* control;
};
cudaError_t squared_error(const SquaredError& error, const Reduction& reduction, Queue queue);

// sum = a + b, widened to fp32. `count` is a whole number of packs.
struct WideSum {
  Element element;
  unsigned count;
  const void* a;
  const void* b;
  float* sum;
};
cudaError_t wide_sum(const WideSum& sum, Queue queue);

// The batch of Control::step. `input` need not be whole packs, and its padding is left as it is.
struct LoadBatch {
  ByteImages set;
  uint64_t key;
  Images images;
  void* input;
  int32_t* labels;
  const Control* control;
};
cudaError_t load_batch(const LoadBatch& batch, Queue queue);

// One block's piece of a parameter.
struct Chunk {
  static constexpr int kMostValues = 8192;
  float* weights;
  const void* gradients;
  float* first_moments;
  float* second_moments;
  void* narrow_weights;
  int count;
  bool narrow_gradients;
  bool decays;
};

struct Update {
  UpdateRule rule;
  Element narrow;
  const Chunk* chunks;
  int chunk_count;
  float* squares;  // for each chunk, the sum of its decaying weights' squares before the update
  Control* control;
};
// Sets Control::overflowed, which makes the update leave everything as it is.
cudaError_t find_overflow(const Update& update, Queue queue);
cudaError_t update(const Update& update, Queue queue);

// What host and device tell each other about a step, through mapped host memory.
struct Report {
  float next_rate;  // from the host
  float loss, squares, top_1, top_5, loss_scale;
  int skipped;
};

struct StepEnd {
  Control* control;
  Report* reports;  // a ring, by step number
  int report_count;
  const float* loss;
  const float* accuracy;
  const float* squares;
  int square_count;
  int steps_to_double;  // zero for a fixed loss scale
  bool is_adam;
  double first_beta, second_beta;
};
// Reports the step and makes Control ready for the next.
cudaError_t end_step(const StepEnd& end, Queue queue);

// A plain run of values.
struct Array {
  Element element;
  void* values;
  unsigned count;
};
cudaError_t fill_random(const Array& array, UniformValues values, Queue queue);
// Replaces each of `count` indices into the array by the bits of that value as a float.
cudaError_t sample_values(const Array& array, uint32_t* indices, unsigned count, Queue queue);

// Sums with pseudo-random signs. Sum i covers values i, i + fingerprint_size, and so on. Two arrays
// are as far apart, relative to their size, as their fingerprints are.
constexpr unsigned kMostFingerprintValues = 1 << 16;
unsigned fingerprint_size(const Array& array);
cudaError_t fingerprint(const Array& array, float* sums, Queue queue);

}  // namespace cnnbench::kernels::cuda
