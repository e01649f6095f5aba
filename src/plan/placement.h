#pragma once

#include <cstddef>
#include <vector>

// Placement gives each buffer an offset in one arena, and reuses memory between buffers whose
// lifetimes do not overlap.
namespace cnnbench {

// Offsets are multiples of this, which satisfies cuBLAS, cuDNN and every vector width.
constexpr size_t kArenaAlignment = 256;

// A buffer is in use from fused op `first` to fused op `last`, both included.
struct Lifetime {
  size_t bytes = 0;
  int first = 0;
  int last = 0;
  bool operator==(const Lifetime&) const = default;
};

enum class Reuse {
  kOn,
  // Every buffer has memory of its own, followed by at least kArenaAlignment unused bytes.
  kOffWithGuards,
};

struct Placement {
  std::vector<size_t> offsets;
  size_t arena_bytes = 0;
};

// Buffers that are in use at the same time never overlap.
Placement place(const std::vector<Lifetime>& buffers, Reuse reuse);

}  // namespace cnnbench
