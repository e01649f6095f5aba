#pragma once

#include <span>
#include <vector>

#include "data/streamed/image_decoder.h"
#include "data/streamed/image_source.h"
#include "kernels/random.h"

// Decides which part of an image a network sees.
namespace cnnbench {

// The random numbers of one image.
class Draws {
 public:
  explicit Draws(uint64_t key) : key_(key) {}

  float between(float low, float high) {
    return low + (high - low) * kernels::random_unit(key_, count_++);
  }
  int below(int end) { return static_cast<int>(kernels::random_bits(key_, count_++) % end); }

 private:
  uint64_t key_;
  uint64_t count_ = 0;
};

// A window to decode, and for each row and column of the result, its position in that window.
struct Crop {
  PixelWindow window;
  std::vector<float> rows;
  std::vector<float> columns;
};

// Takes 5% to 100% of the area, with an aspect from 0.75 to 1.33, which covers a tenth of some box.
// It is flipped half of the time.
Crop training_crop(PixelWindow image, std::span<const Box> boxes, int height, int width,
                   Draws& draws);

// Takes the centre of the image after it is resized until both sides are 1.145 times the result's.
Crop evaluation_crop(PixelWindow image, int height, int width);

}  // namespace cnnbench
