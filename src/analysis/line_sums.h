#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace cnnbench::analysis {

// A level that goes in a straight line to another. The value at `first` is the first that has left
// the old level, and the one at `last` has reached the new one. A step has them equal.
struct Ramp {
  size_t first = 0;
  size_t last = 0;
  double before = 0;
  double after = 0;
  double cost = 0;  // the sum of the squared errors

  double at(size_t index) const;
};

// Running sums over a sequence, from which a least-squares fit of any stretch takes constant time.
// A stretch is from `begin` up to, but without, `end`.
class LineSums {
 public:
  // An absent value keeps its place in the sequence, and counts in no fit.
  void add(std::optional<double> value);

  double mean(size_t begin, size_t end) const;
  double flat_cost(size_t begin, size_t end) const;
  // Fits the two levels of a ramp with these ends.
  Ramp ramp(size_t begin, size_t end, size_t first, size_t last) const;

 private:
  // `t` is a value's index, and `y` is the value less `origin_`.
  struct Sums {
    double count = 0, t = 0, tt = 0, y = 0, ty = 0, yy = 0;
  };

  Sums between(size_t begin, size_t end) const;

  std::vector<Sums> totals_{Sums{}};
  std::optional<double> origin_;  // the first value, which keeps the sums small
};

}  // namespace cnnbench::analysis
