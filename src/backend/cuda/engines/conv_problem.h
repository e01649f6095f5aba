#pragma once

#include <string>

#include "backend/cuda/runtime/libraries.h"
#include "backend/storage.h"
#include "plan/fusion.h"

namespace cnnbench::cuda {

gpu::Element element_of(DataType type);

// An epilogue is extra work that a library fuses into a convolution or GEMM. With kSum, the dgrad
// is added to the values already in its output buffer. A bias may be followed by a residual and an
// activation.
enum class Epilogue { kNone, kBias, kStatistics, kSum };

// Whether cuDNN's epilogues have this activation.
bool is_in_epilogues(Activation activation);

// A convolution problem is one fprop, dgrad or wgrad as the libraries see it. Its sizes include
// padded channels, and a dense layer is a 1x1 convolution of one pixel.
struct ConvProblem {
  Pass pass;
  Precision precision;
  bool channels_last;
  Dims x, w, y;
  Extent stride;
  Margins padding;
  int groups;
  Epilogue epilogue = Epilogue::kNone;
  Extent dilation{};
  bool adds_residual = false;
  Activation activation = Activation::kIdentity;

  // Returns the type of x, w, y and any bias. Sums are fp32.
  DataType type() const { return stored_type(precision); }
  const Dims& result() const { return pass == Pass::kFprop ? y : (pass == Pass::kDgrad ? x : w); }
  // Returns the number of multiply-adds per value of the result.
  int64_t terms() const { return y.rows() * w.size() / result().size(); }
  bool is_plain() const { return epilogue == Epilogue::kNone; }
  bool is_dense() const { return x.pixels() == 1 && is_gemm(); }
  bool is_gemm() const;
  bool adds_bias() const { return epilogue == Epilogue::kBias; }
  // The earlier values of the output buffer are multiplied by this factor.
  float beta() const { return epilogue == Epilogue::kSum ? 1 : 0; }
  ConvProblem plain() const;
  // Returns the shape of x or y, for one of our kernels.
  gpu::Images images(const Dims& dims) const;
};

ConvProblem conv_problem_of(const Plan& plan, const ConvolutionChain& chain,
                            const std::vector<Storage>& storages, bool channels_last);

// Returns one line of text that identifies the problem, so it can serve as a key.
std::string to_string(const ConvProblem& problem);

struct Operands {
  void* x;
  void* w;
  void* y;
  void* bias = nullptr;
  float* sums = nullptr;  // per-channel sums of y; `squares` has those of y^2
  float* squares = nullptr;
  void* workspace = nullptr;
  void* residual = nullptr;

  void* result(Pass pass) const {
    return pass == Pass::kFprop ? y : (pass == Pass::kDgrad ? x : w);
  }
};

}  // namespace cnnbench::cuda
