#pragma once

#include <cstdint>
#include <vector>

namespace cnnbench {

// Labelled images, with one byte per value, in NHWC order.
struct ImageSet {
  int64_t height = 1;
  int64_t width = 1;
  int64_t channels = 1;
  std::vector<uint8_t> bytes{};
  std::vector<uint8_t> labels{};
  // A network sees (byte - mean) / deviation.
  float mean = 0;
  float deviation = 1;

  int64_t count() const { return static_cast<int64_t>(labels.size()); }
  int64_t image_size() const { return height * width * channels; }
};

}  // namespace cnnbench
