#pragma once

#include "graph/layer.h"
#include "onnx/onnx_file.h"

namespace cnnbench::onnx {

// Our layers know only rows, columns and channels, while ONNX reshapes and transposes freely. A
// view says how the axes of an ONNX tensor run over one layer's output. Reshaping or transposing
// changes only the view, so it costs nothing in a step. The first axis is always the batch.
class View {
 public:
  View() = default;
  // `layout` has a letter for each axis after the batch: "CHW", "HWC", "CW", "C" and so on. Sizes
  // that it leaves out must be one, and a '1' is an axis of size one.
  View(const Shape& shape, std::string_view layout);

  const Shape& shape() const { return shape_; }
  size_t rank() const { return axes_.size() + 1; }
  Sizes sizes(int64_t batch) const;

  bool has_layout(std::string_view layout) const { return axes_ == View(shape_, layout).axes_; }
  // Returns "CHW", "HWC", "CW" or "WC", or "" if the view is none of those.
  std::string_view image_layout() const;
  // Returns the view's layout, with a '?' for each axis that is not all of one letter.
  std::string letters() const;
  // Whether the axis after the batch runs over groups of neighbouring channels.
  bool starts_with_groups() const;
  // Whether this axis runs over all the rows ('H'), columns ('W') or channels ('C'), in order.
  bool runs_over(int axis, char letter) const;
  // Returns the axis that runs over the channels, or refuses.
  int channel_axis() const;

  // `sizes` leaves out the batch.
  View reshaped(const Sizes& sizes) const;
  View transposed(const Sizes& order) const;
  // The view of a layer whose output differs in its channels alone. They lie along `axis`.
  View with_channels(int axis, int64_t channels) const;

  // If an axis runs over the channels in shuffled order, this puts it in order and returns the
  // groups of the channel_shuffle layer that makes up for that. Otherwise it returns zero.
  int64_t unshuffle();

  // For each place along the last axis, this gives the index into an image in our own order.
  Sizes last_axis_elements() const;

  bool operator==(const View&) const = default;

 private:
  // `size` places, `stride` apart, along the rows, the columns or the channels.
  struct Run {
    char letter;
    int64_t size, stride;
    bool operator==(const Run&) const = default;
  };
  // An axis is made of runs, the slowest first. An axis of size one has none.
  using Axis = std::vector<Run>;

  Axis whole(char letter) const;
  static void append(Axis& axis, Run run);

  Shape shape_;
  std::vector<Axis> axes_;
};

}  // namespace cnnbench::onnx
