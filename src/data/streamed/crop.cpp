#include "data/streamed/crop.h"

#include <algorithm>
#include <cmath>

namespace cnnbench {
namespace {

constexpr int kCropTries = 100;
constexpr float kMinCropArea = 0.05F;
constexpr float kMinCovered = 0.1F;
constexpr float kEvaluationZoom = 1.145F;

// As in TensorFlow, the aspect and then the height are uniform, so small crops are the more common.
std::optional<PixelWindow> try_window(PixelWindow image, Draws& draws) {
  const float aspect = draws.between(0.75F, 1.33F);
  const float min_area = kMinCropArea * static_cast<float>(image.height) * image.width;
  const int lowest = std::max(static_cast<int>(std::ceil(std::sqrt(min_area / aspect))), 1);
  const int highest = std::min(image.height, static_cast<int>((image.width + 0.49F) / aspect));
  if (lowest > highest) {
    return std::nullopt;
  }
  const int height = lowest + draws.below(highest - lowest + 1);
  const int width = std::clamp(static_cast<int>(std::lround(height * aspect)), 1, image.width);
  const int top = draws.below(image.height - height + 1);
  return PixelWindow{top, draws.below(image.width - width + 1), height, width};
}

bool covers_enough(PixelWindow window, PixelWindow image, const Box& box) {
  const auto shared = [](float first, float end, int start, int size, int whole) {
    return std::max(
        std::min<float>(end * whole, start + size) - std::max<float>(first * whole, start), 0.0F);
  };
  const float area = (box.bottom - box.top) * image.height * (box.right - box.left) * image.width;
  return area >= 1 && shared(box.top, box.bottom, window.top, window.height, image.height) *
                              shared(box.left, box.right, window.left, window.width, image.width) >=
                          kMinCovered * area;
}

PixelWindow random_window(PixelWindow image, std::span<const Box> boxes, Draws& draws) {
  for (int tries = 0; tries < kCropTries; ++tries) {
    const std::optional<PixelWindow> window = try_window(image, draws);
    const auto suits = [&](const Box& box) { return window && covers_enough(*window, image, box); };
    if (window && (boxes.empty() ? suits({0, 0, 1, 1}) : std::ranges::any_of(boxes, suits))) {
      return *window;
    }
  }
  return image;
}

// Returns the source positions of `count` values from `first` on, when `source` values are resized
// to `resized`. TensorFlow 1 has no shift by half a pixel.
std::vector<float> resized_positions(int source, int64_t resized, int64_t first, int count) {
  const double scale = static_cast<double>(source) / static_cast<double>(resized);
  std::vector<float> positions(count);
  for (int i = 0; i < count; ++i) {
    positions[i] =
        static_cast<float>(std::min(static_cast<double>(first + i) * scale, source - 1.0));
  }
  return positions;
}

// Narrows one axis of a window to the positions, which rise, and makes them relative to it.
void narrow_to(std::vector<float>& positions, int& start, int& size) {
  start = static_cast<int>(positions.front());
  size = static_cast<int>(std::ceil(positions.back())) + 1 - start;
  for (float& position : positions) {
    position -= static_cast<float>(start);
  }
}

}  // namespace

Crop training_crop(PixelWindow image, std::span<const Box> boxes, int height, int width,
                   Draws& draws) {
  const PixelWindow window = random_window(image, boxes, draws);
  Crop crop{window, resized_positions(window.height, height, 0, height),
            resized_positions(window.width, width, 0, width)};
  if (draws.below(2) == 1) {
    for (float& column : crop.columns) {
      column = static_cast<float>(window.width - 1) - column;
    }
  }
  return crop;
}

// The sizes are computed in fp32 and in this order, so that they round as the original's do.
Crop evaluation_crop(PixelWindow image, int height, int width) {
  const float ratio = std::max(static_cast<float>(height) / static_cast<float>(image.height),
                               static_cast<float>(width) / static_cast<float>(image.width));
  const auto centre = [&](int source, int count) {
    const auto resized = std::max<int64_t>(
        static_cast<int64_t>(static_cast<float>(source) * ratio * kEvaluationZoom), count);
    return resized_positions(source, resized, (resized - count) / 2, count);
  };
  Crop crop{{}, centre(image.height, height), centre(image.width, width)};
  narrow_to(crop.rows, crop.window.top, crop.window.height);
  narrow_to(crop.columns, crop.window.left, crop.window.width);
  return crop;
}

}  // namespace cnnbench
