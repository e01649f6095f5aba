#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "kernels/activations.h"

namespace cnnbench {

// The shape of one image's tensor. A flat feature vector is 1 x 1 x channels.
struct Shape {
  int64_t height = 1;
  int64_t width = 1;
  int64_t channels = 1;

  int64_t size() const { return height * width * channels; }
  bool operator==(const Shape&) const = default;
};

struct Extent {
  int height = 1;
  int width = 1;
  bool operator==(const Extent&) const = default;
};

struct Margins {
  int top = 0;
  int bottom = 0;
  int left = 0;
  int right = 0;
  bool operator==(const Margins&) const = default;
};

// TensorFlow's rule: the output is ceil(input / stride), and an odd pixel goes below or right.
struct SamePadding {
  bool operator==(const SamePadding&) const = default;
};

using Padding = std::variant<SamePadding, Margins>;
constexpr Padding kSame = SamePadding{};
constexpr Padding kValid = Margins{};

constexpr int64_t kMaxPoolTaps = 256;  // of a max pool

struct Window {
  Extent kernel;
  Extent stride;
  Padding padding = kSame;
  Extent dilation{};  // of a convolution: the distance between its taps

  // The size of the input that the window spans.
  Extent span() const {
    return {(kernel.height - 1) * dilation.height + 1, (kernel.width - 1) * dilation.width + 1};
  }
  bool operator==(const Window&) const = default;
};

using kernels::Activation;
enum class Pooling { kMax, kAverage };

// Model files name the enumerators below as ONNX does, but for "bilinear" and "zeros".
enum class PadMode { kZeros, kReflect, kEdge };
inline constexpr std::array kPadModes = {"zeros", "reflect", "edge"};

enum class Interpolation { kNearest, kBilinear };
inline constexpr std::array kInterpolations = {"nearest", "bilinear"};

// Where an output pixel lies among the input's. plan/axis_map.cpp has the formulas.
enum class Coordinates {
  kHalfPixel,
  kPytorchHalfPixel,
  kHalfPixelSymmetric,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixelForNn,
};
inline constexpr std::array kCoordinates = {"half_pixel",           "pytorch_half_pixel",
                                            "half_pixel_symmetric", "align_corners",
                                            "asymmetric",           "tf_half_pixel_for_nn"};

enum class Rounding { kRoundPreferFloor, kRoundPreferCeil, kFloor, kCeil };
inline constexpr std::array kRoundings = {"round_prefer_floor", "round_prefer_ceil", "floor",
                                          "ceil"};

// In DCR order a block's pixels follow each other, each with all its channels. In CRD order, which
// is PyTorch's, the channels follow each other, each with all its pixels.
enum class BlockOrder { kDcr, kCrd };
inline constexpr std::array kBlockOrders = {"DCR", "CRD"};

namespace layer {

struct Input {
  bool operator==(const Input&) const = default;
};

struct Conv {
  int filters = 1;
  Window window;
  int groups = 1;
  bool bias = true;
  // The standard deviation of the initial weights. Zero derives it from the layer's fan-in.
  double weight_deviation = 0;
  bool operator==(const Conv&) const = default;
};

// This is the dgrad of the convolution with the same window, which goes from this layer's output to
// its input. With "same" padding, the output's size is the input's times the stride.
struct ConvTranspose {
  int filters = 1;
  Window window;
  int groups = 1;
  bool bias = true;
  double weight_deviation = 0;
  Extent output_padding{0, 0};  // more rows below and columns to the right, fewer than the stride
  bool operator==(const ConvTranspose&) const = default;
};

struct Dense {
  int units = 1;
  bool bias = true;
  double weight_deviation = 0;
  bool operator==(const Dense&) const = default;
};

struct BatchNorm {
  double epsilon = 1e-5;
  double decay = 0.9;
  bool scale = true;
  bool operator==(const BatchNorm&) const = default;
};

struct Activate {
  Activation function = Activation::kRelu;
  double alpha = 0;  // see kernels/activations.h
  bool operator==(const Activate&) const = default;
};

// Padding is left out of the maximum and of the mean.
struct Pool {
  Pooling pooling = Pooling::kMax;
  Window window;
  bool operator==(const Pool&) const = default;
};

struct GlobalAvgPool {
  bool operator==(const GlobalAvgPool&) const = default;
};

struct Add {
  bool operator==(const Add&) const = default;
};

struct Concat {
  bool operator==(const Concat&) const = default;
};

struct PadChannels {
  int before = 0;
  int after = 0;
  bool operator==(const PadChannels&) const = default;
};

struct Dropout {
  double rate = 0.5;
  bool operator==(const Dropout&) const = default;
};

// y = x / (bias + alpha * sum of x^2 over the channels within `radius`) ^ beta
struct Lrn {
  int radius = 5;
  double bias = 1;
  double alpha = 1;
  double beta = 0.5;
  bool operator==(const Lrn&) const = default;
};

// The inputs have one shape, or else one of them is 1 x 1 x channels.
struct Mul {
  bool operator==(const Mul&) const = default;
};

// It normalises each pixel over its channels.
struct LayerNorm {
  double epsilon = 1e-5;
  bool operator==(const LayerNorm&) const = default;
};

// A factor for each channel.
struct Scale {
  double initial = 1;
  bool trained = true;
  bool operator==(const Scale&) const = default;
};

// An offset for each channel.
struct Bias {
  double initial = 0;
  bool trained = true;
  bool operator==(const Bias&) const = default;
};

// Dropout of whole images, also known as stochastic depth.
struct DropPath {
  double rate = 0.1;
  bool operator==(const DropPath&) const = default;
};

struct SliceChannels {
  int first = 0;
  int count = 1;
  bool operator==(const SliceChannels&) const = default;
};

// The output takes one channel from each group in turn.
struct ChannelShuffle {
  int groups = 2;
  bool operator==(const ChannelShuffle&) const = default;
};

// It adds rows and columns. With zeros, a negative margin crops.
struct Pad {
  Margins margins;
  PadMode mode = PadMode::kZeros;
  bool operator==(const Pad&) const = default;
};

// The output has `size`, or if that is zero, the input's size times `scale`, rounded down.
struct Resize {
  Extent size{0, 0};
  std::array<double, 2> scale{2, 2};  // of the height and the width
  Interpolation mode = Interpolation::kNearest;
  Coordinates coordinates = Coordinates::kHalfPixel;
  Rounding rounding = Rounding::kRoundPreferFloor;  // to the nearest pixel

