#include "backend/cuda/runtime/watchdog.h"

#include <cmath>

#include "os/environment.h"
#include "text/words.h"

namespace cnnbench::cuda {
namespace {

constexpr double kDefaultWatchdogSeconds = 2;
constexpr double kSafeShare = 0.25;

int has_limit = 0;
double watchdog_seconds = INFINITY;

}  // namespace

void look_for_watchdog(int gpu_index, int compute_capability) {
  check(cudaDeviceGetAttribute(&has_limit, cudaDevAttrKernelExecTimeout, gpu_index),
        "asking about the GPU");
  const double asked = leading_number(os::environment("CNNBENCH_WATCHDOG_SECONDS")).value_or(0);
  watchdog_seconds = INFINITY;
  if (has_limit != 0 && compute_capability < 60) {
    watchdog_seconds = asked > 0 ? asked : kDefaultWatchdogSeconds;
  }
}

bool has_watchdog() {
  return has_limit != 0;
}

double safe_launch_seconds() {
  return kSafeShare * watchdog_seconds;
}

// A query submits the work, and is not allowed during a capture.
void submit_collected(cudaStream_t stream) {
  if (std::isinf(watchdog_seconds)) {
    return;
  }
  cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
  check(cudaStreamIsCapturing(stream, &capture), "asking about a stream");
  if (capture == cudaStreamCaptureStatusNone) {
    const cudaError_t status = cudaStreamQuery(stream);
    check(status == cudaErrorNotReady ? cudaSuccess : status, "submitting work");
  }
}

void split_if_too_long(CapturedGraph& graph, double seconds) {
  if (seconds > safe_launch_seconds()) {
    graph.give_up_graph(fmt::format("a graph of {:.2g} s would come near the watchdog's {:g} s",
                                    seconds, watchdog_seconds));
  }
}

}  // namespace cnnbench::cuda
