// cuBLASLt's descriptors, algorithms and matrix product.
#include <cublasLt.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "allocation.h"
#include "convolution.h"
#include "state.h"
#include "stream.h"

namespace standin {
namespace {

constexpr cublasStatus_t kInvalid = CUBLAS_STATUS_INVALID_VALUE;
constexpr cublasStatus_t kUnsupported = CUBLAS_STATUS_NOT_SUPPORTED;
constexpr std::size_t kMatmulWorkspaceAlignment = 256;
// The heuristic may assume 256 unless told otherwise; the kernels that it picks use 128-bit loads.
constexpr std::size_t kMatrixAlignment = 16;
constexpr std::uint64_t kAlgorithmMark = 0xA160A160;

struct Handle {
  static constexpr std::string_view kKind = "cuBLASLt handle";
};

struct Operation {
  static constexpr std::string_view kKind = "cuBLASLt operation";
  cublasComputeType_t compute_type = CUBLAS_COMPUTE_32F;
  cudaDataType_t scale_type = CUDA_R_32F;
  std::int32_t transpose_a = CUBLAS_OP_N;
  std::int32_t transpose_b = CUBLAS_OP_N;
  std::uint32_t epilogue = CUBLASLT_EPILOGUE_DEFAULT;
  void* bias = nullptr;
};

struct Layout {
  static constexpr std::string_view kKind = "cuBLASLt layout";
  cudaDataType type = CUDA_R_32F;
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  std::int64_t leading_dimension = 0;
};

struct Preference {
  static constexpr std::string_view kKind = "cuBLASLt preference";
  std::uint64_t max_workspace_bytes = 0;
  std::uint32_t reduction_mask = CUBLASLT_REDUCTION_SCHEME_MASK;
};

struct Algorithm {
  std::uint32_t splits;
  std::uint32_t reduction;
  double cost_us;
};

// The fastest sums its parts in the output's type, which loses accuracy in 16 bits.
constexpr std::array<Algorithm, 3> kAlgorithms = {{{1, CUBLASLT_REDUCTION_SCHEME_NONE, 60},
                                                   {2, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 45},
                                                   {4, CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE, 30}}};

// Each matrix is a tensor whose C is k (for A and B) or m (for C and D).
struct Product {
  Operation operation;
  Tensor a, b, c, d;
  float alpha = 1;
  float beta = 0;

