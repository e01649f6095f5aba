#include "backend/cuda/autotune/time_slices.h"

#include <algorithm>
#include <vector>

#include "backend/cuda/runtime/captured_graph.h"
#include "backend/cuda/runtime/watchdog.h"

namespace cnnbench::cuda {

// The fills are one graph, so that a pause of the host is not taken for a loss. Each is compared
// with the one before, so that rising clocks are not either.
bool loses_time_slices(void* memory, size_t bytes, double engine_seconds, cudaStream_t stream) {
  constexpr size_t kFills = 256;
  constexpr size_t kMaxFillBytes = size_t{16} << 20;
  constexpr double kPastLongestSlice = 0.04;
  constexpr int kMaxLaunches = 32;
  std::vector<Event> ends(kFills);
  std::ranges::generate(ends, [] { return make_event(Timing::kOn); });
  const CapturedGraph fills(stream, [&](bool captured) {
    for (const Event& end : ends) {
      check(cudaMemsetAsync(memory, 0, std::min(bytes, kMaxFillBytes), stream),
            "looking for other work on the card");
      record_time(end, stream, captured);
      submit_collected(stream);
    }
  });
  double seconds_left = std::min(4 * engine_seconds, kPastLongestSlice);
  for (int launch = 0; launch < kMaxLaunches && seconds_left >= 0; ++launch) {
    seconds_left -= fills.time();
    for (size_t i = 2; i < kFills; ++i) {
      if (seconds_between(ends[i - 1], ends[i]) >
          seconds_between(ends[i - 2], ends[i - 1]) + kShortestLostSeconds) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace cnnbench::cuda
