#pragma once

#include <chrono>
#include <vector>

namespace cnnbench {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// The seconds of work(0), work(1) and so on.
template <class Work>
std::vector<double> time_each(size_t count, const Work& work) {
  std::vector<double> seconds(count);
  for (size_t i = 0; i < count; ++i) {
    const Stopwatch stopwatch;
    work(i);
    seconds[i] = stopwatch.seconds();
  }
  return seconds;
}

}  // namespace cnnbench
