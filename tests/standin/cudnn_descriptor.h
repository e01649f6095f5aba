// cuDNN's backend descriptors as bags of typed attributes.
#pragma once

#include <cudnn_graph.h>

#include <cstring>
#include <map>
#include <memory>
#include <vector>

#include "state.h"

namespace standin {

constexpr cudnnStatus_t kBadParam = CUDNN_STATUS_BAD_PARAM;

using AttributeName = cudnnBackendAttributeName_t;

struct Descriptor;
using Descriptors = std::vector<std::shared_ptr<const Descriptor>>;

struct Attribute {
  std::vector<char> bytes;
  Descriptors children;
};

struct Descriptor {
  static constexpr std::string_view kKind = "cuDNN descriptor";
  cudnnBackendDescriptorType_t type{};
  bool finalized = false;
  std::map<AttributeName, Attribute> attributes;

  bool has(AttributeName name) const { return attributes.contains(name); }
  const Descriptors& children(AttributeName name) const { return attributes.at(name).children; }
  const Descriptor& child(AttributeName name) const { return *children(name).front(); }

  template <typename T>
  std::vector<T> list(AttributeName name) const {
    std::vector<T> values(has(name) ? attributes.at(name).bytes.size() / sizeof(T) : 0);
    if (!values.empty()) {
      std::memcpy(values.data(), attributes.at(name).bytes.data(), values.size() * sizeof(T));
    }
    return values;
  }

  template <typename T>
  T value(AttributeName name, T otherwise = {}) const {
    const std::vector<T> values = list<T>(name);
    return values.empty() ? otherwise : values.front();
  }

  template <typename T>
  void set(AttributeName name, const std::vector<T>& values) {
    const auto* first = reinterpret_cast<const char*>(values.data());
    attributes[name].bytes.assign(first, first + values.size() * sizeof(T));
  }

  // A scaling factor, which may have been given as a float or a double.
  double scale(AttributeName name, double otherwise) const {
    const bool single = has(name) && attributes.at(name).bytes.size() == sizeof(float);
    return single ? value<float>(name) : value<double>(name, otherwise);
  }
};

struct CudnnHandle {
  static constexpr std::string_view kKind = "cuDNN handle";
  cudaStream_t stream = nullptr;
};

template <typename Body>
cudnnStatus_t cudnn_call(const char* name, const Body& body) {
  return library_call(name, CUDNN_STATUS_EXECUTION_FAILED_CUDART, body);
}

std::shared_ptr<const Descriptor> finalized_descriptor(const void* handle,
                                                       cudnnBackendDescriptorType_t type);

// Checks the rules of the descriptor's type, and adds the attributes that cuDNN works out.
void finalize(Descriptor& descriptor);

}  // namespace standin
