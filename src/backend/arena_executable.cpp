#include "backend/arena_executable.h"

#include <algorithm>
#include <map>
#include <stdexcept>
#include <utility>

#include "backend/folding.h"

namespace cnnbench {
namespace {

// A value made of this byte is a NaN in every floating-point type.
constexpr uint8_t kPoison = 0xFF;

}  // namespace

ArenaExecutable::ArenaExecutable(const Plan& plan, MemoryMap map, Reuse reuse)
    : plan_(plan),
      map_(std::move(map)),
      reuse_(reuse),
      arena_{nullptr, place(map_.lifetimes(), reuse)},
      choices_{.fused_ops = map_.fused_ops(), .memory_bytes = arena_.placement.arena_bytes} {}

void ArenaExecutable::clear_arena() {
  weights_are_prepared_ = false;
  if (reuse_ == Reuse::kOffWithGuards) {
    fill_bytes(arena_.base, arena_.placement.arena_bytes, kPoison);
  }
  for (int i = 0; i < std::ssize(map_.lifetimes()); ++i) {
    if (map_.is_persistent({i})) {
      fill_bytes(arena_.at<std::byte>({i}), map_.lifetimes()[i].bytes, 0);
    }
  }
}

void ArenaExecutable::prepare_weights() {
  if (std::exchange(weights_are_prepared_, true)) {
    return;
  }
  for (const PreparedWeights& prepared : map_.prepared_weights()) {
    const FoldedParameters folded = fold(plan_, prepared.chain, *this);
    store_bytes(arena_.at<std::byte>(prepared.weights),
                map_.lifetimes()[prepared.weights.index].bytes,
                [&](std::byte* bytes) { prepared.arrange(folded.weights, bytes); });
    if (prepared.bias) {
      store_bytes(arena_.at<std::byte>(prepared.bias), prepared.bias_storage.bytes(),
                  [&](std::byte* bytes) { pack(prepared.bias_storage, folded.bias, bytes); });
    }
  }
}

void ArenaExecutable::require_same_buffers(const MemoryMap& bound) const {
  if (bound.lifetimes() != map_.lifetimes()) {
    throw std::logic_error("a program asked for other buffers when it was described again");
  }
}

void ArenaExecutable::poison_transients() {
  // This maps the offset of each persistent buffer to its size in bytes.
  std::map<size_t, size_t> kept = {{arena_.placement.arena_bytes, 0}};
  for (int i = 0; i < std::ssize(map_.lifetimes()); ++i) {
    if (map_.is_persistent({i})) {
      kept[arena_.placement.offsets[i]] += map_.lifetimes()[i].bytes;
    }
  }
  size_t first = 0;
  for (const auto& [offset, bytes] : kept) {
    if (offset >= first + kArenaAlignment) {
      fill_bytes(arena_.base + first, offset - first, kPoison);
    }
    first = std::max(first, offset + bytes);
  }
}

double ArenaExecutable::scale_of(TensorId tensor) const {
  const Role role = plan_.tensors[tensor].role;
  return role == Role::kGradient || role == Role::kParameterGradient ? gradient_scale() : 1;
}

double ArenaExecutable::resolution(TensorId tensor) const {
  const bool is_half = map_.storage(tensor).type == DataType::kHalf;
  return is_half ? 0x1p-24 / scale_of(tensor) : Executable::resolution(tensor);
}

std::vector<float> ArenaExecutable::read(TensorId tensor) {
  const Alias alias = map_.alias_of(tensor);
  const Storage& storage = map_.storage(alias.host);
  std::vector<float> values;
  load_bytes(arena_.at<std::byte>(map_.find(alias.host)), storage.bytes(),
             [&](const std::byte* bytes) { values = unpack(storage, bytes); });
  if (const Dims& dims = plan_.dims(tensor); dims != storage.dims) {
    for (int64_t i = 0; i < dims.size(); ++i) {
      values[i] = values[i / dims.c * storage.dims.c + alias.channel + i % dims.c];
    }
    values.resize(dims.size());
  }
  if (const auto scale = static_cast<float>(scale_of(tensor)); scale != 1) {
    for (float& value : values) {
      value /= scale;
    }
  }
  return values;
}

void ArenaExecutable::write(TensorId tensor, std::span<const float> values) {
  const auto store = [&](Buffer buffer, const Storage& storage) {
    store_bytes(arena_.at<std::byte>(buffer), storage.bytes(),
                [&](std::byte* bytes) { pack(storage, values, bytes); });
  };
  weights_are_prepared_ = weights_are_prepared_ && !plan_.tensors[tensor].is_learned();
  store(map_.find(tensor), map_.storage(tensor));
  if (const Buffer copy = map_.find(tensor, Auxiliary::kNarrowCopy)) {
    store(copy, map_.storage(tensor).as(stored_type(plan_.training.precision)));
  }
}

std::vector<std::string> ArenaExecutable::overruns() {
  std::vector<std::string> names;
  for (int i = 0; reuse_ == Reuse::kOffWithGuards && i < std::ssize(map_.lifetimes()); ++i) {
    const std::byte* guard = arena_.at<std::byte>({i}) + map_.lifetimes()[i].bytes;
    load_bytes(guard, kArenaAlignment, [&](const std::byte* bytes) {
      if (std::count(bytes, bytes + kArenaAlignment, std::byte{kPoison}) != kArenaAlignment) {
        names.push_back(map_.name({i}));
      }
    });
  }
  return names;
}

}  // namespace cnnbench
