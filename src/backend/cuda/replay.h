#pragma once

#include <functional>
#include <string>

#include "backend/cuda/runtime.h"

namespace cnnbench::cuda {

// Work that is queued again and again: as one CUDA graph or, where capture fails, call by call.
class Replay {
 public:
  // `enqueue` puts the work on `stream`, and is told whether it is being captured. It must have
  // run once already, since libraries allocate on their first call.
  Replay(cudaStream_t stream, std::function<void(bool captured)> enqueue);

  void launch() const;
  // Launches it and waits. That includes the host's time to launch it, which matters for short
  // work.
  double time() const;
  // Launches it twice and times the second launch, which the host has queued by the time it starts.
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
