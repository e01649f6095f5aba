#pragma once

#include <functional>
#include <string>

#include "backend/cuda/runtime/runtime.h"

namespace cnnbench::cuda {

// This class launches the same work many times: as one CUDA graph or, if capture fails, call by
// call.
class CapturedGraph {
 public:
  // `enqueue` puts the work on `stream`, and is told whether it is being captured. It must have
  // run once already, since libraries allocate on their first call.
  CapturedGraph(cudaStream_t stream, std::function<void(bool captured)> enqueue);

  void launch() const;
  // Launches the work, waits, and returns the seconds. They include the host's launch time, which
  // matters for short work.
  double time() const;
  // Launches the work twice and times the second launch, which is already queued when the first
  // ends.
  double time_queued() const;

  cudaStream_t stream() const { return stream_; }
  void enqueue(bool captured) const { enqueue_(captured); }
  void give_up_graph(const std::string& reason) {
    graph_.reset();
    why_no_graph_ = reason;
  }

  bool is_graph() const { return graph_ != nullptr; }
  const std::string& why_no_graph() const { return why_no_graph_; }

 private:
  void capture();

  cudaStream_t stream_;
  std::function<void(bool)> enqueue_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
  std::string why_no_graph_;
};

}  // namespace cnnbench::cuda
