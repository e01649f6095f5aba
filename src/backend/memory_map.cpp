#include "backend/memory_map.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <stdexcept>

namespace cnnbench {
namespace {

constexpr int kBeforeTheStep = -1;
constexpr int kAfterTheStep = std::numeric_limits<int>::max();

}  // namespace

MemoryMap::MemoryMap(const Plan& plan, std::vector<Storage> storages, const Arena* arena)
    : plan_(&plan), arena_(arena), storages_(std::move(storages)), tensors_(plan.tensors.size()) {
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

void MemoryMap::begin_fused_op(Group group, int overhang) {
  held_until_ = static_cast<int>(fused_ops_.size()) + overhang;
  fused_ops_.push_back({.group = group});
}

Buffer MemoryMap::add(const std::string& name, size_t bytes, bool persistent) {
  const int now = static_cast<int>(fused_ops_.size()) - 1;
  lifetimes_.push_back(persistent ? Lifetime{bytes, kBeforeTheStep, kAfterTheStep}
                                  : Lifetime{bytes, now, held_until_});
  names_.push_back(name);
  return {static_cast<int>(lifetimes_.size()) - 1};
}

Buffer MemoryMap::use(Buffer buffer, size_t bytes) {
  Lifetime& lifetime = lifetimes_[buffer.index];
  lifetime.last = std::max(lifetime.last, held_until_);
  fused_op().bytes += bytes;
  return buffer;
}

Alias MemoryMap::alias_of(TensorId id) const {
  Alias alias{id};
  for (auto found = aliases_.find(id); found != aliases_.end(); found = aliases_.find(alias.host)) {
    alias = {found->second.host, alias.channel + found->second.channel};
  }
  return alias;
}

Buffer MemoryMap::tensor(TensorId id, double share) {
  if (id == kNoTensor) {
    return {};
  }
  const auto [host, channel] = alias_of(id);
  const Tensor& tensor = plan_->tensors[host];
  const bool is_new = !tensors_[host];
  if (is_new) {
    tensors_[host] = add(tensor.name, storages_[host].bytes(), false);
  }
  // A step dump reads these after the step. An output may move into a host that is already in use.
  const auto hosts = [this, id = host](const PlanOutput& output) {
    return alias_of(output.tensor).host == id;
  };
  if ((is_new || id != host) &&
      (tensor.role == Role::kMask || std::ranges::any_of(plan_->outputs, hosts))) {
    lifetimes_[tensors_[host].index].last = kAfterTheStep;
  }
  const Storage& outer = storages_[host];
  const int64_t values_before = channel * (outer.c_block == 1 ? outer.padded.pixels() : 1);
  tensors_[id] = {tensors_[host].index, values_before * size_of(outer.type)};
  return use(tensors_[id], std::llround(share * static_cast<double>(storages_[id].bytes())));
}

float* MemoryMap::floats(TensorId id, double share) {
  if (id != kNoTensor && storages_[id].type != DataType::kFloat) {
    throw std::logic_error(plan_->tensors[id].name + " is not stored in fp32");
  }
  return at<float>(tensor(id, share));
}

Buffer MemoryMap::auxiliary(TensorId id, Auxiliary kind, size_t bytes) {
  Buffer& buffer = auxiliaries_[{id, kind}];
  if (!buffer) {
    const Tensor& tensor = plan_->tensors[id];
    buffer = add("the auxiliary buffer of " + tensor.name, bytes, tensor.persistent());
  }
  return use(buffer, lifetimes_[buffer.index].bytes);
}

uint8_t* MemoryMap::argmax(const op::PoolWindow& window, TensorId y) {
  const bool is_needed = window.pooling == Pooling::kMax && !plan_->training.forward_only;
  return is_needed ? at<uint8_t>(auxiliary(y, Auxiliary::kArgmax, storages_[y].padded.size()))
                   : nullptr;
}

void* MemoryMap::selected_inputs(TensorId y) {
  return plan_->training.forward_only
             ? nullptr
             : at(auxiliary(y, Auxiliary::kSelected, storages_[y].bytes()));
}

Buffer MemoryMap::workspace(size_t bytes) {
  if (bytes == 0) {
    return {};
  }
  fused_op().workspace_bytes += bytes;
  const int layer = plan_->ops[fused_op().group.first].layer;
  return add("a workspace of " + plan_->layers[layer].name, bytes, false);
}

Buffer MemoryMap::persistent_buffer(const std::string& name, size_t bytes) {
  return add(name, bytes, true);
}

const PreparedWeights& MemoryMap::prepare(const ConvolutionChain& chain, size_t bytes,
                                          PreparedWeights::Arrange arrange, DataType bias_type) {
  const Storage& y = storages_[chain.convolution->y];
  const Storage bias{bias_type, {.c = y.dims.c}, {.c = y.padded.c}};
  const auto kept = [&](const char* part, size_t size) {
    return use(persistent_buffer(part + plan_->tensors[chain.convolution->w].name, size), size);
  };
  return prepared_.emplace_back(
      PreparedWeights{chain, std::move(arrange), bias, kept("the prepared ", bytes),
                      chain.has_bias() ? kept("the bias folded with ", bias.bytes()) : Buffer{}});
}

Buffer MemoryMap::find(TensorId id, Auxiliary kind) const {
  const auto found = auxiliaries_.find({id, kind});
  return found == auxiliaries_.end() ? Buffer{} : found->second;
}

bool MemoryMap::is_persistent(Buffer buffer) const {
  return lifetimes_[buffer.index].first == kBeforeTheStep;
}

}  // namespace cnnbench
