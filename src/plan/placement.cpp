#include "plan/placement.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace cnnbench {
namespace {

size_t aligned(size_t bytes) {
  return (bytes + kArenaAlignment - 1) / kArenaAlignment * kArenaAlignment;
}

// Ranges of the arena. Those that touch are merged, so that a stack of buffers is passed in one
// step.
class Ranges {
 public:
  void add(size_t begin, size_t end) {
    auto first = first_ending_from(begin);
    auto last = first;
    for (; last != ranges_.end() && last->first <= end; ++last) {
      begin = std::min(begin, last->first);
      end = std::max(end, last->second);
    }
    if (first == last) {
      ranges_.insert(first, {begin, end});
    } else {
      *first = {begin, end};
      ranges_.erase(first + 1, last);
    }
  }

  // Returns the lowest offset from `offset` on at which `bytes` are free.
  size_t next_free(size_t offset, size_t bytes) {
    for (auto range = first_ending_from(offset + 1);
         range != ranges_.end() && range->first < offset + bytes; ++range) {
      offset = range->second;
    }
    return offset;
  }

 private:
  using Range = std::pair<size_t, size_t>;

  std::vector<Range>::iterator first_ending_from(size_t offset) {
    return std::ranges::lower_bound(ranges_, offset, {}, &Range::second);
  }

  std::vector<Range> ranges_;
};

// A segment tree over time. In training nearly all buffers are alive together, so a look at each
// earlier buffer would take quadratic time.
class Occupancy {
 public:
  explicit Occupancy(size_t moments) : leaves_(std::bit_ceil(moments)), nodes_(2 * leaves_) {}

  // Takes the lowest offset that is free from moment `first` to moment `last`.
  size_t take(size_t first, size_t last, size_t bytes) {
    in_the_way_.clear();
    changed_.clear();
    visit(1, 0, leaves_ - 1, first, last);
    size_t offset = 0;
    for (size_t i = 0, agreeing = 0; agreeing < in_the_way_.size();
         i = (i + 1) % in_the_way_.size()) {
      const size_t next = in_the_way_[i]->next_free(offset, bytes);
      agreeing = next == offset ? agreeing + 1 : 1;
      offset = next;
    }
    for (Ranges* ranges : changed_) {
      ranges->add(offset, offset + bytes);
    }
    return offset;
  }

 private:
  struct Node {
    Ranges throughout;  // of buffers that live through this node's span and not its parent's
    Ranges within;      // of those and of all such buffers below this node
  };

  void visit(size_t index, size_t low, size_t high, size_t first, size_t last) {
    if (high < first || low > last) {
      return;
    }
    Node& node = nodes_[index];
    changed_.push_back(&node.within);
    if (first <= low && high <= last) {
      in_the_way_.push_back(&node.within);
      changed_.push_back(&node.throughout);
      return;
    }
    in_the_way_.push_back(&node.throughout);
    const size_t middle = (low + high) / 2;
    visit(2 * index, low, middle, first, last);
    visit(2 * index + 1, middle + 1, high, first, last);
  }

  size_t leaves_;
  std::vector<Node> nodes_;
  std::vector<Ranges*> in_the_way_;
  std::vector<Ranges*> changed_;
};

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
  // Two lifetimes overlap only if one holds the other's start, so the starts are the moments.
  std::vector<int> starts(buffers.size());
  std::ranges::transform(buffers, starts.begin(), &Lifetime::first);
  std::ranges::sort(starts);
  starts.erase(std::unique(starts.begin(), starts.end()), starts.end());
  const auto moment = [&](int op) -> size_t {
    return std::ranges::upper_bound(starts, op) - starts.begin() - 1;
  };
  Occupancy occupancy(starts.size());
  for (const size_t i : order) {
    const auto [bytes, first, last] = buffers[i];
    if (bytes > 0) {
      placement.offsets[i] =
          occupancy.take(moment(first), moment(std::max(first, last)), aligned(bytes));
      placement.arena_bytes =
          std::max(placement.arena_bytes, placement.offsets[i] + aligned(bytes));
    }
  }
  return placement;
}

}  // namespace cnnbench
