#include "onnx/view.h"

#include <fmt/ranges.h>

#include "error/error.h"
#include "onnx/constant.h"

namespace cnnbench::onnx {

View::View(const Shape& shape, std::string_view layout) : shape_(shape) {
  for (const char letter : layout) {
    axes_.push_back(whole(letter));
  }
}

View::Axis View::whole(char letter) const {
  const int64_t size =
      letter == 'C' ? shape_.channels : (letter == 'H' ? shape_.height : shape_.width);
  return size > 1 && letter != '1' ? Axis{{letter, size, 1}} : Axis{};
}

void View::append(Axis& axis, Run run) {
  if (!axis.empty() && axis.back().letter == run.letter &&
      axis.back().stride == run.size * run.stride) {
    run.size *= axis.back().size;
    axis.pop_back();
  }
  axis.push_back(run);
}

Sizes View::sizes(int64_t batch) const {
  Sizes sizes{batch};
  for (const Axis& axis : axes_) {
    sizes.push_back(1);
    for (const Run& run : axis) {
      sizes.back() *= run.size;
    }
  }
  return sizes;
}

bool View::runs_over(int axis, char letter) const {
  return axis > 0 && axes_[axis - 1] == whole(letter);
}

std::string_view View::image_layout() const {
  for (const std::string_view layout : {"CHW", "HWC", "CW", "WC"}) {
    if (has_layout(layout)) {
      return layout;
    }
  }
  return "";
}

std::string View::letters() const {
  std::string layout;
  for (const Axis& axis : axes_) {
    layout += axis.empty() ? '1' : (axis == whole(axis[0].letter) ? axis[0].letter : '?');
  }
  return layout;
}

bool View::starts_with_groups() const {
  if (axes_.size() < 2) {
    return false;
  }
  const Axis& axis = axes_[0];
  return axis.empty() || (axis.size() == 1 && axis[0].letter == 'C' &&
                          axis[0].size * axis[0].stride == shape_.channels);
}

int View::channel_axis() const {
  for (int axis = 1; axis <= std::ssize(axes_); ++axis) {
    if (runs_over(axis, 'C')) {
      return axis;
    }
  }
  refuse("its input has no axis of channels");
}

View View::reshaped(const Sizes& sizes) const {
  if (count_of(sizes) != shape_.size() || sizes.size() >= kMaxRank) {
    refuse("it gives an image of {} values the shape {}", shape_.size(), sizes);
  }
  Axis all;
  for (const Axis& axis : axes_) {
    for (const Run& run : axis) {
      append(all, run);
    }
  }
  View result = *this;
  result.axes_.clear();
  auto next = all.begin();
  for (int64_t size : sizes) {
    Axis& axis = result.axes_.emplace_back();
    while (size > 1) {
      const int64_t taken = std::min(size, next->size);
      if (size % taken != 0 || next->size % taken != 0) {
        refuse("the shape {} cuts across the rows, columns or channels of {}", sizes,
               to_string(shape_));
      }
      size /= taken;
      next->size /= taken;
      axis.push_back({next->letter, taken, next->stride * next->size});
      next += next->size == 1 ? 1 : 0;
    }
  }
  return result;
}

View View::transposed(const Sizes& order) const {
  require_permutation(order, rank());
  if (order[0] != 0) {
    refuse("it moves the batch away from the first axis");
  }
  View result = *this;
  for (size_t axis = 1; axis < order.size(); ++axis) {
    result.axes_[axis - 1] = axes_[order[axis] - 1];
  }
  return result;
}

View View::with_channels(int axis, int64_t channels) const {
  if (!runs_over(axis, 'C')) {
    refuse("it works along axis {}, which is not that of the channels", axis);
  }
  View result = *this;
  result.shape_.channels = channels;
  result.axes_[axis - 1] = result.whole('C');
  return result;
}

int64_t View::unshuffle() {
  for (Axis& axis : axes_) {
    if (axis.size() == 2 && axis[0].letter == 'C' && axis[1].letter == 'C' &&
        axis[0].size * axis[1].size == shape_.channels && axis[0].stride == 1) {
      const int64_t groups = axis[1].size;
      axis = whole('C');
      return groups;
    }
  }
  return 0;
}

Sizes View::last_axis_elements() const {
  Sizes elements{0};
  for (const Run& run : axes_.back()) {
    const int64_t unit =
        run.letter == 'C' ? 1 : shape_.channels * (run.letter == 'H' ? shape_.width : 1);
    Sizes finer;
    finer.reserve(elements.size() * run.size);
    for (const int64_t element : elements) {
      for (int64_t i = 0; i < run.size; ++i) {
        finer.push_back(element + i * run.stride * unit);
      }
    }
    elements = std::move(finer);
  }
  return elements;
}

}  // namespace cnnbench::onnx
