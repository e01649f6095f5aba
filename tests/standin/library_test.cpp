// Checks the stand-in's cuBLASLt and cuDNN against small worked examples, and their rules.
#include <cublasLt.h>
#include <cudnn_graph.h>

#include <array>
#include <cmath>
#include <set>

#include "fixture.h"

namespace standin {
namespace {

constexpr float kBeyondTf32 = 1 + 0x1p-12F;

// D = relu(transpose(A) B + bias), with A of 3 by 2 and B of 3 by 1.
struct Gemm {
  cublasLtHandle_t handle = nullptr;
  cublasLtMatmulDesc_t operation = nullptr;
  std::array<cublasLtMatrixLayout_t, 3> layouts{};
  std::array<cublasLtMatmulHeuristicResult_t, 4> results{};
  int count = 0;
  float* a = upload({kBeyondTf32, 2, 3, -4, -5, -6});
  float* b = upload({1, 10, 100});
  float* d = upload({NAN, NAN});

  explicit Gemm(cublasComputeType_t compute) {
    const cublasOperation_t transpose = CUBLAS_OP_T;
    const cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_RELU_BIAS;
    const void* bias = upload({-320, 1});
    const std::uint64_t budget = 1024;
    cublasLtMatmulPreference_t preference = nullptr;
    cublasLtCreate(&handle);
    cublasLtMatmulDescCreate(&operation, compute, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_TRANSA, &transpose, 4);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, 4);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, 8);
    cublasLtMatrixLayoutCreate(&layouts.at(0), CUDA_R_32F, 3, 2, 3);
    cublasLtMatrixLayoutCreate(&layouts.at(1), CUDA_R_32F, 3, 1, 3);
    cublasLtMatrixLayoutCreate(&layouts.at(2), CUDA_R_32F, 2, 1, 2);
    cublasLtMatmulPreferenceCreate(&preference);
    cublasLtMatmulPreferenceSetAttribute(preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES,
                                         &budget, 8);
    cublasLtMatmulAlgoGetHeuristic(handle, operation, layouts[0], layouts[1], layouts[2],
                                   layouts[2], preference, 4, results.data(), &count);
  }

  cublasStatus_t run(int index, std::size_t workspace_bytes) {
    const float one = 1;
    const float zero = 0;
    return cublasLtMatmul(handle, operation, &one, a, layouts[0], b, layouts[1], &zero, d,
                          layouts[2], d, layouts[2], &results.at(index).algo, upload(Floats(256)),
                          workspace_bytes, nullptr);
  }
};

TEST_F(Standin, EveryGemmAlgorithmMultipliesInTheComputeType) {
  Gemm exact(CUBLAS_COMPUTE_32F);
  ASSERT_EQ(exact.count, 3);
  for (int index = 0; index < exact.count; ++index) {
    EXPECT_EQ(exact.run(index, 1024), CUBLAS_STATUS_SUCCESS);
    EXPECT_EQ(download(exact.d, 2), (Floats{kBeyondTf32, 0}));
  }
  Gemm fast(CUBLAS_COMPUTE_32F_FAST_TF32);
  fast.run(0, 0);
  EXPECT_EQ(download(fast.d, 2), (Floats{1, 0}));
}

TEST_F(Standin, GemmRefusesShortWorkspaceAndBadOperands) {
  Gemm gemm(CUBLAS_COMPUTE_32F);
  EXPECT_EQ(gemm.run(1, gemm.results[1].workspaceSize - 1), CUBLAS_STATUS_INVALID_VALUE);
  gemm.b = upload({1, 2});
  EXPECT_EQ(gemm.run(0, 0), CUBLAS_STATUS_INVALID_VALUE);
  gemm.b = upload({1, 2, 3, 4}) + 1;
  EXPECT_EQ(gemm.run(0, 0), CUBLAS_STATUS_NOT_SUPPORTED);
  EXPECT_EQ(violations().size(), 3);
}

using Ints = std::vector<std::int64_t>;
using Pointers = std::vector<void*>;

struct Builder {
  void* handle = nullptr;

  explicit Builder(cudnnBackendDescriptorType_t type) {
    cudnnBackendCreateDescriptor(type, &handle);
  }

  template <typename T>
  Builder& set(int name, cudnnBackendAttributeType_t type, const std::vector<T>& values) {
    cudnnBackendSetAttribute(handle, static_cast<cudnnBackendAttributeName_t>(name), type,
                             std::ssize(values), values.data());
    return *this;
  }
  Builder& ints(int name, const Ints& values) { return set(name, CUDNN_TYPE_INT64, values); }
  Builder& one(int name, cudnnBackendAttributeType_t type, int value) {
    return set(name, type, std::vector{value});
  }
  Builder& child(int name, void* value) {
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, Pointers{value});
  }
  void* done() const { return cudnnBackendFinalize(handle) == 0 ? handle : nullptr; }
};

