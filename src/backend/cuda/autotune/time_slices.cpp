#include "backend/cuda/autotune/time_slices.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "backend/cuda/runtime/captured_graph.h"
#include "backend/cuda/runtime/watchdog.h"

namespace cnnbench::cuda {

// The fills are one graph, so that a pause of the host is not taken for a loss. Each is compared
// with the one before, so that rising clocks are not either.
bool loses_time_slices(void* memory, size_t bytes, double engine_seconds, cudaStream_t stream) {
  constexpr double kMaxFills = 256;
  constexpr size_t kMaxFillBytes = size_t{16} << 20;
  constexpr double kPastLongestSlice = 0.04;
  constexpr int kMaxLaunches = 32;
  const auto fill = [&] {
    check(cudaMemsetAsync(memory, 0, std::min(bytes, kMaxFillBytes), stream),
          "looking for other work on the card");
  };
  // The whole graph must stay clear of a watchdog.
  const double fitting = std::isinf(safe_launch_seconds())
                             ? kMaxFills
                             : safe_launch_seconds() / std::max(time_on(stream, fill), 1e-9);
  std::vector<Event> ends(static_cast<size_t>(std::clamp(fitting, 3.0, kMaxFills)));
  std::ranges::generate(ends, [] { return make_event(Timing::kOn); });
  const CapturedGraph fills(stream, [&](bool captured) {
    for (const Event& end : ends) {
      fill();
      record_time(end, stream, captured);
      submit_collected(stream);
    }
  });
  double seconds_left = std::min(4 * engine_seconds, kPastLongestSlice);
  for (int launch = 0; launch < kMaxLaunches && seconds_left >= 0; ++launch) {
    seconds_left -= fills.time();
    for (size_t i = 2; i < ends.size(); ++i) {
      if (seconds_between(ends[i - 1], ends[i]) >
          seconds_between(ends[i - 2], ends[i - 1]) + kShortestLostSeconds) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace cnnbench::cuda