  bool has_size() const { return size.height > 0; }
  bool operator==(const Resize&) const = default;
};

// Each pixel's channels become a block of pixels. A flat input so becomes an image.
struct DepthToSpace {
  Extent block{2, 2};
  BlockOrder mode = BlockOrder::kDcr;
  bool operator==(const DepthToSpace&) const = default;
};

// The inverse of DepthToSpace. A block as large as the image flattens it.
struct SpaceToDepth {
  Extent block{2, 2};
  BlockOrder mode = BlockOrder::kDcr;
  bool operator==(const SpaceToDepth&) const = default;
};

// It normalises each group of an image's channels. With a group for each channel, it is an instance
// norm.
struct GroupNorm {
  int groups = 1;
  double epsilon = 1e-5;
  bool affine = true;  // whether a factor and an offset for each channel follow
  bool operator==(const GroupNorm&) const = default;
};

// A leaky ReLU whose slope is trained.
struct Prelu {
  double initial = 0.25;
  bool shared = false;  // whether all channels have one slope
  bool operator==(const Prelu&) const = default;
};

}  // namespace layer

using LayerKind =
    std::variant<layer::Input, layer::Conv, layer::Dense, layer::BatchNorm, layer::Activate,
                 layer::Pool, layer::GlobalAvgPool, layer::Add, layer::Concat, layer::PadChannels,
                 layer::Dropout, layer::Lrn, layer::Mul, layer::LayerNorm, layer::Scale,
                 layer::Bias, layer::DropPath, layer::SliceChannels, layer::ChannelShuffle,
                 layer::Pad, layer::ConvTranspose, layer::Resize, layer::DepthToSpace,
                 layer::SpaceToDepth, layer::GroupNorm, layer::Prelu>;

// A position in Graph::layers().
using LayerId = int;

struct Layer {
  std::string name;
  LayerKind kind;
  std::vector<LayerId> inputs;
  Shape output;
  bool operator==(const Layer&) const = default;
};

// Lets std::visit take one lambda for each alternative.
template <class... Cases>
struct Match : Cases... {
  using Cases::operator()...;
};
template <class... Cases>
Match(Cases...) -> Match<Cases...>;

// The layer's `type` in model files and tables.
std::string type_name(const LayerKind& kind);

// Returns every activation, each with its default `alpha`.
std::vector<layer::Activate> all_activations();

// Returns the padding that `window` gives an input of this shape.
Margins margins(const Window& window, const Shape& input);

// Refuses inputs that the layer cannot take.
Shape output_shape(const LayerKind& kind, const std::vector<Shape>& inputs);

// These count a convolution's or a dense layer's weights, and its multiply-adds for one image. They
// are doubles, so that they can be checked against their limits without overflowing.
double weight_count(const LayerKind& kind, const Shape& input);
double mac_count(const LayerKind& kind, const Shape& input, const Shape& output);

std::string to_string(const Shape& shape);

}  // namespace cnnbench
