#include "backend/memory_map.h"

#include <algorithm>
#include <cmath>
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
      keep_between_steps(id);
    }
  }
}

void MemoryMap::keep_between_steps(TensorId id) {
  tensors_[id] = add(plan_->tensors[id].name, storages_[id].bytes(), true);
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

Buffer MemoryMap::use(Buffer buffer, size_t bytes) {
  Lifetime& lifetime = lifetimes_[buffer.index];
  lifetime.last = std::max(lifetime.last, held_until_);
  operation().bytes += bytes;
  return buffer;
}

Home MemoryMap::home(TensorId id) const {
  Home home{id};
  for (auto found = homes_.find(id); found != homes_.end(); found = homes_.find(home.host)) {
    home = {found->second.host, home.channel + found->second.channel};
  }
  return home;
}

Buffer MemoryMap::tensor(TensorId id, double share) {
  if (id == kNoTensor) {
    return {};
  }
  const auto [host, channel] = home(id);
  if (!tensors_[host]) {
    const Tensor& tensor = plan_->tensors[host];
    tensors_[host] = add(tensor.name, storages_[host].bytes(), false);
    // A step dump reads the masks after the step.
    if (tensor.role == Role::kMask) {
      lifetimes_.back().last = kAfterTheStep;
    }
  }
  const Storage& outer = storages_[host];
  const int64_t values_before = channel * (outer.c_block == 1 ? outer.padded.pixels() : 1);
  tensors_[id] = {tensors_[host].index, values_before * size_of(outer.type)};
  return use(tensors_[id], std::llround(share * static_cast<double>(storages_[id].bytes())));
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
  return use(buffer, lifetimes_[buffer.index].bytes);
}

Buffer MemoryMap::argmax(const step::PoolWindow& window, TensorId y) {
  const bool is_needed = window.pooling == Pooling::kMax && !plan_->training.forward_only;
  return is_needed ? companion(y, Companion::kArgmax, storages_[y].padded.size()) : Buffer{};
}

Buffer MemoryMap::selected_inputs(TensorId y) {
  return plan_->training.forward_only ? Buffer{}
                                      : companion(y, Companion::kSelected, storages_[y].bytes());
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
