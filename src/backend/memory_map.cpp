#include "backend/memory_map.h"

#include <algorithm>
#include <limits>

namespace cnnbench {
namespace {

constexpr int kBeforeTheStep = -1;
constexpr int kAfterTheStep = std::numeric_limits<int>::max();

}  // namespace

MemoryMap::MemoryMap(const Plan& plan, std::vector<Storage> storages)
    : plan_(&plan), storages_(std::move(storages)), tensors_(plan.tensors.size()) {
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    const Tensor& tensor = plan.tensors[id];
    if (tensor.persistent() || tensor.role == Role::kResult) {
      tensors_[id] = add(tensor.name, storages_[id].bytes(), true);
    }
  }
}

void MemoryMap::begin_operation(Group group, int overhang) {
  held_until_ = static_cast<int>(operations_.size()) + overhang;
  operations_.push_back({.group = group});
}

Buffer MemoryMap::add(const std::string& name, size_t bytes, bool persistent) {
  const int now = static_cast<int>(operations_.size()) - 1;
  lifetimes_.push_back(persistent ? Lifetime{bytes, kBeforeTheStep, kAfterTheStep}
                                  : Lifetime{bytes, now, held_until_});
  names_.push_back(name);
  return {static_cast<int>(lifetimes_.size()) - 1};
}

Buffer MemoryMap::use(Buffer buffer) {
  Lifetime& lifetime = lifetimes_[buffer.index];
  lifetime.last = std::max(lifetime.last, held_until_);
  operation().bytes += lifetime.bytes;
  return buffer;
}

Buffer MemoryMap::tensor(TensorId id) {
  if (id == kNoTensor) {
    return {};
  }
  if (!tensors_[id]) {
    const Tensor& tensor = plan_->tensors[id];
    tensors_[id] = add(tensor.name, storages_[id].bytes(), false);
    // A step dump reads the masks after the step.
    if (tensor.role == Role::kMask) {
      lifetimes_.back().last = kAfterTheStep;
    }
  }
  return use(tensors_[id]);
}

Buffer MemoryMap::changed(TensorId id) {
  tensor(id);
  return tensor(id);
}

Buffer MemoryMap::companion(TensorId id, Companion kind, size_t bytes) {
  Buffer& buffer = companions_[{id, kind}];
  if (!buffer) {
    const Tensor& tensor = plan_->tensors[id];
    buffer = add("the companion of " + tensor.name, bytes, tensor.persistent());
  }
  return use(buffer);
}

Buffer MemoryMap::argmax(const step::PoolWindow& window, TensorId y) {
  const bool is_needed = window.pooling == Pooling::kMax && !plan_->training.forward_only;
  return is_needed ? companion(y, Companion::kArgmax, storages_[y].padded.size()) : Buffer{};
}

Buffer MemoryMap::workspace(size_t bytes) {
  if (bytes == 0) {
    return {};
  }
  operation().workspace_bytes += bytes;
  const int layer = plan_->steps[operation().group.first].layer;
  return add("a workspace of " + plan_->layers[layer].name, bytes, false);
}

Buffer MemoryMap::fixture(const std::string& name, size_t bytes) {
  return add(name, bytes, true);
}

Buffer MemoryMap::find(TensorId id, Companion kind) const {
  const auto found = companions_.find({id, kind});
  return found == companions_.end() ? Buffer{} : found->second;
}

bool MemoryMap::is_persistent(Buffer buffer) const {
  return lifetimes_[buffer.index].first == kBeforeTheStep;
}

}  // namespace cnnbench
