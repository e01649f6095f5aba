#include "cudnn_descriptor.h"

#include <fmt/format.h>

#include <algorithm>

namespace standin {
namespace {

using DescriptorType = cudnnBackendDescriptorType_t;
using ValueType = cudnnBackendAttributeType_t;

enum class Use { kRequired, kOptional, kReadOnly };

struct Rule {
  AttributeName name;
  ValueType type;
  Use use = Use::kRequired;
  bool is_list = false;
  DescriptorType child{};
};

constexpr Rule list(AttributeName name, ValueType type, Use use = Use::kRequired) {
  return {name, type, use, true};
}

constexpr Rule child(AttributeName name, DescriptorType type, Use use = Use::kRequired) {
  return {name, CUDNN_TYPE_BACKEND_DESCRIPTOR, use, false, type};
}

constexpr Rule children(AttributeName name, DescriptorType type, Use use) {
  return {name, CUDNN_TYPE_BACKEND_DESCRIPTOR, use, true, type};
}

constexpr Rule tensor(AttributeName name, Use use = Use::kRequired) {
  return child(name, CUDNN_BACKEND_TENSOR_DESCRIPTOR, use);
}

// Each pass has six attributes in a row: alpha, beta, the convolution and three tensors.
std::vector<Rule> pass_rules(AttributeName alpha) {
  const auto nth = [&](int n) { return static_cast<AttributeName>(alpha + n); };
  return {{alpha, CUDNN_TYPE_FLOAT, Use::kOptional},
          {nth(1), CUDNN_TYPE_FLOAT, Use::kOptional},
          child(nth(2), CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR),
          tensor(nth(3)),
          tensor(nth(4)),
          tensor(nth(5))};
}

const std::map<DescriptorType, std::vector<Rule>> kRules = {
    {CUDNN_BACKEND_TENSOR_DESCRIPTOR,
     {{CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64},
      {CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE},
      {CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64},
      list(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64),
      list(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64),
      {CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, Use::kOptional}}},
    {CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR,
     {{CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE},
      {CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE},
      {CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64},
      list(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64),
      list(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64),
      list(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64),
      list(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64)}},
    {CUDNN_BACKEND_POINTWISE_DESCRIPTOR,
     {{CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE},
      {CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE, Use::kOptional},
      {CUDNN_ATTR_POINTWISE_SWISH_BETA, CUDNN_TYPE_DOUBLE, Use::kOptional},
      {CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE}}},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
     pass_rules(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
     pass_rules(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA)},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
     pass_rules(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA)},
    {CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR,
     {child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, CUDNN_BACKEND_POINTWISE_DESCRIPTOR),
      tensor(CUDNN_ATTR_OPERATION_POINTWISE_XDESC),
      tensor(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, Use::kOptional),
      tensor(CUDNN_ATTR_OPERATION_POINTWISE_YDESC),
      {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, Use::kOptional},
      {CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, Use::kOptional}}},
    {CUDNN_BACKEND_OPERATION_GEN_STATS_DESCRIPTOR,
     {{CUDNN_ATTR_OPERATION_GENSTATS_MODE, CUDNN_TYPE_GENSTATS_MODE},
      {CUDNN_ATTR_OPERATION_GENSTATS_MATH_PREC, CUDNN_TYPE_DATA_TYPE},
      tensor(CUDNN_ATTR_OPERATION_GENSTATS_XDESC),
      tensor(CUDNN_ATTR_OPERATION_GENSTATS_SUMDESC),
      tensor(CUDNN_ATTR_OPERATION_GENSTATS_SQSUMDESC)}},
    {CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR,
     {list(CUDNN_ATTR_OPERATIONGRAPH_OPS, CUDNN_TYPE_BACKEND_DESCRIPTOR),
      {CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, Use::kOptional}}},
    {CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR,
     {child(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR),
      {CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE},
      children(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, Use::kReadOnly)}},
    {CUDNN_BACKEND_ENGINE_DESCRIPTOR,
     {child(CUDNN_ATTR_ENGINE_OPERATION_GRAPH, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR),
      {CUDNN_ATTR_ENGINE_GLOBAL_INDEX, CUDNN_TYPE_INT64},
      list(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, Use::kReadOnly),
      list(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, Use::kReadOnly)}},
    {CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
     {{CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE, CUDNN_TYPE_KNOB_TYPE},
      {CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE, CUDNN_TYPE_INT64}}},
    {CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
     {child(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR),
      children(CUDNN_ATTR_ENGINECFG_KNOB_CHOICES, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR,
               Use::kOptional)}},
    {CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR,
     {child(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR,
            Use::kOptional),
      list(CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION, CUDNN_TYPE_CHAR, Use::kOptional),
      {CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, Use::kOptional},
      {CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, Use::kReadOnly}}},
    {CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR,
     {list(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64),
      list(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR),
      {CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, Use::kOptional}}},
};

std::size_t value_bytes(ValueType type) {
  switch (type) {
    case CUDNN_TYPE_BOOLEAN:
    case CUDNN_TYPE_CHAR:
      return 1;
    case CUDNN_TYPE_INT64:
    case CUDNN_TYPE_DOUBLE:
      return sizeof(std::int64_t);
    case CUDNN_TYPE_HANDLE:
    case CUDNN_TYPE_VOID_PTR:
      return sizeof(void*);
    default:
      return sizeof(int);  // a float or an enumeration
  }
}

