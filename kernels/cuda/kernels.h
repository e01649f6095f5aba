#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "kernels/activations.h"
#include "kernels/arguments.h"
#include "kernels/batch_norm.h"
#include "kernels/group_norm.h"
#include "kernels/optimizer.h"
#include "kernels/portable.h"
#include "kernels/uniform_values.h"

// This is the interface of our CUDA kernels. Each function that takes a Queue is one launch.
//
// A tensor has fewer than 2^31 values, padding included, and starts on a 16-byte boundary. Padded
// channels hold zeros, and kernels keep them zero. Arrays with one value per channel are fp32 and
// have the same padding. Arithmetic is fp32, a null pointer leaves its part of the work out, and no
// sum depends on timing.
namespace cnnbench::kernels::cuda {

enum class Element { kFloat, kHalf, kBfloat16 };

// A pack is the values that one 128-bit access moves.
constexpr int pack_width(Element element) {
  return element == Element::kFloat ? 4 : 8;
}

// The shape of a tensor. The layout is NCHW, or NHWC with the channels padded to whole packs.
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
  // The values of other tensors that follow each pixel in NHWC, or each image in NCHW.
  unsigned gap;
};

struct Queue {
  cudaStream_t stream;
  int sm_count;
  // With programmatic dependent launch (PDL), a kernel's blocks start while the previous kernel is
  // still finishing, and then wait for its results.
  bool pdl = false;
  int blocks_per_sm = 1;  // one of kBlocksPerSm
};
// The grid sizes of the NHWC kernels that stream a tensor. One large block per SM leaves the fewest
// partial sums. Several half-size blocks share out the work better when some SMs are busy.
inline constexpr std::array kBlocksPerSm = {1, 4, 8};

// Whether the driver and the kernels that the current card runs both support PDL.
bool supports_pdl();

// This state changes between steps. It lives on the device, so that one captured graph serves all
// steps.
struct Control {
  uint64_t step;
  float rate;
  float loss_scale;
  double first_power, second_power;  // Adam's betas to the power of the next update's number
  float rate_correction;             // Adam's bias correction, or one for other optimisers
  int good_steps;                    // steps since the loss scale last changed
  int overflowed;
  int frozen;  // if nonzero, a step changes no weights and no other lasting state
};

// In a last-block reduction (see block.cuh), blocks leave their partial sums here. The tickets are
// zero before and after each kernel, so kernels that run one after another can share them.
struct Reduction {
  void* partials;
  unsigned* tickets;
};
size_t partial_bytes(const Images& images, int sm_count);
size_t ticket_bytes(int sm_count);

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
// cuDNN adds its sums in no fixed order, but a frozen step must repeat bit for bit. So in a frozen
// step this kernel keeps the previous mean and variance if the new ones differ only by rounding.
cudaError_t statistics_from_sums(const Images& images, const float* sums, const float* squares,
                                 const Moments& moments, Queue queue);

// y = function(norm(x) + residual_norm(residual)). The function is a rectifier or the identity,
// except in the general kernels below.
struct ForwardChain {
  Images images;
  View x, residual, y;
  Function function;
  uint8_t* relu_mask;  // one bit per value: whether the ReLU passes its gradient
  Normalization norm, residual_norm;
};
size_t relu_mask_bytes(const Images& images);
cudaError_t forward_chain(const ForwardChain& chain, Queue queue);

// g = (dy + second_dy) * function'(y). The derivative comes from `relu_mask` if that is given.
struct MaskedGradient {
  View dy, second_dy;
  Function function;
  const uint8_t* relu_mask;
  View y;
};

// The gradients of a bias or a batch norm, or of two batch norms that share g. A batch norm needs
// its `dgamma` even where it has no gamma.
struct BackwardChain {
  Images images;
  MaskedGradient source;
  void* g;
  View x[2];  // each batch norm's input
  NormGradient norms[2];
  View addend;  // added to the dx of a single batch norm
};
// Writes g, dshift and dgamma.
cudaError_t backward_sums(const BackwardChain& chain, const Reduction& reduction, Queue queue);
// Writes dx, after backward_sums.
cudaError_t backward_normalize(const BackwardChain& chain, Queue queue);

