#pragma once

#include "backend/cuda/runtime/runtime.h"
#include "backend/memory_map.h"

namespace cnnbench::cuda {

// The buffers of a trial, in one allocation of their own.
class Scratch {
 public:
  Buffer add(size_t bytes) {
    buffers_.push_back({bytes});
    return {static_cast<int>(buffers_.size()) - 1};
  }
  size_t bytes(Buffer buffer) const { return buffers_[buffer.index].bytes; }

  // Call this once all buffers are added. The addresses are valid for as long as this object lives.
  Arena bind(const char* purpose) {
    Arena arena{nullptr, place(buffers_, Reuse::kOffWithGuards)};
    memory_ = allocate(arena.placement.arena_bytes, purpose);
    arena.base = static_cast<std::byte*>(memory_.get());
    return arena;
  }

 private:
  std::vector<Lifetime> buffers_;
  DeviceMemory memory_;
};

}  // namespace cnnbench::cuda