const Rule& rule_for(const Descriptor& descriptor, AttributeName name, ValueType type) {
  const std::vector<Rule>& rules = kRules.at(descriptor.type);
  const auto rule =
      std::find_if(rules.begin(), rules.end(), [&](const Rule& r) { return r.name == name; });
  require(rule != rules.end(), kBadParam, "the stand-in has no such attribute for this descriptor");
  require(rule->type == type || (rule->type == CUDNN_TYPE_FLOAT && type == CUDNN_TYPE_DOUBLE),
          CUDNN_STATUS_BAD_PARAM_ATTRIBUTE_TYPE, "wrong type for the attribute");
  return *rule;
}

Descriptors read_children(const Rule& rule, const void* elements, std::int64_t count) {
  Descriptors found;
  for (std::int64_t i = 0; i < count; ++i) {
    const void* handle = static_cast<const void* const*>(elements)[i];
    const bool any_type = rule.name == CUDNN_ATTR_OPERATIONGRAPH_OPS;
    found.push_back(finalized_descriptor(
        handle, any_type ? find<Descriptor>(handle, kBadParam)->type : rule.child));
  }
  return found;
}

// The caller creates the descriptors that receive the copies, which arrive finalised.
std::size_t write_children(const Descriptors& sources, void* elements, std::size_t requested) {
  const std::size_t count = std::min(sources.size(), requested);
  for (std::size_t i = 0; i < count; ++i) {
    Descriptor& target = *find<Descriptor>(static_cast<void**>(elements)[i], kBadParam);
    require(target.type == sources[i]->type && !target.finalized, kBadParam,
            "a result needs a fresh descriptor of its type");
    target = *sources[i];
  }
  return count;
}

// With nothing requested, this answers how many there are.
std::size_t write(const Attribute& attribute, ValueType type, void* elements,
                  std::size_t requested) {
  const std::size_t available =
      attribute.children.size() + attribute.bytes.size() / value_bytes(type);
  if (requested == 0) {
    return available;
  }
  require(elements != nullptr, CUDNN_STATUS_BAD_PARAM_NULL_POINTER, "nowhere to write");
  if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    return write_children(attribute.children, elements, requested);
  }
  const std::size_t count = std::min(available, requested);
  std::copy_n(attribute.bytes.begin(), count * value_bytes(type), static_cast<char*>(elements));
  return count;
}

}  // namespace

std::shared_ptr<const Descriptor> finalized_descriptor(const void* handle, DescriptorType type) {
  auto descriptor = find<Descriptor>(handle, kBadParam);
  require(descriptor->type == type, CUDNN_STATUS_BAD_PARAM_DESCRIPTOR_TYPE,
          "a descriptor has the wrong type");
  require(descriptor->finalized, CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED,
          "a descriptor is not finalised");
  return descriptor;
}

extern "C" {

cudnnStatus_t cudnnBackendCreateDescriptor(DescriptorType type, cudnnBackendDescriptor_t* handle) {
  return cudnn_call(__func__, [&] {
    decline_if(!kRules.contains(type), CUDNN_STATUS_NOT_SUPPORTED);
    create<Descriptor>(handle).type = type;
  });
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return cudnn_call(__func__, [&] { destroy<Descriptor>(descriptor, kBadParam); });
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, AttributeName name,
                                       ValueType type, int64_t count, const void* elements) {
  return cudnn_call(__func__, [&] {
    Descriptor& descriptor = *find<Descriptor>(handle, kBadParam);
    const Rule& rule = rule_for(descriptor, name, type);
    require(!descriptor.finalized && rule.use != Use::kReadOnly, kBadParam,
            "the descriptor is finalised, or the attribute is read-only");
    require((rule.is_list ? count >= 0 : count == 1) && (elements != nullptr || count == 0),
            kBadParam, "wrong number of elements");
    if (type == CUDNN_TYPE_BACKEND_DESCRIPTOR) {
      descriptor.attributes[name] = {{}, read_children(rule, elements, count)};
      return;
    }
    if (type == CUDNN_TYPE_HANDLE) {
      find<CudnnHandle>(*static_cast<const cudnnHandle_t*>(elements), kBadParam);
    }
    const auto* first = static_cast<const char*>(elements);
    descriptor.attributes[name].bytes.assign(first, first + count * value_bytes(type));
  });
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, AttributeName name,
                                       ValueType type, int64_t requested, int64_t* count,
                                       void* elements) {
  return cudnn_call(__func__, [&] {
    const Descriptor& descriptor = *find<Descriptor>(handle, kBadParam);
    require(descriptor.finalized, CUDNN_STATUS_NOT_INITIALIZED, "the descriptor is not finalised");
    rule_for(descriptor, name, type);
    const std::size_t written =
        descriptor.has(name) ? write(descriptor.attributes.at(name), type, elements, requested) : 0;
    if (count != nullptr) {
      *count = static_cast<std::int64_t>(written);
    }
  });
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  return cudnn_call(__func__, [&] {
    Descriptor& descriptor = *find<Descriptor>(handle, kBadParam);
    require(!descriptor.finalized, kBadParam, "the descriptor is already finalised");
    for (const Rule& rule : kRules.at(descriptor.type)) {
      if (rule.use == Use::kRequired && !descriptor.has(rule.name)) {
        require(false, kBadParam,
                fmt::format("required attribute {} is not set", static_cast<int>(rule.name)));
      }
    }
    finalize(descriptor);
  });
}

}  // extern "C"
}  // namespace standin
