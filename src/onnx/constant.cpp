#include "onnx/constant.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>

#include "error/error.h"

namespace cnnbench::onnx {
namespace {

Sizes strides_of(const Sizes& sizes) {
  Sizes strides(sizes.size(), 1);
  for (size_t axis = sizes.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * sizes[axis - 1];
  }
  return strides;
}

int64_t count_between(const Sizes& sizes, int first, int end) {
  return count_of({sizes.begin() + first, sizes.begin() + end});
}

}  // namespace

int64_t count_of(const Sizes& sizes) {
  double bound = 1;
  for (const int64_t size : sizes) {
    bound *= size < 0 ? 0x1p60 : static_cast<double>(std::max<int64_t>(size, 1));
  }
  if (sizes.size() > kMaxRank || bound > 0x1p50) {
    refuse("the shape {} is impossible", sizes);
  }
  return std::reduce(sizes.begin(), sizes.end(), int64_t{1}, std::multiplies());
}

std::vector<float> Budget::spend(const Sizes& sizes) {
  const int64_t count = count_of(sizes);
  values_ -= static_cast<double>(count);
  if (values_ < 0 || count > kMaxTensorValues) {
    refuse("a tensor of shape {} is far more than the file holds", sizes);
  }
  return std::vector<float>(count);
}

std::vector<float> Budget::fill(const Sizes& sizes, float value) {
  if (const auto count = static_cast<double>(count_of(sizes)); count <= fillable_) {
    fillable_ -= count;
    values_ += 3 * count;
  }
  std::vector<float> values = spend(sizes);
  std::ranges::fill(values, value);
  return values;
}

Sizes Constant::integers() const {
  if (values->size() > kMaxListItems) {
    refuse("a list of {} sizes or axes is too long", count());
  }
  Sizes list(count());
  std::ranges::transform(*values, list.begin(), to_integer);
  return list;
}

double Constant::scalar() const {
  if (count() != 1) {
    refuse("it needs one number where it has a tensor of shape {}", sizes);
  }
  return (*values)[0];
}

Constant make_constant(Sizes sizes, std::vector<float> values, bool is_integer) {
  return {std::move(sizes), std::make_shared<const std::vector<float>>(std::move(values)),
          is_integer};
}

Constant list_constant(const Sizes& list) {
  return make_constant({std::ssize(list)}, {list.begin(), list.end()}, true);
}

int axis_of(int64_t axis, size_t rank) {
  const auto count = static_cast<int64_t>(rank);
  if (axis < -count || axis >= count) {
    refuse("a tensor with {} axes has no axis {}", rank, axis);
  }
  return static_cast<int>(axis < 0 ? axis + count : axis);
}

void require_permutation(Sizes order, size_t rank) {
  Sizes all(rank);
  std::iota(all.begin(), all.end(), 0);
  std::ranges::sort(order);
  if (order != all) {
    refuse("its order does not name each of the {} axes once", rank);
  }
}

Constant strided(const Constant& from, const Sizes& sizes, const Sizes& strides, int64_t offset,
                 Budget& budget) {
  std::vector<float> values = budget.spend(sizes);
  Sizes index(sizes.size());
  for (float& value : values) {
    value = (*from.values)[offset];
    for (size_t axis = sizes.size(); axis-- > 0;) {
      offset += strides[axis];
      if (++index[axis] < sizes[axis]) {
        break;
      }
      offset -= strides[axis] * sizes[axis];
      index[axis] = 0;
    }
  }
  Constant result = make_constant(sizes, std::move(values), from.is_integer);
  result.name = from.name;
  return result;
}

Constant transposed(const Constant& from, const Sizes& order, Budget& budget) {
  require_permutation(order, from.rank());
  const Sizes own = strides_of(from.sizes);
  Sizes sizes;
  Sizes strides;
  for (const int64_t axis : order) {
    sizes.push_back(from.sizes[axis]);
    strides.push_back(own[axis]);
  }
  return strided(from, sizes, strides, 0, budget);
}

Constant broadcast(const Constant& from, const Sizes& sizes, Budget& budget) {
  Sizes result = sizes;
  result.insert(result.begin(), std::max<ptrdiff_t>(from.rank() - std::ssize(sizes), 0), 1);
  const Sizes own = strides_of(from.sizes);
  Sizes strides(result.size());
  for (size_t axis = 0, at = result.size() - from.rank(); at < result.size(); ++axis, ++at) {
    if (from.sizes[axis] == 1) {
      continue;
    }
    if (result[at] != 1 && result[at] != from.sizes[axis]) {
      refuse("the shapes {} and {} do not broadcast", from.sizes, sizes);
    }
    result[at] = from.sizes[axis];
    strides[at] = own[axis];
  }
  return strided(from, result, strides, 0, budget);
}

Constant combined(const Constant& a, const Constant& b, Budget& budget,
                  const std::function<double(double, double)>& combine) {
  const Constant left = broadcast(a, b.sizes, budget);
  const Constant right = broadcast(b, left.sizes, budget);
  std::vector<float> values = budget.spend(left.sizes);
  for (size_t i = 0; i < values.size(); ++i) {
    const double value = combine((*left.values)[i], (*right.values)[i]);
    values[i] = a.is_integer ? static_cast<float>(to_integer(value)) : static_cast<float>(value);
  }
  return make_constant(left.sizes, std::move(values), a.is_integer);
}

Constant gathered(const Constant& from, const Constant& indices, int axis, Budget& budget) {
  Sizes sizes = from.sizes;
  sizes.insert(sizes.erase(sizes.begin() + axis), indices.sizes.begin(), indices.sizes.end());
  std::vector<float> values = budget.spend(sizes);
  const int64_t inner = count_between(from.sizes, axis + 1, from.rank());
  const int64_t size = from.sizes[axis];
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    const int64_t index = to_integer((*indices.values)[i / inner % indices.count()]);
    if (index < -size || index >= size) {
      refuse("it takes item {} of {}", index, size);
    }
    const int64_t outer = i / inner / indices.count();
    values[i] = (*from.values)[(outer * size + (index + size) % size) * inner + i % inner];
  }
  return make_constant(sizes, std::move(values), from.is_integer);
}