// A tensor with one value for each image and channel. In NCHW it may have more padded channels than
// the images that it belongs to. Its values are multiplied by `factor` as they are read or written.
struct PerImage {
  View values;
  int padded_channels;
  float factor;
};
// The partial sums of a kernel that writes a PerImage.
size_t image_partial_bytes(const Images& images, int sm_count);
// Sums a * b, or `a` alone, over each image.
cudaError_t image_sums(const Images& images, View a, View b, const PerImage& sums,
                       const Reduction& reduction, Queue queue);

// The general kernels take any activation and a gate. They are apart from the kernels above, whose
// registers are all in use. Here y = function(norm(x) * gate + residual_norm(residual)).
cudaError_t general_forward(const ForwardChain& chain, const PerImage& gate, Queue queue);
// This also sums y over each image.
cudaError_t general_forward_with_means(const ForwardChain& chain, const PerImage& gate,
                                       const PerImage& means, const Reduction& reduction,
                                       Queue queue);

// g = (dy * gate + second_dy + dmeans) * function'(source_norm(y)), so `y` may be a tensor from
// which the function's input follows. The chain has one norm, which may be a layer scale.
struct GeneralBackward {
  BackwardChain chain;
  Normalization source_norm;
  PerImage gate, dmeans;
};
// Writes g, dshift and dgamma, and the dx of a layer scale.
cudaError_t general_backward_sums(const GeneralBackward& chain, const Reduction& reduction,
                                  Queue queue);
// Writes the dx of a batch norm, after general_backward_sums.
cudaError_t general_backward_normalize(const GeneralBackward& chain, Queue queue);

// This says how a persistent batch norm divides its work (see persistent.cuh). The partial sums of
// its Reduction are zero before and after the kernel, and only one such kernel may use them at a
// time.
struct BlockGroups {
  int column_bits;   // a group takes 2^column_bits packs of each pixel
  unsigned blocks;   // blocks per group
  bool cooperative;  // otherwise a group is one block or one thread block cluster
  bool operator==(const BlockGroups&) const = default;
};

// What a card offers to a persistent batch norm.
struct PersistentLimits {
  size_t shared_bytes_per_sm = 0;  // zero disables persistent batch norm
  unsigned max_cluster_blocks = 1;
};
// Lists the divisions of the work that fit the card. `cached` is the number of tensors that the
// kernel keeps in shared memory.
std::vector<BlockGroups> possible_block_groups(const Images& images, int cached, int sm_count,
                                               PersistentLimits limits);
size_t persistent_partial_bytes(int sm_count);
// Does the work of `statistics` and `forward_chain` in one launch. It caches x.
cudaError_t persistent_forward(const ForwardChain& chain, const Moments& moments,
                               BlockGroups groups, const Reduction& reduction, Queue queue);
// Does the work of `backward_sums` and `backward_normalize` in one launch. It caches g and each x.
cudaError_t persistent_backward(const BackwardChain& chain, BlockGroups groups,
                                const Reduction& reduction, Queue queue);

// The forward pass reads `x` and writes `y` and `argmax`. In the backward pass `x` and `y` hold
// gradients, and `x` is written from `y` and `argmax`.
struct Pool {
  PoolWindow window;
  Images in, out;
  View x, y;
  uint8_t* argmax;
  View addend;  // added to the gradient in `x`
};
cudaError_t pool_forward(const Pool& pool, Queue queue);
cudaError_t pool_backward(const Pool& pool, Queue queue);

// y = function(max_pool(norm(x))), where the function is a ReLU. `selected` has the shape of y and
// receives the value of x at each maximum. The batch norm's gradient sums need only those values,
// so backward_sums takes them as its x.
cudaError_t norm_pool_forward(const Pool& pool, const Normalization& norm, Function function,
                              void* selected, Queue queue);
// Writes dx after backward_sums. `pool.y` holds g, and `pool.x` the batch norm's input.
cudaError_t norm_pool_backward(const Pool& pool, const NormGradient& gradient, Queue queue);

