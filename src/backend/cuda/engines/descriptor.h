#pragma once

#include <cudnn.h>

#include <memory>
#include <span>
#include <vector>

namespace cnnbench::cuda {

// This class owns a cuDNN backend descriptor. Copies share the descriptor, and it keeps alive the
// descriptors that are set as its attributes.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type);

  cudnnBackendDescriptor_t handle() const;

  template <class T>
  Descriptor& set(Name name, Type type, const T& value) {
    return set_values(name, type, 1, &value);
  }
  template <class T>
  Descriptor& set(Name name, Type type, const std::vector<T>& values) {
    return set_values(name, type, std::ssize(values), values.data());
  }
  Descriptor& set(Name name, int64_t value) { return set(name, CUDNN_TYPE_INT64, value); }
  Descriptor& set_list(Name name, const std::vector<int64_t>& values) {
    return set(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& set(Name name, const Descriptor& child) { return set_children(name, {child}); }
  Descriptor& set_children(Name name, const std::vector<Descriptor>& children);
  void keep_alive(const Descriptor& other);

  // Throws if cuDNN refuses the descriptor.
  Descriptor& finalize();
  // Returns false if cuDNN refuses the descriptor, as it does for unsupported work.
  bool try_finalize();

  template <class T>
  std::vector<T> values(Name name, Type type, size_t most) const {
    std::vector<T> list(most);
    list.resize(get_values(name, type, most, list.data()));
    return list;
  }
  template <class T>
  T value(Name name, Type type) const {
    return values<T>(name, type, 1).at(0);
  }
  size_t count(Name name, Type type) const { return get_values(name, type, 0, nullptr); }
  std::vector<Descriptor> children(Name name, cudnnBackendDescriptorType_t type, size_t most) const;

 private:
  struct State;

  Descriptor& set_values(Name name, Type type, int64_t count, const void* values);
  size_t get_values(Name name, Type type, size_t most, void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace cnnbench::cuda
