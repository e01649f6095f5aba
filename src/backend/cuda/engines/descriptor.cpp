#include "backend/cuda/engines/descriptor.h"

#include <fmt/format.h>

#include "backend/cuda/runtime/libraries.h"

namespace cnnbench::cuda {
namespace {

std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> handles;
  handles.reserve(descriptors.size());
  for (const Descriptor& descriptor : descriptors) {
    handles.push_back(descriptor.handle());
  }
  return handles;
}

void check_numbered(cudnnStatus_t status, const char* doing, int number) {
  if (status != CUDNN_STATUS_SUCCESS) {
    check(status, fmt::format("{} {}", doing, number).c_str());
  }
}

}  // namespace

struct Descriptor::State {
  cudnnBackendDescriptorType_t type;
  std::vector<Descriptor> needed;  // declared before the handle, so that they outlive it
  Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> handle;
};

Descriptor::Descriptor(cudnnBackendDescriptorType_t type) : state_(std::make_shared<State>()) {
  cudnnBackendDescriptor_t created = nullptr;
  check_numbered(cudnnBackendCreateDescriptor(type, &created), "creating descriptor", type);
  state_->type = type;
  state_->handle.reset(created);
}

cudnnBackendDescriptor_t Descriptor::handle() const {
  return state_->handle.get();
}

Descriptor& Descriptor::set_values(Name name, Type type, int64_t count, const void* values) {
  check_numbered(cudnnBackendSetAttribute(handle(), name, type, count, values), "setting attribute",
                 name);
  return *this;
}

Descriptor& Descriptor::set_children(Name name, const std::vector<Descriptor>& children) {
  state_->needed.insert(state_->needed.end(), children.begin(), children.end());
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles_of(children));
}

void Descriptor::keep_alive(const Descriptor& other) {
  state_->needed.push_back(other);
}

Descriptor& Descriptor::finalize() {
  check_numbered(cudnnBackendFinalize(handle()), "finalising descriptor", state_->type);
  return *this;
}

bool Descriptor::try_finalize() {
  const cudnnStatus_t status = cudnnBackendFinalize(handle());
  const bool is_broken = status == CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED ||
                         status == CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH ||
                         status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
  if (is_broken) {
    check_numbered(status, "finalising descriptor", state_->type);
  }
  return status == CUDNN_STATUS_SUCCESS;
}

// cuDNN reports how many values exist, which may be more than it wrote.
size_t Descriptor::get_values(Name name, Type type, size_t most, void* values) const {
  int64_t count = 0;
  check_numbered(
      cudnnBackendGetAttribute(handle(), name, type, static_cast<int64_t>(most), &count, values),
      "reading attribute", name);
  return values == nullptr ? count : std::min<size_t>(count, most);
}

// cuDNN fills descriptors that the caller has made.
std::vector<Descriptor> Descriptor::children(Name name, cudnnBackendDescriptorType_t type,
                                             size_t most) const {
  std::vector<Descriptor> list;
  for (size_t i = 0; i < most; ++i) {
    list.emplace_back(type).keep_alive(*this);
  }
  std::vector<cudnnBackendDescriptor_t> handles = handles_of(list);
  const size_t count =
      most == 0 ? 0 : get_values(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles.data());
  list.erase(list.begin() + static_cast<ptrdiff_t>(count), list.end());
  return list;
}

}  // namespace cnnbench::cuda
