#include "plan/axis_map.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace cnnbench {
namespace {

// Returns where output `at` lies among the inputs, by the formulas of ONNX's Resize.
template <class Real>
Real source_of(Coordinates coordinates, Real at, Real scale, Real inputs, Real outputs) {
  const Real half = 0.5;
  switch (coordinates) {
    case Coordinates::kPytorchHalfPixel:
      return outputs > 1 ? (at + half) / scale - half : 0;
    case Coordinates::kHalfPixelSymmetric:
      return inputs * half * (1 - outputs / (scale * inputs)) + (at + half) / scale - half;
    case Coordinates::kAlignCorners:
      return outputs > 1 ? at * (inputs - 1) / (outputs - 1) : 0;
    case Coordinates::kAsymmetric:
      return at / scale;
    case Coordinates::kTfHalfPixelForNn:
      return (at + half) / scale;
    case Coordinates::kHalfPixel:
      break;
  }
  return (at + half) / scale - half;
}

double rounded(Rounding rounding, double place) {
  const std::array results = {std::ceil(place - 0.5), std::floor(place + 0.5), std::floor(place),
                              std::ceil(place)};
  return results[static_cast<int>(rounding)];
}

// Returns the map in which output i interpolates between the two inputs around place(i).
AxisMap sampled_at(int64_t inputs, int64_t outputs, const auto& place) {
  AxisMap map;
  for (int64_t i = 0; i < outputs; ++i) {
    const double at = std::clamp<double>(place(i), 0, static_cast<double>(inputs - 1));
    const auto low = static_cast<int32_t>(at);
    map.taps.push_back({low, static_cast<float>(1 - (at - low))});
    if (at > low) {
      map.taps.push_back({low + 1, static_cast<float>(at - low)});
    }
    map.starts.push_back(static_cast<int32_t>(map.taps.size()));
  }
  return map;
}

// A place on the border of two pixels is rounded from its value in fp32, as in ONNX Runtime.
AxisMap resized_axis(const layer::Resize& resize, int axis, int64_t inputs, int64_t outputs) {
  const double scale = resize.has_size() ? 1.0 * outputs / inputs : resize.scale[axis];
  return sampled_at(inputs, outputs, [&](int64_t i) {
    return resize.mode == Interpolation::kNearest
               ? rounded(resize.rounding,
                         source_of<float>(resize.coordinates, i, scale, inputs, outputs))
               : source_of<double>(resize.coordinates, i, scale, inputs, outputs);
  });
}

AxisMap padded_axis(PadMode mode, int before, int64_t inputs, int64_t outputs) {
  return sampled_at(inputs, outputs, [&](int64_t i) {
    const int64_t last = inputs - 1;
    return mode == PadMode::kReflect ? last - std::abs(last - std::abs(i - before)) : i - before;
  });
}

AxisMap transposed_axis(const AxisMap& map, int64_t inputs) {
  AxisMap result{std::vector<int32_t>(inputs + 1), map.taps};
  for (const kernels::Tap& tap : map.taps) {
    ++result.starts[tap.source + 1];
  }
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<int32_t> next = result.starts;
  for (int32_t output = 0; output + 1 < std::ssize(map.starts); ++output) {
    for (int32_t i = map.starts[output]; i < map.starts[output + 1]; ++i) {
      result.taps[next[map.taps[i].source]++] = {output, map.taps[i].weight};
    }
  }
  return result;
}

}  // namespace

ImageMap image_map(const layer::Resize& resize, const Shape& input, const Shape& output) {
  return {resized_axis(resize, 0, input.height, output.height),
          resized_axis(resize, 1, input.width, output.width)};
}

ImageMap image_map(const layer::Pad& pad, const Shape& input, const Shape& output) {
  return {padded_axis(pad.mode, pad.margins.top, input.height, output.height),
          padded_axis(pad.mode, pad.margins.left, input.width, output.width)};
}

ImageMap transposed(const ImageMap& map, const Shape& input) {
  return {transposed_axis(map.rows, input.height), transposed_axis(map.columns, input.width)};
}

}  // namespace cnnbench