Constant concatenated(std::vector<Constant> parts, int axis, Budget& budget) {
  Sizes sizes = parts[0].sizes;
  int64_t total = 0;
  for (const Constant& part : parts) {
    sizes[axis] = part.sizes.size() == sizes.size() ? part.sizes[axis] : 0;
    if (part.sizes != sizes) {
      refuse("it joins the shapes {} and {}", parts[0].sizes, part.sizes);
    }
    total += sizes[axis];
  }
  sizes[axis] = total;
  std::vector<float> values = budget.spend(sizes);
  const int64_t outers = count_between(sizes, 0, axis);
  const bool is_integer = parts[0].is_integer;
  std::erase_if(parts, [](const Constant& part) { return part.count() == 0; });
  auto next = values.begin();
  for (int64_t outer = 0; next != values.end(); ++outer) {
    for (const Constant& part : parts) {
      const int64_t run = part.count() / outers;
      next = std::copy_n(part.values->begin() + outer * run, run, next);
    }
  }
  return make_constant(sizes, std::move(values), is_integer);
}

Range range_of(int64_t start, int64_t end, int64_t step, int64_t size) {
  if (step == 0) {
    refuse("its step is zero");
  }
  const int64_t low = step > 0 ? 0 : -1;
  const auto inside = [&](int64_t at) {
    return std::clamp(at < 0 ? at + size : at, low, size + low);
  };
  const int64_t span = (inside(end) - inside(start)) * (step > 0 ? 1 : -1);
  const int64_t count = std::max<int64_t>((span + std::abs(step) - 1) / std::abs(step), 0);
  return {inside(start), count, count > 1 ? step : 1};
}

Constant sliced(const Constant& from, int axis, Range range, Budget& budget) {
  Sizes sizes = from.sizes;
  Sizes strides = strides_of(sizes);
  const int64_t offset = range.first * strides[axis];
  sizes[axis] = range.count;
  strides[axis] *= range.step;
  return strided(from, sizes, strides, offset, budget);
}

}  // namespace cnnbench::onnx
