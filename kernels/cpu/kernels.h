#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/activations.h"
#include "kernels/arguments.h"
#include "kernels/batch_norm.h"
#include "kernels/group_norm.h"
#include "kernels/optimizer.h"
#include "kernels/portable.h"

// This is the interface of the CPU kernels.
//
// Images are stored as [image][block][height][width][lane]: a block is one SIMD vector of channels,
// and the lanes past the last channel hold zeros. Arrays with one value per channel are fp32 and
// have the same padding. Every kernel runs on all OpenMP threads, and a null pointer leaves its
// part of the work out.
namespace cnnbench::kernels::cpu {

struct Images {
  int64_t count;
  int height, width, channels;
  int64_t pixels() const { return int64_t{height} * width; }
};

// These arrays receive a batch norm's statistics.
struct Statistics {
  float* mean;
  float* variance;
  float* running_mean;
  float* running_variance;
  double decay;
};

// One factor for each image and channel, stored as images of one pixel.
struct Gate {
  const void* values;
  float factor;  // it multiplies all the values
};

// y = function(norm(x) * gate + residual_norm(residual))
struct ForwardChain {
  Images images;
  const void* x;
  const void* residual;
  void* y;
  Function function;
  Normalization norm, residual_norm;
  // If these are given, the mean and variance are first computed from x.
  Statistics statistics;
  Gate gate;
  void* means;  // the mean of y over each image
};

// g = (dy * gate + second_dy + dmeans / pixels) * function'(source_norm(source)), then the
// gradients of a bias, a layer scale or a batch norm, or of two batch norms that share g. The
// source gives the function's input if slope_needs_input, and otherwise its output. For a rectifier
// either will do.
struct BackwardChain {
  Images images;
  const void* dy;
  const void* second_dy;
  const void* source;
  Function function;
  void* g;
  const void* x[2];  // each batch norm's input
  NormGradient norms[2];
  Normalization source_norm;
  Gate gate;
  const void* dmeans;
};

// The forward pass reads `x` and writes `y` and `argmax`. In the backward pass `x` and `y` hold
// gradients, and `x` is written from `y` and `argmax`.
struct Pool {
  PoolWindow window;
  Images in, out;
  void* x;
  void* y;
  uint8_t* argmax;
  // For 16-bit gradients, each thread sums one plane of the input here in fp32.
  float* planes;
};

// y = function(max_pool(norm(x))), where the function is a ReLU. `selected` has the shape of y and
// receives the value of x at each maximum. The batch norm's gradient sums need only those values.
struct NormPool {
  Pool pool;
  Normalization norm;
  Function function;
  void* selected;
};

// This kernel writes dx once the gradient sums are finished. `pool.y` holds g, and `pool.x` holds
// the batch norm's input.
struct NormPoolGradient {
  Pool pool;
  NormGradient gradient;
};

// Channel c of y, for c in [first, end), is copied from channel c - offset of x. Without x, those
// channels become zero.
struct CopyChannels {
  Images in, out;
  const void* x;
  void* y;
  int first, end, offset;
};

// y = x * mask / (1 - rate)
struct Dropout {
  Images images;
  const void* x;
  void* mask;
  void* y;
  float rate;
  uint64_t first_element = 0;  // the index of the mask's first random number
};

// With dy, `result` is the gradient with respect to x.
struct LayerNorm {
  Images images;
  float epsilon;
  const void* x;
  const float* gamma;
  const float* beta;
  void* result;
  const void* dy;
  float* dgamma;
  float* dbeta;
  int64_t parts;
  void* partials;  // each part's dgamma and dbeta
};

// With dy, `result` is the gradient with respect to x.
struct Lrn {
  Images images;
  LrnRule rule;
  const void* x;
  const void* dy;
  void* result;
};

struct Loss {
  Images images;
  const void* logits;
  const int32_t* labels;
  void* dlogits;
  float* loss;
  float* accuracy;
  const float* earlier;  // added to the loss
};

// This kernel leaves the padding of `input` unchanged.
struct LoadBatch {
  ByteImages set;
  uint64_t key;
  Images images;
  int block_channels;  // channels per block of `input`: the SIMD width, or one
  void* input;
  int32_t* labels;
};

// loss = mean((y - target)^2), and its gradient.
struct SquaredError {
  Images images;
  const void* y;
  const void* target;
  void* dy;
  float* loss;
  const float* earlier;  // added to the loss
};

// sum = a + b. `count` is a whole number of vectors.
struct AddFloats {
  int64_t count;
  const float* a;
  const float* b;
  float* sum;
};

struct Update {
  UpdateRule rule;
  int64_t count;
  float* weights;
  const float* gradients;
  float* first_moments;
  float* second_moments;
};

// A dense layer for a small batch: y = x * transpose(w), in fp32. `features` is a whole number of
// vectors. In dgrad and wgrad, `y` holds the output's gradient, and `x` or `w` is written.
struct ThinDense {
  static constexpr int64_t kMaxImages = 16;

