#pragma once

#include "data/streamed/crop.h"

namespace cnnbench {

struct Preprocessing {
  int height = 1;
  int width = 1;
  int channels = 3;  // an encoded image becomes grey for one channel
  bool trains = false;
  bool distorts = false;
  bool takes_plain_pixels = false;  // the samples have the result's shape already
};

// Turns samples into the bytes that a network sees, as tf_cnn_benchmarks does. It serves one
// thread.
class Preprocessor {
 public:
  explicit Preprocessor(const Preprocessing& settings) : settings_(settings) {}

  // `key` decides all that is random. It throws BadImage.
  void run(const Sample& sample, uint64_t key, uint8_t* image);

 private:
  void shift_and_flip(const uint8_t* source, Draws& draws, uint8_t* image) const;
  void resize(const Crop& crop, PixelView source);
  void distort_colours(Draws& draws);
  void store(uint8_t* image) const;

  Preprocessing settings_;
  ImageDecoder decoder_;
  std::vector<int16_t> blended_;  // one row of the window, between two of its rows
  std::vector<uint8_t> resized_;
};

}  // namespace cnnbench
