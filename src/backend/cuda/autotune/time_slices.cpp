#include "backend/cuda/autotune/time_slices.h"

#include <algorithm>
#include <vector>

#include "backend/cuda/runtime/watchdog.h"

namespace cnnbench::cuda {

// Each fill is compared with the one before, so that rising clocks are not taken for a loss.
bool loses_time_slices(void* memory, size_t bytes, cudaStream_t stream) {
  constexpr size_t kFills = 256;
  constexpr size_t kMaxFillBytes = size_t{16} << 20;
  std::vector<Event> ends;
  while (ends.size() < kFills) {
    check(cudaMemsetAsync(memory, 0, std::min(bytes, kMaxFillBytes), stream),
          "looking for other work on the card");
    record(ends.emplace_back(make_event(Timing::kOn)), stream);
    submit_collected(stream);
  }
  wait_for(ends.back());
  for (size_t i = 2; i < kFills; ++i) {
    if (seconds_between(ends[i - 1], ends[i]) >
        seconds_between(ends[i - 2], ends[i - 1]) + kShortestLostSeconds) {
      return true;
    }
  }
  return false;
}

}  // namespace cnnbench::cuda
