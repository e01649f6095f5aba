#include <fmt/format.h>

#include "backend/cuda/engines/engine.h"

namespace cnnbench::cuda {
namespace {

constexpr int kMaxAlgorithms = 8;

using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

cudaDataType_t cublas_type(DataType type) {
  if (type == DataType::kFloat) {
    return CUDA_R_32F;
  }
  return type == DataType::kHalf ? CUDA_R_16F : CUDA_R_16BF;
}

// cuBLAS is column-major, so it sees a tensor as one column for each pixel or filter.
MatrixLayout matrix_layout(DataType type, const Dims& dims) {
  cublasLtMatrixLayout_t layout = nullptr;
  check(cublasLtMatrixLayoutCreate(&layout, cublas_type(type), dims.c, dims.rows(), dims.c),
        "describing a matrix");
  return MatrixLayout(layout);
}

// In column-major terms, y = w' x, dx = w dy and dw = x dy', where ' is the transpose.
class Gemm {
 public:
  explicit Gemm(const ConvProblem& p)
      : problem_(p),
        a_(matrix_layout(p.type(), p.pass == Pass::kWgrad ? p.x : p.w)),
        b_(matrix_layout(p.type(), p.pass == Pass::kFprop ? p.x : p.y)),
        result_(matrix_layout(p.type(), p.result())) {
    cublasLtMatmulDesc_t description = nullptr;
    const bool tf32 = p.precision == Precision::kTf32;
    check(cublasLtMatmulDescCreate(
              &description, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
          "describing a matrix product");
    description_.reset(description);
    set(CUBLASLT_MATMUL_DESC_TRANSA, p.pass == Pass::kFprop ? CUBLAS_OP_T : CUBLAS_OP_N);
    set(CUBLASLT_MATMUL_DESC_TRANSB, p.pass == Pass::kWgrad ? CUBLAS_OP_T : CUBLAS_OP_N);
    if (p.adds_bias()) {
      set(CUBLASLT_MATMUL_DESC_EPILOGUE,
          p.activation == Activation::kRelu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
    }
  }

  // The query always allows the same workspace, so that the list is the same in every run.
  std::vector<cublasLtMatmulHeuristicResult_t> algorithms(const StreamContext& context) const {
    cublasLtMatmulPreference_t created = nullptr;
    check(cublasLtMatmulPreferenceCreate(&created), "asking for algorithms");
    const Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference(created);
    const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, const auto& value) {
      check(cublasLtMatmulPreferenceSetAttribute(created, name, &value, sizeof value),
            "asking for algorithms");
    };
    prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t{kMinWorkspaceLimit});
    // With this scheme, split-K sums are added in fp32 and not in the type of the result.
    prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
           uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
    std::vector<cublasLtMatmulHeuristicResult_t> results(kMaxAlgorithms);
    int count = 0;
    const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
        context.cublas(), description_.get(), a_.get(), b_.get(), result_.get(), result_.get(),
        created, kMaxAlgorithms, results.data(), &count);
    check(status, "asking for algorithms");
    results.resize(count);
    std::erase_if(results,
                  [](const auto& result) { return result.state != CUBLAS_STATUS_SUCCESS; });
    return results;
  }

  void run(const cublasLtMatmulHeuristicResult_t& algorithm, const Operands& operands,
           const StreamContext& context) {
    if (problem_.adds_bias()) {
      set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, operands.bias);
    }
    const float one = 1;
    const float beta = problem_.adds_residual ? 1 : problem_.beta();
    const void* a = problem_.pass == Pass::kWgrad ? operands.x : operands.w;
    const void* b = problem_.pass == Pass::kFprop ? operands.x : operands.y;
    void* result = operands.result(problem_.pass);
    const void* addend = problem_.adds_residual ? operands.residual : result;
    check(cublasLtMatmul(context.cublas(), description_.get(), &one, a, a_.get(), b, b_.get(),
                         &beta, addend, result_.get(), result, result_.get(), &algorithm.algo,
                         operands.workspace, algorithm.workspaceSize, context.stream()),
          "running a matrix product", context.stream());
  }

 private:
  template <class T>
  void set(cublasLtMatmulDescAttributes_t name, const T& value) {
    check(cublasLtMatmulDescSetAttribute(description_.get(), name, &value, sizeof(T)),
          "describing a matrix product");
  }

  ConvProblem problem_;
  MatrixLayout a_, b_, result_;
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> description_;
};

std::string algorithm_name(const cublasLtMatmulAlgo_t& algorithm, size_t rank) {
  int32_t id = 0;
  size_t written = 0;
  check(cublasLtMatmulAlgoConfigGetAttribute(&algorithm, CUBLASLT_ALGO_CONFIG_ID, &id, sizeof id,
                                             &written),
        "naming an algorithm");
  return fmt::format("cuBLASLt {} (choice {})", id, rank + 1);
}

}  // namespace

std::vector<Candidate> cublas_candidates(const ConvProblem& problem, const StreamContext& context) {
  if (!problem.is_gemm() || problem.epilogue == Epilogue::kStatistics ||
      (problem.activation != Activation::kIdentity && problem.activation != Activation::kRelu)) {
    return {};
  }
  const auto matrices = std::make_shared<Gemm>(problem);
  std::vector<Candidate> candidates;
  for (const cublasLtMatmulHeuristicResult_t& algorithm : matrices->algorithms(context)) {
    const Engine engine{algorithm_name(algorithm.algo, candidates.size()), algorithm.workspaceSize,
                        [=](const Operands& operands, const StreamContext& on) {
                          matrices->run(algorithm, operands, on);
                        }};
    candidates.push_back({engine.name, false, [engine] { return std::optional(engine); }});
  }
  return candidates;
}

}  // namespace cnnbench::cuda
