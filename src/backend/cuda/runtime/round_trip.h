#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "backend/backend.h"
#include "backend/cuda/runtime/runtime.h"
#include "os/stopwatch.h"

namespace cnnbench::cuda {

// A round trip is one step as a server sees it. The batch goes from the host's pinned memory to the
// card, the step runs, and the outputs come back. All three are on one stream, and the host's clock
// times the whole.
class RoundTrip {
 public:
  // `noise` is the batch for a step that is not fed. `outputs` are on the device.
  RoundTrip(const std::vector<uint8_t>& noise, std::vector<std::span<const std::byte>> outputs)
      : batch_bytes_(noise.size()),
        noise_(allocate_mapped(noise.size())),
        outputs_(std::move(outputs)) {
    std::ranges::copy(noise, static_cast<uint8_t*>(noise_.get()));
    for (const std::span<const std::byte> output : outputs_) {
      results_.push_back(allocate_mapped(output.size()));
    }
  }

  void copy_in(void* device, const uint8_t* batch, cudaStream_t stream) {
    stopwatch_ = Stopwatch();
    record(marks_[0], stream);
    check(cudaMemcpyAsync(device, batch != nullptr ? batch : noise_.get(), batch_bytes_,
                          cudaMemcpyHostToDevice, stream),
          "uploading a batch");
    record(marks_[1], stream);
  }

  // Returns when the outputs are on the host.
  void copy_out(cudaStream_t stream) {
    record(marks_[2], stream);
    for (size_t i = 0; i < outputs_.size(); ++i) {
      check(cudaMemcpyAsync(results_[i].get(), outputs_[i].data(), outputs_[i].size(),
                            cudaMemcpyDeviceToHost, stream),
            "downloading the outputs");
    }
    record(marks_[3], stream);
    wait_for(marks_[3]);
    seconds_ = stopwatch_.seconds();
  }

  void set_times(StepResult& result) const {
    result.seconds = seconds_;
    result.copy_in_seconds = seconds_between(marks_[0], marks_[1]);
    result.copy_out_seconds = seconds_between(marks_[2], marks_[3]);
  }

 private:
  size_t batch_bytes_;
  MappedMemory noise_;
  std::vector<std::span<const std::byte>> outputs_;
  std::vector<MappedMemory> results_;
  std::array<Event, 4> marks_ = {make_event(Timing::kOn), make_event(Timing::kOn),
                                 make_event(Timing::kOn), make_event(Timing::kOn)};
  Stopwatch stopwatch_;
  double seconds_ = 0;
};

}  // namespace cnnbench::cuda
