#pragma once

#include <algorithm>
#include <cstddef>
#include <map>

namespace cnnbench {

// Union-find over numbers, for layers that run fused. A set is known by its smallest member.
class DisjointSets {
 public:
  void join(size_t a, size_t b) {
    const size_t first = leader(a);
    const size_t second = leader(b);
    parents_[a] = parents_[b] = parents_[first] = parents_[second] = std::min(first, second);
  }

  size_t leader(size_t member) const {
    for (auto up = parents_.find(member); up != parents_.end() && up->second != member;) {
      member = up->second;
      up = parents_.find(member);
    }
    return member;
  }

 private:
  std::map<size_t, size_t> parents_;
};

}  // namespace cnnbench
