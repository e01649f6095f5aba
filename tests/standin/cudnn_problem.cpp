#include "cudnn_problem.h"

#include <algorithm>
#include <cmath>

namespace standin {
namespace {

struct PassNames {
  Pass pass;
  AttributeName alpha, beta, convolution, x, w, y;
};

const std::map<cudnnBackendDescriptorType_t, PassNames> kPasses = {
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     {Pass::kForward, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     {Pass::kBackwardData, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     {Pass::kBackwardFilter, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
      CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY}},
};

template <std::size_t Size>
std::array<std::int64_t, Size> array_of(const Descriptor& descriptor, AttributeName name) {
  const auto values = descriptor.list<std::int64_t>(name);
  decline_if(values.size() != Size, CUDNN_STATUS_NOT_SUPPORTED_SHAPE);
  std::array<std::int64_t, Size> array{};
  std::copy(values.begin(), values.end(), array.begin());
  return array;
}

Type type_of(cudnnDataType_t type) {
  if (type == CUDNN_DATA_FLOAT) {
    return Type::kFloat;
  }
  decline_if(type != CUDNN_DATA_HALF && type != CUDNN_DATA_BFLOAT16,
             CUDNN_STATUS_NOT_SUPPORTED_DATA_TYPE);
  return type == CUDNN_DATA_HALF ? Type::kHalf : Type::kBfloat16;
}

void require_consistent(const Convolution& c) {
  require(c.x[0] == c.y[0] && c.w[0] == c.y[1] && c.x[1] % c.w[1] == 0 &&
              c.w[0] % (c.x[1] / c.w[1]) == 0,
          CUDNN_STATUS_BAD_PARAM, "the batch or channel counts of a convolution do not agree");
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const std::int64_t slack = c.x[axis + 2] + c.pre_paddings[axis] + c.post_paddings[axis] -
                               ((c.w[axis + 2] - 1) * c.dilations[axis] + 1);
    require(slack >= 0 && c.y[axis + 2] == slack / c.strides[axis] + 1, CUDNN_STATUS_BAD_PARAM,
            "the output size does not follow from the input, filter, padding and stride");
  }
}

bool computes_in_float(const Descriptor& descriptor, AttributeName name) {
  return descriptor.value<cudnnDataType_t>(name) == CUDNN_DATA_FLOAT;
}

const Operand& last_output(const Problem& problem) {
  return problem.epilogue.empty() ? problem.output : problem.epilogue.back().output;
}

bool reads(const Descriptor& operation, AttributeName input, const Operand& source) {
  const Operand operand = operand_of(operation.child(input));
  return operand.uid == source.uid && operand.dims == source.dims && operand.type == source.type;
}

bool append_statistics(Problem& problem, const Descriptor& operation) {
  if (!reads(operation, CUDNN_ATTR_OPERATION_GENSTATS_XDESC, problem.output) ||
      !computes_in_float(operation, CUDNN_ATTR_OPERATION_GENSTATS_MATH_PREC)) {
    return false;
  }
  problem.statistics = {operand_of(operation.child(CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC)),
                        operand_of(operation.child(CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC))};
  return true;
}

// One or two additions come first and an activation last, each reading a virtual tensor.
bool append_pointwise(Problem& problem, const Descriptor& operation) {
  const Descriptor& pointwise = operation.child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  const auto mode = pointwise.value<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
  const bool adds = mode == CUDNN_POINTWISE_ADD;
  const bool is_in_order = problem.epilogue.empty() ? adds
                                                    : problem.epilogue.back().addend &&
                                                          (!adds || problem.epilogue.size() < 2);
  const Operand& source = last_output(problem);
  if (!is_in_order || pointwise.scale(CUDNN_ATTR_POINTWISE_SWISH_BETA, 1) != 1 ||
      !source.is_virtual || !reads(operation, CUDNN_ATTR_OPERATION_POINTWISE_XDESC, source) ||
      !computes_in_float(pointwise, CUDNN_ATTR_POINTWISE_MATH_PREC) ||
      operation.scale(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, 1) != 1 ||
      operation.scale(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, 1) != 1) {
    return false;
  }
  Pointwise& step = problem.epilogue.emplace_back();
  step.mode = mode;
  step.upper_clip = pointwise.has(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP)
                        ? pointwise.value<double>(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP)
                        : INFINITY;
  step.output = operand_of(operation.child(CUDNN_ATTR_OPERATION_POINTWISE_YDESC));
  if (adds) {
    step.addend = operand_of(operation.child(CUDNN_ATTR_OPERATION_POINTWISE_BDESC));
  }
  return true;
}

bool append(Problem& problem, const Descriptor& operation) {
  if (problem.convolution.pass != Pass::kForward || problem.beta != 0) {
    return false;
  }
  if (operation.type == CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR) {
    return append_statistics(problem, operation);
  }
  return operation.type == CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR &&
         append_pointwise(problem, operation);
}

}  // namespace

Operand operand_of(const Descriptor& tensor) {
  return {{type_of(tensor.value<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE)),
           array_of<4>(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS),
           array_of<4>(tensor, CUDNN_ATTR_TENSOR_STRIDES)},
          tensor.value<std::int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID),
          tensor.value<std::size_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT),
          tensor.value<char>(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0};
}

Problem pass_of(const Descriptor& operation) {
  const PassNames& names = kPasses.at(operation.type);
  const Descriptor& settings = operation.child(names.convolution);
  const Operand x = operand_of(operation.child(names.x));
  const Operand w = operand_of(operation.child(names.w));
  const Operand y = operand_of(operation.child(names.y));
  const auto mode = settings.value<cudnnConvolutionMode_t>(CUDNN_ATTR_CONVOLUTION_CONV_MODE);
  Problem problem;
  problem.convolution = {names.pass,
                         x.dims,
                         w.dims,
                         y.dims,
                         array_of<2>(settings, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
                         array_of<2>(settings, CUDNN_ATTR_CONVOLUTION_DILATIONS),
                         array_of<2>(settings, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
                         mode == CUDNN_CONVOLUTION,
                         array_of<2>(settings, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)};
  require_consistent(problem.convolution);
  problem.first = x;
  problem.second = w;
  problem.output = y;
  if (names.pass != Pass::kForward) {
    std::swap(names.pass == Pass::kBackwardData ? problem.first : problem.second, problem.output);
  }
  problem.alpha = operation.scale(names.alpha, 1);
  problem.beta = operation.scale(names.beta, 0);
  return problem;
}

// The operations may be listed in any order: the tensors' unique ids link them.
std::optional<Problem> problem_of(const Descriptor& graph) {
  Descriptors rest = graph.children(CUDNN_ATTR_OPERATIONGRAPH_OPS);
  const auto take = [&](const auto& wanted) {
    const auto found = std::find_if(rest.begin(), rest.end(), wanted);
    return found != rest.end() && (rest.erase(found), true);
  };
  std::optional<Problem> problem;
  take([&](const auto& operation) {
    const auto names = kPasses.find(operation->type);
    if (names != kPasses.end() && computes_in_float(operation->child(names->second.convolution),
                                                    CUDNN_ATTR_CONVOLUTION_COMP_TYPE)) {
      problem = pass_of(*operation);
    }
    return problem.has_value();
  });
  while (problem && take([&](const auto& operation) { return append(*problem, *operation); })) {
  }
  const bool whole = problem && rest.empty() && !problem->first.is_virtual &&
                     !problem->second.is_virtual && !last_output(*problem).is_virtual;
  return whole ? problem : std::nullopt;
}

}  // namespace standin
