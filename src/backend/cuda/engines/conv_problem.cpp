#include "backend/cuda/engines/conv_problem.h"

#include <fmt/format.h>

#include <array>

#include "backend/kernel_settings.h"

namespace cnnbench::cuda {

gpu::Element element_of(DataType type) {
  if (type == DataType::kHalf) {
    return gpu::Element::kHalf;
  }
  return type == DataType::kBfloat16 ? gpu::Element::kBfloat16 : gpu::Element::kFloat;
}

bool is_in_epilogues(Activation activation) {
  return kernels::is_rectifier(activation) || activation == Activation::kSilu;
}

gpu::Images ConvProblem::images(const Dims& dims) const {
  const auto channels = static_cast<int>(dims.c);
  return {element_of(type()),
          channels_last,
          static_cast<int>(dims.n),
          static_cast<int>(dims.h),
          static_cast<int>(dims.w),
          channels,
          channels};
}

bool ConvProblem::is_gemm() const {
  return w.pixels() == 1 && groups == 1 && stride == Extent{} && (channels_last || x.pixels() == 1);
}

ConvProblem ConvProblem::plain() const {
  ConvProblem problem = *this;
  problem.epilogue = Epilogue::kNone;
  problem.adds_residual = false;
  problem.activation = Activation::kIdentity;
  return problem;
}

ConvProblem conv_problem_of(const Plan& plan, const ConvolutionChain& chain,
                            const std::vector<Storage>& storages, bool channels_last) {
  const op::Convolution& s = *chain.convolution;
  ConvProblem problem{s.pass,
                      plan.training.precision,
                      channels_last,
                      storages[s.x].padded,
                      storages[s.w].padded,
                      storages[s.y].padded,
                      s.stride,
                      s.padding,
                      static_cast<int>(storages[s.x].padded.c / storages[s.w].padded.c),
                      Epilogue::kNone,
                      s.dilation};
  // In a dense layer a filter is laid out like one image of x, so both tensors are plain matrices.
  if (is_dense(plan, s)) {
    problem.x = {.n = problem.x.n, .c = storages[s.x].image_size()};
    problem.w = {.n = problem.w.n, .c = problem.x.c};
    problem.stride = {};
  }
  if (chain.statistics != nullptr) {
    problem.epilogue = Epilogue::kStatistics;
  } else if (chain.folded) {
    problem.epilogue = Epilogue::kSum;
  } else if (chain.has_bias()) {
    problem.epilogue = Epilogue::kBias;
    problem.adds_residual = chain.add != nullptr;
    problem.activation = kernel_function(chain.activate).kind;
  }
  return problem;
}

std::string to_string(const ConvProblem& p) {
  constexpr std::array kPasses = {"forward", "data gradient", "weight gradient"};
  constexpr std::array kEpilogues = {"", " with bias", " with statistics", " with a sum"};
  std::string epilogue = kEpilogues[static_cast<int>(p.epilogue)];
  epilogue += p.adds_residual ? " and a residual" : "";
  if (p.activation != Activation::kIdentity) {
    epilogue += p.activation == Activation::kSilu ? " and SiLU" : " and ReLU";
    epilogue += p.activation == Activation::kRelu6 ? "6" : "";
  }
  const auto sizes = [](const Dims& d) { return fmt::format("{}x{}x{}x{}", d.n, d.h, d.w, d.c); };
  const std::string dilation =
      p.dilation != Extent{} ? fmt::format(", dilation {}x{}", p.dilation.height, p.dilation.width)
                             : "";
  return fmt::format("{}{} of {} by {}, stride {}x{}, padding {},{},{},{}{}, {} {}",
                     kPasses[static_cast<int>(p.pass)], epilogue, sizes(p.x), sizes(p.w),
                     p.stride.height, p.stride.width, p.padding.top, p.padding.bottom,
                     p.padding.left, p.padding.right, dilation, to_string(p.precision),
                     p.channels_last ? "NHWC" : "NCHW");
}

}  // namespace cnnbench::cuda
