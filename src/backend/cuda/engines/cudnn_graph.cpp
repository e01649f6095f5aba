#include "backend/cuda/engines/cudnn_graph.h"

#include <array>

namespace cnnbench::cuda {
namespace {

// The tensors between the nodes are numbered from kFirstVirtual on.
enum Id : int64_t { kX = 1, kW, kY, kBias, kSums, kSquares, kResidual, kFirstVirtual };

// No engine needs more alignment than this, and the arena gives more.
constexpr int64_t kTensorAlignment = 32;

struct PassNames {
  cudnnBackendDescriptorType_t operation;
  Descriptor::Name alpha, beta, convolution, x, w, y;
};

constexpr std::array<PassNames, 3> kPassNames = {
    {{CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
     {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
     {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY}}};

cudnnDataType_t cudnn_type(DataType type) {
  if (type == DataType::kFloat) {
    return CUDNN_DATA_FLOAT;
  }
  return type == DataType::kHalf ? CUDNN_DATA_HALF : CUDNN_DATA_BFLOAT16;
}

// cuDNN takes sizes in N, C, H, W order for every layout, and learns the layout from the strides.
// Tensors between the nodes of a fused graph are virtual and fp32.
Descriptor tensor(const ConvProblem& problem, int64_t id, const Dims& d) {
  const bool is_virtual = id >= kFirstVirtual;
  const bool is_float = is_virtual || id == kSums || id == kSquares;
  const int64_t image = d.pixels() * d.c;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, id)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           cudnn_type(is_float ? DataType::kFloat : problem.type()))
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, kTensorAlignment)
      .set_list(CUDNN_ATTR_TENSOR_DIMENSIONS, {d.n, d.c, d.h, d.w})
      .set_list(CUDNN_ATTR_TENSOR_STRIDES, problem.channels_last
                                               ? std::vector<int64_t>{image, 1, d.w * d.c, d.c}
                                               : std::vector<int64_t>{image, d.pixels(), d.w, 1})
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
      .finalize();
}

// cuDNN takes the number of groups from the channels of x and w.
Descriptor convolution(const ConvProblem& p, const Descriptor& y) {
  const Descriptor settings =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE,
               CUDNN_CROSS_CORRELATION)
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, 2)
          .set_list(CUDNN_ATTR_CONVOLUTION_DILATIONS, {p.dilation.height, p.dilation.width})
          .set_list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {p.stride.height, p.stride.width})
          .set_list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {p.padding.top, p.padding.left})
          .set_list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {p.padding.bottom, p.padding.right})
          .finalize();
  const PassNames& names = kPassNames[static_cast<int>(p.pass)];
  return Descriptor(names.operation)
      .set(names.convolution, settings)
      .set(names.x, tensor(p, kX, p.x))
      .set(names.w, tensor(p, kW, p.w))
      .set(names.y, y)
      .set(names.alpha, CUDNN_TYPE_FLOAT, 1.0F)
      .set(names.beta, CUDNN_TYPE_FLOAT, p.beta())
      .finalize();
}

Descriptor pointwise_settings(cudnnPointwiseMode_t mode) {
  return Descriptor(CUDNN_BACKEND_POINTWISE_DESCRIPTOR)
      .set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
      .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
}

// Returns the pointwise operations of an epilogue, without the tensors that link them. cuDNN's
// precompiled engines match only this order: the residual, the bias, the activation.
std::vector<Descriptor> pointwise_operations(const ConvProblem& p) {
  std::vector<Descriptor> list;
  const auto append = [&](Descriptor settings) -> Descriptor& {
    return list.emplace_back(
        Descriptor(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR)
            .set(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, settings.finalize()));
  };
  const auto append_sum = [&](const Descriptor& addend) {
    append(pointwise_settings(CUDNN_POINTWISE_ADD))
        .set(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, addend);
  };
  if (p.adds_residual) {
    append_sum(tensor(p, kResidual, p.y));
  }
  append_sum(tensor(p, kBias, {.c = p.y.c}));
  if (p.activation == Activation::kRelu6) {
    append(pointwise_settings(CUDNN_POINTWISE_RELU_FWD)
               .set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE, 6.0));
  } else if (p.activation == Activation::kRelu) {
    append(pointwise_settings(CUDNN_POINTWISE_RELU_FWD));
  } else if (p.activation == Activation::kSilu) {
    append(pointwise_settings(CUDNN_POINTWISE_SWISH_FWD)
               .set(CUDNN_ATTR_POINTWISE_SWISH_BETA, CUDNN_TYPE_DOUBLE, 1.0));
  }
  return list;
}

Descriptor statistics(const ConvProblem& p, const Descriptor& y) {
  return Descriptor(CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR)
      .set(CUDNN_ATTR_OPERATION_GENSTATS_MODE, CUDNN_TYPE_GENSTATS_MODE, CUDNN_GENSTATS_SUM_SQSUM)
      .set(CUDNN_ATTR_OPERATION_GENSTATS_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
      .set(CUDNN_ATTR_OPERATION_GENSTATS_XDESC, y)
      .set(CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC, tensor(p, kSums, {.c = p.y.c}))
      .set(CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC, tensor(p, kSquares, {.c = p.y.c}))
      .finalize();
}

std::vector<Descriptor> operations(const ConvProblem& p) {
  const Descriptor y = tensor(p, kY, p.y);
  if (p.epilogue == Epilogue::kNone || p.epilogue == Epilogue::kSum) {
    return {convolution(p, y)};
  }
  if (p.epilogue == Epilogue::kStatistics) {
    return {convolution(p, y), statistics(p, y)};
  }
  std::vector<Descriptor> list = pointwise_operations(p);
  Descriptor link = tensor(p, kFirstVirtual, p.y);
  const Descriptor first = convolution(p, link);
  for (int i = 0; i < std::ssize(list); ++i) {
    list[i].set(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, link);
    link = i + 1 < std::ssize(list) ? tensor(p, kFirstVirtual + i + 1, p.y) : y;
    list[i].set(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, link).finalize();
  }
  list.insert(list.begin(), first);
  return list;
}

}  // namespace

std::optional<Descriptor> operation_graph(const ConvProblem& problem, cudnnHandle_t handle) {
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.set_children(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations(problem));
  if (handle != nullptr) {
    graph.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle);
  }
  return graph.try_finalize() ? std::optional(graph) : std::nullopt;
}

Descriptor variant_pack(const ConvProblem& problem, const Operands& operands) {
  std::vector<int64_t> ids = {kX, kW, kY};
  std::vector<void*> addresses = {operands.x, operands.w, operands.y};
  if (problem.adds_residual) {
    ids.push_back(kResidual);
    addresses.push_back(operands.residual);
  }
  if (problem.adds_bias()) {
    ids.push_back(kBias);
    addresses.push_back(operands.bias);
  } else if (problem.epilogue == Epilogue::kStatistics) {
    ids.insert(ids.end(), {kSums, kSquares});
    addresses.insert(addresses.end(), {operands.sums, operands.squares});
  }
  return Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
      .set_list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, addresses)
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, operands.workspace)
      .finalize();
}

}  // namespace cnnbench::cuda
