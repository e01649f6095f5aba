#pragma once

#include "data/streamed/image_source.h"

namespace cnnbench {

constexpr size_t kMaxBoxes = 10'000;

struct TfExample {
  std::string_view image;  // points into the message
  int64_t label;
  std::vector<Box> boxes;
};

// Reads the features of ImageNet from a tf.Example. A refusal gives the cause, and names no file.
TfExample parse_tf_example(std::string_view message);

}  // namespace cnnbench
