#include "backend/cuda/runtime/captured_graph.h"

#include "backend/cuda/runtime/watchdog.h"
#include "error/error.h"

namespace cnnbench::cuda {

CapturedGraph::CapturedGraph(cudaStream_t stream, std::function<void(bool)> enqueue)
    : stream_(stream), enqueue_(std::move(enqueue)) {
  try {
    capture();
  } catch (const Error& error) {
    if (!can_go_on_after(error)) {
      throw;
    }
    why_no_graph_ = error.what();
    graph_.reset();
  }
}

void CapturedGraph::capture() {
  check(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeThreadLocal), "starting a capture");
  std::exception_ptr failure;
  try {
    enqueue_(true);
  } catch (const Error&) {
    failure = std::current_exception();
  }
  // Even a failed capture has to be ended before its streams can be used again.
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream_, &captured);
  const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
  if (failure) {
    cudaGetLastError();
    std::rethrow_exception(failure);
  }
  check(status, "capturing a graph");
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiateWithFlags(&executable, graph.get(),
                                      cudaGraphInstantiateFlagUseNodePriority),
        "instantiating a graph");
  graph_.reset(executable);
  check(cudaGraphUpload(executable, stream_), "uploading a graph");
}

void CapturedGraph::launch() const {
  if (is_graph()) {
    check(cudaGraphLaunch(graph_.get(), stream_), "launching a graph");
  } else {
    enqueue_(false);
  }
  submit_collected(stream_);
}

double CapturedGraph::time_queued() const {
  launch();
  return time();
}

double CapturedGraph::time() const {
  return time_on(stream_, [this] { launch(); });
}

}  // namespace cnnbench::cuda
