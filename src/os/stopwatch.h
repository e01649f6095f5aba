#pragma once

#include <chrono>
#include <span>
#include <utility>

namespace cnnbench {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Calls work(0), work(1) and so on, stores the time of each in `seconds`, and returns the total.
template <class Work>
double time_each(std::span<double> seconds, const Work& work) {
  const Stopwatch stopwatch;
  double total = 0;
  for (size_t i = 0; i < seconds.size(); ++i) {
    work(i);
    const double start = std::exchange(total, stopwatch.seconds());
    seconds[i] = total - start;
  }
  return total;
}

}  // namespace cnnbench
