#pragma once

#include <algorithm>
#include <cmath>

#include "backend/cuda/runtime/captured_graph.h"
#include "backend/cuda/runtime/watchdog.h"

namespace cnnbench::cuda {

// Times one candidate as a step will run it: inside a graph, with the host ahead of the card.
class GraphTimer {
 public:
  // Work this short is repeated within the graph, and is timed while queued behind another launch
  // of that graph.
  static bool is_short(double seconds) { return seconds < 5e-4; }

  // `enqueue` must have run once already.
  GraphTimer(cudaStream_t stream, const std::function<void()>& enqueue, bool is_short)
      : repeats_(is_short ? 4 : 1), graph_(stream, [enqueue, repeats = repeats_](bool) {
          for (int i = 0; i < repeats; ++i) {
            enqueue();
          }
        }) {}

  void measure() {
    seconds_ = std::min(seconds_, (repeats_ > 1 ? graph_.time_queued() : graph_.time()) / repeats_);
  }
  // Returns the shortest time measured so far for one run of the work.
  double seconds() const { return seconds_; }
  const CapturedGraph& graph() const { return graph_; }

 private:
  int repeats_;
  CapturedGraph graph_;
  double seconds_ = INFINITY;
};

// Runs work for the first time, and returns a lower bound on its time on the card. The host loads
// an engine's code during its first call. An event on an idle stream marks the end of that call, so
// the loading does not count.
inline double time_first_run(const std::function<void()>& enqueue, cudaStream_t stream,
                             cudaStream_t idle_stream) {
  // WDDM may run one stream's work to its end before it looks at the other, so a second run is
  // timed.
  if (has_watchdog()) {
    time_on(stream, enqueue);
    return time_on(stream, enqueue);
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

}  // namespace cnnbench::cuda
