#include "plan/placement.h"

#include <algorithm>
#include <numeric>

namespace cnnbench {
namespace {

struct Taken {
  size_t begin, end;
  int first, last;
};

size_t aligned(size_t bytes) {
  return (bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment;
}

// `taken` is sorted by offset.
size_t lowest_free_offset(const std::vector<Taken>& taken, const Lifetime& buffer) {
  size_t offset = 0;
  for (const Taken& other : taken) {
    if (other.last < buffer.first || other.first > buffer.last) {
      continue;
    }
    if (other.begin >= offset + buffer.bytes) {
      break;
    }
    offset = std::max(offset, other.end);
  }
  return offset;
}

}  // namespace

// Places the largest buffers first, each at the lowest offset that is free for its whole lifetime.
Placement place(const std::vector<Lifetime>& buffers, Reuse reuse) {
  Placement placement{std::vector<size_t>(buffers.size())};
  if (reuse == Reuse::kOffWithGuards) {
    for (size_t i = 0; i < buffers.size(); ++i) {
      placement.offsets[i] = placement.arena_bytes;
      placement.arena_bytes += aligned(buffers[i].bytes) + kArenaAlignment;
    }
    return placement;
  }
  std::vector<size_t> order(buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return buffers[a].bytes > buffers[b].bytes; });
  std::vector<Taken> taken;
  for (const size_t i : order) {
    const size_t begin = lowest_free_offset(taken, buffers[i]);
    const size_t end = begin + aligned(buffers[i].bytes);
    const auto after = std::partition_point(
        taken.begin(), taken.end(), [&](const Taken& other) { return other.begin < begin; });
    taken.insert(after, {begin, end, buffers[i].first, buffers[i].last});
    placement.offsets[i] = begin;
    placement.arena_bytes = std::max(placement.arena_bytes, end);
  }
  return placement;
}

}  // namespace cnnbench
