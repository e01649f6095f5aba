#include "backend/cpu/primitive.h"
#include "error/error.h"

namespace cnnbench::cpu {
namespace {

// A tensor seen as a matrix with one row for each image or filter.
struct Matrix {
  TensorId tensor;
  int64_t rows, columns, row_stride;
  bool transposed = false;

  Matrix t() const { return {tensor, rows, columns, row_stride, true}; }

  // oneDNN 3.7 ignores the row stride of a single column, so it gets that as a packed copy.
  Matrix for_matmul() const {
    return {tensor, rows, columns, columns == 1 ? 1 : row_stride, transposed};
  }

  dnnl::memory::desc desc(DataType type) const {
    return {transposed ? Sizes{columns, rows} : Sizes{rows, columns}, onednn_type(type),
            transposed ? Sizes{1, row_stride} : Sizes{row_stride, 1}};
  }
};

// c = a * b
void add_matmul(Program& program, const Matrix& a, const Matrix& b, const Matrix& c) {
  const DataType narrow = stored_type(program.plan.training.precision);
  const auto stored = [&](const Matrix& m) { return m.desc(program.map.storage(m.tensor).type); };
  const auto matmul =
      onednn::describe<dnnl::matmul>(engine(), onednn::attributes(), a.for_matmul().desc(narrow),
                                     b.for_matmul().desc(narrow), stored(c.for_matmul()));
  if (!matmul) {
    fail(Status::kDevice, "oneDNN has no matrix product that makes {}",
         program.plan.tensors[c.tensor].name);
  }
  const auto operand = [&](int argument, const Matrix& m) {
    return Operand{argument, stored(m), program.map.tensor(m.tensor)};
  };
  add_primitive(program, matmul, {operand(DNNL_ARG_SRC, a), operand(DNNL_ARG_WEIGHTS, b)},
                operand(DNNL_ARG_DST, c));
}

void add_sgemm(Program& program, const Matrix& a, const Matrix& b, const Matrix& c) {
  const std::array values = {program.map.floats(a.tensor), program.map.floats(b.tensor),
                             program.map.floats(c.tensor)};
  program.map.fused_op().engine = "oneDNN sgemm";
  program.add([=](StepState&) {
    const dnnl::status status =
        dnnl::sgemm(a.transposed ? 'T' : 'N', b.transposed ? 'T' : 'N', c.rows, c.columns,
                    a.transposed ? a.rows : a.columns, 1, values[0], a.row_stride, values[1],
                    b.row_stride, 0, values[2], c.row_stride);
    if (status != dnnl::status::success) {
      fail(Status::kDevice, "oneDNN's sgemm failed with status {}", static_cast<int>(status));
    }
  });
}

// On short rows, the horizontal sum of each result would cost more than the packing that the thin
// kernel saves.
bool is_thin(const Matrix& x) {
  return x.rows <= kernels::cpu::ThinDense::kMaxImages && x.columns >= 512;
}

// The weights are nearly all of the traffic, and are read in place. So in bf16, x and y are
// widened.
void add_thin_dense(Program& program, Pass pass, const Matrix& x, const Matrix& w,
                    const Matrix& y) {
  MemoryMap& map = program.map;
  std::optional<std::pair<Operand, Operand>> narrowing;
  const auto floats = [&](const Matrix& m, bool is_written) {
    if (map.storage(m.tensor).type == DataType::kFloat) {
      return map.floats(m.tensor);
    }
    const Operand stored{0, m.desc(DataType::kBfloat16), map.tensor(m.tensor)};
    const Operand wide{0, m.desc(DataType::kFloat),
                       map.workspace(2 * map.storage(m.tensor).bytes())};
    if (is_written) {
      narrowing.emplace(wide, stored);
    } else {
      add_reorder(program, stored, wide);
    }
    return map.at<float>(wide.buffer);
  };
  const std::array passes = {program.kernels.thin_dense, program.kernels.thin_dgrad,
                             program.kernels.thin_wgrad};
  program.add_kernel(passes[static_cast<int>(pass)], {.images = y.rows,
                                                      .units = y.columns,
                                                      .features = x.columns,
                                                      .x = floats(x, pass == Pass::kDgrad),
                                                      .w = map.floats(w.tensor),
                                                      .y = floats(y, pass == Pass::kFprop),
                                                      .y_row_stride = y.row_stride});
  if (narrowing) {
    add_reorder(program, narrowing->first, narrowing->second);
  }
}

}  // namespace

// Each filter is laid out like one image of x, padding included, so both tensors are plain
// matrices.
void describe_dense(Program& program, const ConvolutionChain& chain) {
  const op::Convolution& s = *chain.convolution;
  const Storage& out = program.map.storage(s.y);
  const int64_t features = program.map.storage(s.x).image_size();
  const Matrix x{s.x, out.dims.n, features, features};
  const Matrix w{s.w, out.dims.c, features, features};
  const Matrix y{s.y, out.dims.n, out.dims.c, out.padded.c};
  const auto multiply = out.type == DataType::kFloat ? add_sgemm : add_matmul;
  if (is_thin(x)) {
    add_thin_dense(program, s.pass, x, w, y);
  } else if (s.pass == Pass::kFprop) {
    multiply(program, x, w.t(), y);
  } else if (s.pass == Pass::kDgrad) {
    multiply(program, y, w, x);
  } else {
    multiply(program, y.t(), x, w);
  }
  if (s.pass == Pass::kFprop) {
    clear_channels(program, s.y, out.dims.c, out.padded.c);
  }
}

}  // namespace cnnbench::cpu