void* tensor(int uid, const Ints& dims, cudnnDataType_t type = CUDNN_DATA_FLOAT,
             bool is_virtual = false) {
  return Builder(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .ints(CUDNN_ATTR_TENSOR_UNIQUE_ID, {uid})
      .ints(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .ints(CUDNN_ATTR_TENSOR_DIMENSIONS, dims)
      .ints(CUDNN_ATTR_TENSOR_STRIDES, {dims[1] * dims[2] * dims[3], dims[2] * dims[3], dims[3], 1})
      .one(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN,
           std::vector{static_cast<char>(is_virtual)})
      .done();
}

// A stride of 2 along the width, with one column of padding on the left only. The tensors are in
// the order of their attributes.
void* pass(cudnnBackendDescriptorType_t type, int settings_name, const Pointers& tensors) {
  void* settings =
      Builder(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .one(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .one(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .ints(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
          .ints(CUDNN_ATTR_CONVOLUTION_DILATIONS, {1, 1})
          .ints(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {1, 2})
          .ints(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {0, 1})
          .ints(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {0, 0})
          .done();
  return Builder(type)
      .child(settings_name, settings)
      .child(settings_name + 1, tensors[0])
      .child(settings_name + 2, tensors[1])
      .child(settings_name + 3, tensors[2])
      .done();
}

void* forward(void* w, void* x, void* y) {
  return pass(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
              CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {w, x, y});
}

Builder pointwise(cudnnPointwiseMode_t mode, void* x, void* y) {
  void* settings = Builder(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
                       .one(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
                       .one(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
                       .done();
  return Builder(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
      .child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings)
      .child(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, x)
      .child(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, y);
}

cudnnHandle_t new_handle() {
  cudnnHandle_t handle = nullptr;
  cudnnCreate(&handle);
  return handle;
}

// The plans that finalise: plain, tensor core (if the card has it), workspace and tiled.
Pointers plans_for(const Pointers& operations) {
  void* graph = Builder(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
                    .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR, operations)
                    .done();
  void* heuristics = Builder(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                         .child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                         .one(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, CUDNN_HEUR_MODE_A)
                         .done();
  Pointers configs(8);
  for (void*& config : configs) {
    config = Builder(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).handle;
  }
  std::int64_t count = 0;
  cudnnBackendGetAttribute(heuristics, CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR,
                           std::ssize(configs), &count, configs.data());
  Pointers plans;
  for (std::int64_t i = 0; i < count; ++i) {
    plans.push_back(
        Builder(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
            .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, Pointers{new_handle()})
            .child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configs[i])
            .done());
  }
  std::erase(plans, nullptr);
  return plans;
}

// The pointers belong to the tensors with ids 0, 1, 2 and so on.
cudnnStatus_t execute(void* plan, const Pointers& pointers, std::size_t workspace_floats = 512) {
  Ints uids = {0, 1, 2, 3, 4};
  uids.resize(pointers.size());
  void* pack = Builder(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
                   .ints(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, uids)
                   .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, pointers)
                   .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR,
                        Pointers{upload(Floats(workspace_floats))})
                   .done();
  return cudnnBackendExecute(new_handle(), plan, pack);
}

// Two groups of one channel each.
struct Example {
  void* x = tensor(0, {1, 2, 1, 3});
  void* w = tensor(1, {2, 1, 1, 2});
  void* y = tensor(2, {1, 2, 1, 2});
  float* x_data = upload({kBeyondTf32, 2, 3, 4, 5, 6});
  float* w_data = upload({10, 1, -1, 2});
  float* y_data = upload({1, 2, 3, 4});

  Pointers data() const { return {x_data, w_data, y_data}; }
};

TEST_F(Standin, OnlyTheTensorCoreEngineRoundsToTf32) {
  const Example e;
  const Pointers plans = plans_for({forward(e.w, e.x, e.y)});
  ASSERT_EQ(plans.size(), 4);
  for (void* plan : plans) {
    EXPECT_EQ(execute(plan, e.data()), CUDNN_STATUS_SUCCESS);
    EXPECT_EQ(download(e.y_data, 4), (Floats{plan == plans[1] ? 1 : kBeyondTf32, 23, 8, 7}));
  }
  EXPECT_TRUE(violations().empty());
}

TEST_F(Standin, BackwardPassesMatchTheWorkedExample) {
  const Example e;
  void* filter = pass(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, {e.w, e.x, e.y});
  float* dw = upload(Floats(4, NAN));
  execute(plans_for({filter}).at(0), {e.x_data, dw, e.y_data});
  EXPECT_EQ(download(dw, 4), (Floats{4, kBeyondTf32 + 6, 20, 36}));
  void* data = pass(CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                    CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, {e.w, e.x, e.y});
  execute(plans_for({data}).at(0), e.data());
  EXPECT_EQ(download(e.x_data, 6), (Floats{1, 20, 2, 6, -4, 8}));
}

TEST_F(Standin, BiasAndReluFuseThroughVirtualTensors) {
  const Example e;
  void* convolved = tensor(8, {1, 2, 1, 2}, CUDNN_DATA_FLOAT, true);
  void* biased = tensor(9, {1, 2, 1, 2}, CUDNN_DATA_FLOAT, true);
  void* add = pointwise(CUDNN_POINTWISE_ADD, convolved, biased)
                  .child(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, tensor(3, {1, 2, 1, 1}))
                  .done();
  void* relu = pointwise(CUDNN_POINTWISE_RELU_FWD, biased, e.y).done();
  execute(plans_for({relu, add, forward(e.w, e.x, convolved)}).at(0),
          {e.x_data, e.w_data, e.y_data, upload({-3, 1})});
  EXPECT_EQ(download(e.y_data, 4), (Floats{0, 20, 9, 8}));
}

Pointers statistics_plans(cudnnDataType_t type) {
  void* y = tensor(2, {1, 1, 1, 2}, type);
  void* statistics =
      Builder(CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR)
          .one(CUDNN_ATTR_OPERATION_GENSTATS_MODE, CUDNN_TYPE_GENSTATS_MODE,
               CUDNN_GENSTATS_SUM_SQSUM)
          .one(CUDNN_ATTR_OPERATION_GENSTATS_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .child(CUDNN_ATTR_OPERATION_GENSTATS_XDESC, y)
          .child(CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC, tensor(3, {1, 1, 1, 1}))
          .child(CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC, tensor(4, {1, 1, 1, 1}))
          .done();
  return plans_for(
      {forward(tensor(1, {1, 1, 1, 2}, type), tensor(0, {1, 1, 1, 3}, type), y), statistics});
}

TEST_F(Standin, StatisticsFuseOnlyInHalfOnHopper) {
  float* sum = upload({NAN});
  float* square_sum = upload({NAN});
  execute(statistics_plans(CUDNN_DATA_HALF).at(0),
          {upload<__half>({1.0F, 2.0F, 3.0F}), upload<__half>({10.0F, 1.0F}),
           upload<__half>({0.0F, 0.0F}), sum, square_sum});
  EXPECT_EQ(download(sum, 1), Floats{24});
  EXPECT_EQ(download(square_sum, 1), Floats{530});
  EXPECT_TRUE(statistics_plans(CUDNN_DATA_FLOAT).empty());
  reset({.compute_capability = 80});
  EXPECT_TRUE(statistics_plans(CUDNN_DATA_HALF).empty());
}

TEST_F(Standin, CudnnRefusesBadDescriptorsAndOperands) {
  const Example e;
  EXPECT_EQ(forward(e.w, e.x, tensor(2, {1, 2, 1, 3})), nullptr);
  EXPECT_EQ(Builder(CUDNN_BACKEND_TENSOR_DESCRIPTOR).done(), nullptr);
  const Pointers plans = plans_for({forward(e.w, e.x, e.y)});
  EXPECT_EQ(execute(plans.at(2), e.data(), 8), CUDNN_STATUS_BAD_PARAM);
  EXPECT_EQ(execute(plans[0], {e.x_data, e.w_data, e.x_data}), CUDNN_STATUS_BAD_PARAM);
  EXPECT_EQ(execute(plans[0], {e.x_data, e.w_data, upload({1})}), CUDNN_STATUS_BAD_PARAM);
  EXPECT_EQ(execute(plans[0], {e.x_data, e.w_data, upload(Floats(8)) + 1}),
            CUDNN_STATUS_BAD_PARAM_MISALIGNED_POINTER);
  EXPECT_EQ(violations().size(), 6);
}

TEST_F(Standin, EnginesGoWrongOrMissingWhenTold) {
  reset({.compute_capability = 61});
  const Example e;
  const auto distinct_answers = [&] {
    std::set<Floats> answers;
    for (void* plan : plans_for({forward(e.w, e.x, e.y)})) {
      execute(plan, e.data());
      answers.insert(download(e.y_data, 4));
    }
    return answers.size();
  };
  EXPECT_EQ(distinct_answers(), 1);
  faults().wrong_engines = WrongEngines::kFastest;
  EXPECT_EQ(distinct_answers(), 2);
  faults().wrong_engines = WrongEngines::kAll;
  EXPECT_EQ(distinct_answers(), 3);
  faults().no_convolution_engine = true;
  EXPECT_EQ(distinct_answers(), 0);
}

}  // namespace
}  // namespace standin
