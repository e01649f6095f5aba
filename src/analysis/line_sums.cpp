#include "analysis/line_sums.h"

#include <algorithm>
#include <cmath>

namespace cnnbench::analysis {

double Ramp::at(size_t index) const {
  const double share = (index + 1.0 - first) / (last + 1.0 - first);
  return std::lerp(before, after, std::clamp(share, 0.0, 1.0));
}

void LineSums::add(std::optional<double> value) {
  Sums sums = totals_.back();
  if (value) {
    origin_ = origin_.value_or(*value);
    const double t = totals_.size() - 1.0;
    const double y = *value - *origin_;
    sums = {sums.count + 1, sums.t + t,      sums.tt + t * t,
            sums.y + y,     sums.ty + t * y, sums.yy + y * y};
  }
  totals_.push_back(sums);
}

LineSums::Sums LineSums::between(size_t begin, size_t end) const {
  const Sums& a = totals_[begin];
  const Sums& b = totals_[end];
  return {b.count - a.count, b.t - a.t, b.tt - a.tt, b.y - a.y, b.ty - a.ty, b.yy - a.yy};
}

double LineSums::mean(size_t begin, size_t end) const {
  const Sums sums = between(begin, end);
  return origin_.value_or(0) + sums.y / std::max(sums.count, 1.0);
}

double LineSums::flat_cost(size_t begin, size_t end) const {
  const Sums sums = between(begin, end);
  return sums.yy - sums.y * sums.y / std::max(sums.count, 1.0);
}

// This regresses the values on x, which is 0 before the ramp, rises along it and is 1 after it.
Ramp LineSums::ramp(size_t begin, size_t end, size_t first, size_t last) const {
  const Sums all = between(begin, end);
  const Sums slope = between(first, last);
  const Sums rest = between(last, end);
  const double foot = first - 1.0;
  const double length = last - foot;
  const double x = (slope.t - foot * slope.count) / length + rest.count;
  const double xx =
      (slope.tt - 2 * foot * slope.t + foot * foot * slope.count) / (length * length) + rest.count;
  const double xy = (slope.ty - foot * slope.y) / length + rest.y;

  const double count = std::max(all.count, 1.0);
  const double variance = xx - x * x / count;
  const double covariance = xy - x * all.y / count;
  const double rise = variance > 1e-9 ? covariance / variance : 0;
  const double before = mean(begin, end) - rise * x / count;
  return {first, last, before, before + rise, flat_cost(begin, end) - rise * covariance};
}

}  // namespace cnnbench::analysis