// The parts are adjacent ranges of y's channels. Channel c of a part is copied from channel c -
// offset of its x, or is zero if the part has no x.
struct Gather {
  static constexpr int kMaxParts = 6;
  struct Part {
    Images in;
    View x;
    int first, end, offset;
  };
  Images out;
  View y;
  int part_count;
  Part parts[kMaxParts];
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
  uint64_t first_element = 0;  // the index of the mask's first random number
};
cudaError_t dropout(const Dropout& dropout, Queue queue);
// The mask has one pixel, and an image's channels share one random number.
cudaError_t draw_paths(const Dropout& paths, Queue queue);

// Each struct of kernels/arguments.h has a specialisation of this beside its kernel.
template <class Arguments>
cudaError_t run(const Arguments& arguments, Queue queue);

struct LayerNorm {
  Images images;
  float epsilon;
  void* x;
  const float* gamma;
  const float* beta;
  void* result;  // y, or with dy the gradient of x
  void* dy;
  float* dgamma;
  float* dbeta;
  float* moments;  // each pixel's mean and inverse deviation
};
// Writes the result and the moments.
cudaError_t layer_norm(const LayerNorm& norm, Queue queue);
// Writes dgamma and dbeta, after layer_norm.
cudaError_t layer_norm_sums(const LayerNorm& norm, const Reduction& reduction, Queue queue);

// These are the three stages of kernels/group_norm.h. The partial sums take image_partial_bytes.
cudaError_t group_norm_sums(const GroupNorm<Images>& norm, const Reduction& reduction, Queue queue);
cudaError_t group_norm_finish(const GroupNorm<Images>& norm, Queue queue);
cudaError_t group_norm_write(const GroupNorm<Images>& norm, Queue queue);

size_t prelu_partial_bytes(const Prelu<Images>& prelu, int sm_count);
cudaError_t prelu(const Prelu<Images>& prelu, const Reduction& reduction, Queue queue);

struct Lrn {
  Images images;
  LrnRule rule;
  const void* x;
  const void* dy;
  float* pulls;  // per value, the gradient that flows back through its denominator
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
  const float* earlier;  // added to the loss
};
size_t loss_partial_bytes(const Images& images);
cudaError_t loss(const Loss& loss, const Reduction& reduction, Queue queue);

// loss = mean((y - target)^2). `dy` is multiplied by the loss scale.
struct SquaredError {
  Images images;
  const void* y;
  const void* target;
  void* dy;
  float* loss;
  const Control* control;
  const float* earlier;  // added to the loss
};
size_t squared_error_partial_bytes(int sm_count);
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

// This kernel loads the batch for Control::step. The channels of `input` need not be whole packs,
// and its padding is left unchanged.
struct LoadBatch {
  ByteImages set;
  uint64_t key;
  Images images;
  void* input;
  int32_t* labels;
  const Control* control;
};
cudaError_t load_batch(const LoadBatch& batch, Queue queue);

// One thread block updates this piece of a parameter.
struct Chunk {
  static constexpr int kMaxValues = 8192;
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
  // Each chunk's sum of squared weights before the update, or zero if it has no weight decay.
  float* squares;
  Control* control;
};
// Sets Control::overflowed if a gradient is not finite. The update then changes nothing.
cudaError_t find_overflow(const Update& update, Queue queue);
cudaError_t update(const Update& update, Queue queue);

// What host and device tell each other about a step, through mapped host memory.
struct Report {
  float next_rate;  // written by the host
  float loss, squares, top_1, top_5, loss_scale;
  int skipped;
};

struct StepEnd {
  Control* control;
  Report* reports;  // a ring buffer, indexed by step number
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

// A fingerprint is a short list of sums of an array's values, with pseudo-random signs. Sum i
// covers values i, i + fingerprint_size, and so on. The relative distance between two fingerprints
// estimates the relative distance between their arrays.
constexpr unsigned kMaxFingerprintValues = 1 << 16;
unsigned fingerprint_size(const Array& array);
cudaError_t fingerprint(const Array& array, float* sums, Queue queue);

}  // namespace cnnbench::kernels::cuda