  int64_t images, units, features;
  float* x;
  float* w;
  float* y;
  int64_t y_row_stride;
};

enum class ConvolutionPass { kFprop, kDgrad, kWgrad };

// An fprop ends with y = function(sum + bias + residual).
struct Epilogue {
  const float* bias;
  const void* residual;
  Function function;
};

// A convolution of one group from `x` to `y`. It reads `panels`, which another kernel writes from
// `w`. Those are stored as [filter block][channel block][height][width][channel][filter]. If it is
// turned, it is the dgrad of the convolution that has these weights.
struct Direct {
  Images in, out;
  PoolWindow window;
  int dilation_height, dilation_width;
  Span live_rows, live_columns;  // the other taps of the window meet nothing but padding
  bool is_turned;
  int64_t threads;
  const void* x;
  const float* w;
  void* panels;
  void* y;
  Epilogue epilogue;
  void* scratch;
};

// A convolution with as many filters as channels, whose groups divide a vector. Its kernel is 3, 5
// or 7 wide, or 3 for groups of several channels, and both its strides are one or two. Weights are
// stored as [block][height][width][channel of a group][lane]. The tensors are as in
// op::Convolution.
struct Depthwise {
  static constexpr int kMaxKernel = 7;

  ConvolutionPass pass;
  Images in, out;
  PoolWindow window;
  int group_channels;
  int64_t threads;
  void* x;
  float* w;
  void* y;
  Epilogue epilogue;
  void* scratch;
};

// A 3 x 3 convolution of stride one from `x` to `y`, with fp32 arithmetic. Weights are stored
// as [filter block][channel block][3][3][channel][filter].
// In dgrad, `x` is the output's gradient, `y` the input's, and `w` the forward weights. In wgrad,
// `y` is the output's gradient, and `w` is written.
struct Winograd {
  using Pass = ConvolutionPass;

  Pass pass;
  Images in, out;
  int top, left;  // rows and columns of zeros before `x`
  int64_t threads;
  void* x;
  float* w;
  float* points;  // the transformed weights, if they are kept
  void* y;
  Epilogue epilogue;
  float* scratch;
};

// The pixels whose rows and columns are alike modulo the dilation form a *phase*. This kernel
// splits each image into one image for each phase, with zeros past its edge, or joins them again.
struct Phases {
  Images whole, parts;
  int dilation_height, dilation_width;
  bool joins;
  void* whole_values;
  void* part_values;
};

// The kernels for one instruction set and one type of activation.
struct Kernels {
  int lanes;
  void (*forward_chain)(const ForwardChain&);
  void (*backward_chain)(const BackwardChain&);
  void (*pool_forward)(const Pool&);
  void (*pool_backward)(const Pool&);
  void (*norm_pool_forward)(const NormPool&);
  void (*norm_pool_backward)(const NormPoolGradient&);
  void (*copy_channels)(const CopyChannels&);
  void (*draw_mask)(const Dropout&, uint64_t key, uint64_t step);
  void (*dropout)(const Dropout&);
  // The mask has one pixel, and an image's channels share one random number.
  void (*draw_paths)(const Dropout&, uint64_t key, uint64_t step);
  void (*shared)(const SharedKernel<Images>&);
  // Here y has the sums of a * b over each image.
  void (*image_dots)(const Multiply<Images>&);
  void (*layer_norm)(const LayerNorm&);
  void (*layer_norm_gradient)(const LayerNorm&);
  void (*group_norm)(const GroupNorm<Images>&);
  void (*prelu)(const Prelu<Images>&);
  size_t (*depthwise_scratch_bytes)(const Depthwise&);
  void (*depthwise)(const Depthwise&);
  void (*phases)(const Phases&);
  void (*lrn)(const Lrn&);
  void (*loss)(const Loss&);
  void (*thin_dense)(const ThinDense&);
  void (*thin_dgrad)(const ThinDense&);
  void (*thin_wgrad)(const ThinDense&);
  size_t (*direct_panel_bytes)(const Direct&);
  void (*write_direct_panels)(const Direct&);
  size_t (*direct_scratch_bytes)(const Direct&);
  void (*direct)(const Direct&);
  size_t (*winograd_point_bytes)(const Winograd&);
  void (*write_winograd_points)(const Winograd&);
  size_t (*winograd_scratch_bytes)(const Winograd&);
  void (*winograd)(const Winograd&);
  void (*load_batch)(const LoadBatch&, uint64_t step);
  void (*squared_error)(const SquaredError&);
  void (*add_floats)(const AddFloats&);
  // Returns the sum of the squares of the weights before the update.
  double (*update)(const Update&, float rate);
};

Kernels sse2_kernels();
Kernels avx2_kernels();
Kernels avx512_kernels();
Kernels avx512_bf16_kernels();
// No run is timed with these. They let a CPU with no bf16 test our kernels for it.
Kernels portable_bf16_kernels();

}  // namespace cnnbench::kernels::cpu