  bool has(cublasLtEpilogue_t part) const { return (operation.epilogue & part) != 0; }
  Tensor bias() const { return {d.type, {1, d.dims[1], 1, 1}, {1, 1, 1, 1}, operation.bias}; }
};

template <typename Body>
cublasStatus_t call(const char* name, const Body& body) {
  return library_call(name, CUBLAS_STATUS_EXECUTION_FAILED, body);
}

template <typename T>
void assign(T& attribute, const void* buffer, std::size_t bytes) {
  require(buffer != nullptr && bytes == sizeof(T), kInvalid, "wrong size for the attribute");
  std::memcpy(&attribute, buffer, bytes);
}

Type type_of(cudaDataType type) {
  decline_if(type != CUDA_R_32F && type != CUDA_R_16F && type != CUDA_R_16BF, kUnsupported);
  decline_if(type == CUDA_R_16BF && state().card.compute_capability < 80, kUnsupported);
  if (type == CUDA_R_32F) {
    return Type::kFloat;
  }
  return type == CUDA_R_16F ? Type::kHalf : Type::kBfloat16;
}

Tensor matrix(cublasLtMatrixLayout_t handle, bool columns_first) {
  const Layout& layout = *find<Layout>(handle, kInvalid);
  require(layout.rows > 0 && layout.columns > 0 && layout.leading_dimension >= layout.rows,
          kInvalid, "a matrix is empty, or its leading dimension is below its rows");
  Tensor tensor{type_of(layout.type),
                {1, layout.rows, 1, layout.columns},
                {0, 1, 0, layout.leading_dimension}};
  if (columns_first) {
    std::swap(tensor.dims[1], tensor.dims[3]);
    std::swap(tensor.strides[1], tensor.strides[3]);
  }
  return tensor;
}

void require_supported(const Product& p) {
  const Operation& operation = p.operation;
  const bool compute_fits =
      operation.compute_type == CUBLAS_COMPUTE_32F ||
      (operation.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 && p.a.type == Type::kFloat);
  require(compute_fits && operation.scale_type == CUDA_R_32F && p.a.type == p.b.type &&
              p.c.type == p.d.type && (p.c.type == p.a.type || p.c.type == Type::kFloat),
          kUnsupported, "not a documented combination of types");
  require(operation.epilogue == CUBLASLT_EPILOGUE_DEFAULT ||
              operation.epilogue == CUBLASLT_EPILOGUE_RELU ||
              operation.epilogue == CUBLASLT_EPILOGUE_BIAS ||
              operation.epilogue == CUBLASLT_EPILOGUE_RELU_BIAS,
          kUnsupported, "the stand-in lacks this epilogue");
}

Product describe(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation_handle,
                 const std::array<cublasLtMatrixLayout_t, 4>& layouts) {
  find<Handle>(handle, CUBLAS_STATUS_NOT_INITIALIZED);
  const Operation& operation = *find<Operation>(operation_handle, kInvalid);
  const Product p{operation, matrix(layouts[0], operation.transpose_a == CUBLAS_OP_N),
                  matrix(layouts[1], operation.transpose_b != CUBLAS_OP_N),
                  matrix(layouts[2], false), matrix(layouts[3], false)};
  require(p.a.dims[1] == p.b.dims[1] && p.c.dims == p.d.dims &&
              p.d.dims == Shape{1, p.a.dims[3], 1, p.b.dims[3]},
          kInvalid, "the shapes do not multiply");
  require_supported(p);
  return p;
}

std::size_t workspace_bytes(const Product& p, const Algorithm& algorithm) {
  return algorithm.splits == 1 ? 0 : algorithm.splits * element_count(p.d.dims) * sizeof(float);
}

std::size_t index_of(const cublasLtMatmulAlgo_t* algorithm) {
  require(algorithm->data[0] == kAlgorithmMark && algorithm->data[1] < kAlgorithms.size(), kInvalid,
          "the algorithm did not come from the heuristic");
  return algorithm->data[1];
}

void require_operand(const Tensor& tensor, std::size_t alignment) {
  require(on_device(tensor.data, span_bytes(tensor)), kInvalid,
          "an operand is not inside one device allocation");
  require(is_aligned(tensor.data, alignment), kUnsupported, "an operand is misaligned");
}

void require_operands(const Product& p) {
  for (const Tensor& tensor : {p.a, p.b, p.d, p.beta == 0 ? p.d : p.c}) {
    require_operand(tensor, kMatrixAlignment);
  }
  if (p.has(CUBLASLT_EPILOGUE_BIAS)) {
    require_operand(p.bias(), element_bytes(p.d.type));
  }
  require(!packed_and_overlapping(p.d, p.a) && !packed_and_overlapping(p.d, p.b), kInvalid,
          "D overlaps A or B");
  require(p.c.data != p.d.data || p.c.strides == p.d.strides, kInvalid,
          "in place, C and D need the same layout");
}

Values multiply(const Product& p, const Algorithm& algorithm) {
  Values a = load(p.a);
  Values b = load(p.b);
  if (p.operation.compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 &&
      state().card.compute_capability >= 80) {
    round_all(a, Type::kTf32);
    round_all(b, Type::kTf32);
  }
  const std::size_t depth = p.a.dims[1];
  Values sum(element_count(p.d.dims));
  for (std::size_t split = 0; split < algorithm.splits; ++split) {
    Values part = multiply_rows(a, b, depth, depth * split / algorithm.splits,
                                depth * (split + 1) / algorithm.splits);
    if (algorithm.reduction == CUBLASLT_REDUCTION_SCHEME_OUTPUT_TYPE) {
      round_all(part, p.d.type);
    }
    std::transform(sum.begin(), sum.end(), part.begin(), sum.begin(), std::plus<>());
  }
  return sum;
}

void run(const Product& p, const Algorithm& algorithm, void* workspace) {
  scribble(workspace, workspace_bytes(p, algorithm));
  Values values = multiply(p, algorithm);
  blend(values, p.alpha, p.beta, p.c);
  if (p.has(CUBLASLT_EPILOGUE_BIAS)) {
    add_broadcast(values, p.d.dims, p.bias());
  }
  if (p.has(CUBLASLT_EPILOGUE_RELU)) {
    apply_relu(values);
  }
  store(values, p.d);
  scribble(workspace, workspace_bytes(p, algorithm));
}

std::uint32_t config_value(std::size_t index, cublasLtMatmulAlgoConfigAttributes_t attribute) {
  switch (attribute) {
    case CUBLASLT_ALGO_CONFIG_ID:
    case CUBLASLT_ALGO_CONFIG_TILE_ID:
      return index;
    case CUBLASLT_ALGO_CONFIG_SPLITK_NUM:
      return kAlgorithms[index].splits;
    case CUBLASLT_ALGO_CONFIG_REDUCTION_SCHEME:
      return kAlgorithms[index].reduction;
    default:
      require(attribute <= CUBLASLT_ALGO_CONFIG_STAGES_ID, kInvalid, "unknown attribute");
      return 0;
  }
}

}  // namespace

extern "C" {

size_t cublasLtGetVersion() {
  return CUBLAS_VERSION;
}

const char* cublasLtGetStatusString(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_SUCCESS:
      return "success";
    case CUBLAS_STATUS_NOT_SUPPORTED:
      return "not supported";
    case CUBLAS_STATUS_EXECUTION_FAILED:
      return "execution failed";
    default:
      return "invalid value or handle";
  }
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return library_call(__func__, CUBLAS_STATUS_NOT_INITIALIZED, [&] {
    decline_if_device_lost();
    forbid_during_capture();
    create<Handle>(handle);
  });
}

// Destroying the handle synchronises the device.
cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return call(__func__, [&] {
    destroy<Handle>(handle, CUBLAS_STATUS_NOT_INITIALIZED);
    forbid_during_capture();
    wait_for_device();
  });
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* handle,
                                        cublasComputeType_t compute_type,
                                        cudaDataType_t scale_type) {
  return call(__func__, [&] { create<Operation>(handle) = {compute_type, scale_type}; });
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t handle) {
  return call(__func__, [&] { destroy<Operation>(handle, kInvalid); });
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t handle,
                                              cublasLtMatmulDescAttributes_t attr, const void* buf,
                                              size_t bytes) {
  return call(__func__, [&] {
    Operation& operation = *find<Operation>(handle, kInvalid);
    switch (attr) {
      case CUBLASLT_MATMUL_DESC_TRANSA:
        return assign(operation.transpose_a, buf, bytes);
      case CUBLASLT_MATMUL_DESC_TRANSB:
        return assign(operation.transpose_b, buf, bytes);
      case CUBLASLT_MATMUL_DESC_EPILOGUE:
        return assign(operation.epilogue, buf, bytes);
      default:
        require(attr == CUBLASLT_MATMUL_DESC_BIAS_POINTER, kInvalid, "unknown to the stand-in");
        return assign(operation.bias, buf, bytes);
    }
  });
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* handle, cudaDataType type,
                                          uint64_t rows, uint64_t cols, int64_t ld) {
  return call(__func__, [&] {
    create<Layout>(handle) = {type, static_cast<std::int64_t>(rows),
                              static_cast<std::int64_t>(cols), ld};
  });
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t handle) {
  return call(__func__, [&] { destroy<Layout>(handle, kInvalid); });
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* pref) {
  return call(__func__, [&] { create<Preference>(pref); });
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t pref) {
  return call(__func__, [&] { destroy<Preference>(pref, kInvalid); });
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void* buf, size_t bytes) {
  return call(__func__, [&] {
    Preference& preference = *find<Preference>(pref, kInvalid);
    if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES) {
      return assign(preference.max_workspace_bytes, buf, bytes);
    }
    require(attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, kInvalid,
            "unknown to the stand-in");
    assign(preference.reduction_mask, buf, bytes);
  });
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle,
                                              cublasLtMatmulDesc_t operation,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t pref, int requested,
                                              cublasLtMatmulHeuristicResult_t* results,
                                              int* count) {
  return call(__func__, [&] {
    *count = 0;
    require(requested > 0, kInvalid, "no results were requested");
    const Product product = describe(handle, operation, {a, b, c, d});
    const Preference& preference = *find<Preference>(pref, kInvalid);
    for (std::size_t index = 0; index < kAlgorithms.size() && *count < requested; ++index) {
      const std::size_t bytes = workspace_bytes(product, kAlgorithms[index]);
      if (bytes <= preference.max_workspace_bytes &&
          (kAlgorithms[index].reduction & ~preference.reduction_mask) == 0) {
        results[(*count)++] = {{{kAlgorithmMark, index}}, bytes, CUBLAS_STATUS_SUCCESS, 1, {}};
      }
    }
  });
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t attr,
                                                    void* buf, size_t bytes, size_t* written) {
  return call(__func__, [&] {
    const std::uint32_t value = config_value(index_of(algo), attr);
    require(bytes == 0 ? written != nullptr : buf != nullptr && bytes == sizeof value, kInvalid,
            "wrong size for the attribute");
    if (bytes > 0) {
      std::memcpy(buf, &value, sizeof value);
    }
    if (written != nullptr) {
      *written = sizeof value;
    }
  });
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t operation,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* algo,
                              void* workspace, size_t bytes, cudaStream_t stream) {
  return call(__func__, [&] {
    Product p = describe(handle, operation, {a_layout, b_layout, c_layout, d_layout});
    for (const void* scale : {alpha, beta}) {
      require(scale != nullptr && space_of(scale, sizeof(float)) != Space::kDevice, kInvalid,
              "alpha and beta must be on the host");
    }
    p.alpha = *static_cast<const float*>(alpha);
    p.beta = *static_cast<const float*>(beta);
    p.a.data = const_cast<void*>(a);
    p.b.data = const_cast<void*>(b);
    p.c.data = const_cast<void*>(c);
    p.d.data = d;
    require_operands(p);
    const Algorithm algorithm = kAlgorithms[algo == nullptr ? 0 : index_of(algo)];
    require(bytes >= workspace_bytes(p, algorithm), kInvalid, "the workspace is too small");
    require(bytes == 0 ||
                (on_device(workspace, bytes) && is_aligned(workspace, kMatmulWorkspaceAlignment)),
            kInvalid, "the workspace is misaligned or not inside one device allocation");
    // As on a card, cuBLAS beats cuDNN for some shapes and loses for others.
    const double shape_factor = p.d.dims[1] / 8 % 2 == 0 ? 0.5 : 2;
    submit(stream, {[=] { run(p, algorithm, workspace); }, shape_factor * algorithm.cost_us});
    ++state().counters.cublas_executions;
  });
}

}  // extern "C"
}  // namespace standin
