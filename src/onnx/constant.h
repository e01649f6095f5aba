#pragma once

#include <functional>

#include "graph/graph.h"
#include "onnx/onnx_file.h"

// Tensors that are known while the file is read: weights, and the arithmetic on shapes.
namespace cnnbench::onnx {

// Values of every type are kept as fp32, which is exact for sizes up to kMaxCount.
struct Constant {
  Sizes sizes{};
  TensorValues values{};
  bool is_integer = false;
  std::string_view name{};  // of the initializer that it came from

  int64_t count() const { return std::ssize(*values); }
  int rank() const { return static_cast<int>(sizes.size()); }
  Sizes integers() const;
  // Refuses a tensor that is not one number.
  double scalar() const;
};

// A small file could ask for huge tensors, so all values are counted against what the files hold.
class Budget {
 public:
  void earn(uint64_t file_bytes) { values_ += 2 * static_cast<double>(file_bytes); }
  // Returns zeros for a tensor of this shape.
  std::vector<float> spend(const Sizes& sizes);
  // Returns weights that all have one value. They count as if the file held them, up to a limit.
  std::vector<float> fill(const Sizes& sizes, float value);

 private:
  double fillable_ = 1 << 28;
  double values_ = 1 << 26;
};

// Refuses negative sizes, and a product that is too large for any tensor.
int64_t count_of(const Sizes& sizes);

Constant make_constant(Sizes sizes, std::vector<float> values, bool is_integer = false);
Constant list_constant(const Sizes& list);

// Turns an axis that may count from the end into one below `rank`, or refuses it.
int axis_of(int64_t axis, size_t rank);

// Element i of the result is values[offset + the sum over the axes of index * stride].
Constant strided(const Constant& from, const Sizes& sizes, const Sizes& strides, int64_t offset,
                 Budget& budget);
Constant transposed(const Constant& from, const Sizes& order, Budget& budget);
Constant broadcast(const Constant& from, const Sizes& sizes, Budget& budget);
Constant combined(const Constant& a, const Constant& b, Budget& budget,
                  const std::function<double(double, double)>& combine);
Constant gathered(const Constant& from, const Constant& indices, int axis, Budget& budget);
Constant concatenated(std::vector<Constant> parts, int axis, Budget& budget);

// What ONNX's Slice takes from one axis.
struct Range {
  int64_t first, count, step;
};
Range range_of(int64_t start, int64_t end, int64_t step, int64_t size);
Constant sliced(const Constant& from, int axis, Range range, Budget& budget);

// Refuses an order that does not name each of `rank` axes once.
void require_permutation(Sizes order, size_t rank);

}  // namespace cnnbench::onnx
