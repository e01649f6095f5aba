#pragma once

#include <algorithm>
#include <cmath>

#include "backend/cuda/autotune/time_slices.h"
#include "backend/cuda/runtime/captured_graph.h"
#include "backend/cuda/runtime/watchdog.h"

namespace cnnbench::cuda {

// Times one candidate as a step will run it: inside a graph, with the host ahead of the card.
class GraphTimer {
 public:
  // Work this short is repeated within the graph, and is timed while queued behind another launch
  // of that graph.
  static constexpr double kShortSeconds = 5e-4;

  // `enqueue` must have run once already.
  GraphTimer(cudaStream_t stream, const std::function<void()>& enqueue, bool is_short)
      : repeats_(is_short ? 4 : 1), graph_(stream, [enqueue, repeats = repeats_](bool) {
          for (int i = 0; i < repeats; ++i) {
            enqueue();
          }
        }) {}

  void measure() {
    const double sample = repeats_ > 1 ? graph_.time_queued() : graph_.time();
    // A card at its power cap may fall to under half of its first clock.
    constexpr double kBeyondThrottling = 3;
    lost_time_ =
        lost_time_ || sample > kBeyondThrottling * seconds_ * repeats_ + kShortestLostSeconds;
    seconds_ = std::min(seconds_, sample / repeats_);
  }
  // Whether a sample was so much slower than an earlier one that it must include other work.
  bool lost_time() const { return lost_time_; }
  // Returns the shortest time measured so far for one run of the work.
  double seconds() const { return seconds_; }
  const CapturedGraph& graph() const { return graph_; }

 private:
  int repeats_;
  CapturedGraph graph_;
  double seconds_ = INFINITY;
  bool lost_time_ = false;
};

// Runs work for the first time, and returns a lower bound on its time on the card. The host loads
// an engine's code during its first call. An event on an idle stream marks the end of that call, so
// the loading does not count.
inline double time_first_run(const std::function<void()>& enqueue, cudaStream_t stream,
                             cudaStream_t idle_stream) {
  // WDDM may run one stream's work to its end before it looks at the other, so a second run is
  // timed.
  if (has_watchdog()) {
    const double with_loading = time_on(stream, enqueue);
    return std::min(with_loading, time_on(stream, enqueue));
  }
  const Event queued = make_event(Timing::kOn);
  const Event done = make_event(Timing::kOn);
  enqueue();
  record(done, stream);
  record(queued, idle_stream);
  wait_for(queued);
  wait_for(done);
  return seconds_between(queued, done);
}

// As time_first_run, for work whose time will be compared with `limit`. If a lost time slice could
// be what took it past the limit, it runs once more.
inline double time_against(double limit, const std::function<void()>& enqueue, cudaStream_t stream,
                           cudaStream_t idle_stream) {
  const double seconds = time_first_run(enqueue, stream, idle_stream);
  return seconds > limit && seconds < limit + kLongestLostSeconds
             ? std::min(seconds, time_on(stream, enqueue))
             : seconds;
}

}  // namespace cnnbench::cuda
