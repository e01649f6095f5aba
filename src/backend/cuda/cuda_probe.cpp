#include "backend/cuda/cuda_backend.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backend/cuda/nccl/communicator.h"
#include "backend/cuda/runtime/libraries.h"
#include "kernels/cuda/probe.h"

namespace cnnbench::cuda {
namespace {

class CardBlock : public MemoryBlock {
 public:
  CardBlock(uint32_t count, gpu::Queue queue, unsigned* counter)
      : memory_(allocate(count * sizeof(uint32_t), "the memory test")),
        count_(count),
        queue_(queue),
        counter_(counter) {}

  void write(kernels::Pattern pattern) override {
    check(gpu::write_pattern(words(), count_, pattern, queue_), "writing a pattern");
    wait_for(queue_.stream);
  }

  uint64_t wrong_words(kernels::Pattern pattern) override {
    unsigned wrong = 0;
    upload(counter_, &wrong, sizeof wrong, queue_.stream);
    check(gpu::count_wrong_words(words(), count_, pattern, counter_, queue_), "reading a pattern");
    download(&wrong, counter_, sizeof wrong, queue_.stream);
    return wrong;
  }

 private:
  uint32_t* words() const { return static_cast<uint32_t*>(memory_.get()); }

  DeviceMemory memory_;
  uint32_t count_;
  gpu::Queue queue_;
  unsigned* counter_;
};

class CardProbe : public Probe {
 public:
  double exponentiate(std::span<const float> x, std::span<float> y, int repeats) override {
    const DeviceMemory memory = allocate(2 * x.size_bytes(), "exp");
    auto* values = static_cast<float*>(memory.get());
    upload(values, x.data(), x.size_bytes(), stream_.get());
    const double seconds = time_on(stream_.get(), [&] {
      for (int repeat = 0; repeat < repeats; ++repeat) {
        check(gpu::exponentiate(values, values + x.size(), x.size(), queue()), "launching exp");
      }
    });
    download(y.data(), values + x.size(), y.size_bytes(), stream_.get());
    return seconds;
  }

  double copy_seconds(Route route, size_t bytes, int repeats) override {
    const DeviceMemory card = allocate(bytes, "a copy");
    check(cudaMemsetAsync(card.get(), 1, bytes, stream_.get()), "filling memory");
    if (route == Route::kWithinDevice) {
      const DeviceMemory other = allocate(bytes, "a copy");
      return quickest_copy(other.get(), card.get(), bytes, cudaMemcpyDeviceToDevice, repeats);
    }
    const MappedMemory host = allocate_mapped(bytes);
    std::memset(host.get(), 1, bytes);
    return route == Route::kToHost
               ? quickest_copy(host.get(), card.get(), bytes, cudaMemcpyDeviceToHost, repeats)
               : quickest_copy(card.get(), host.get(), bytes, cudaMemcpyHostToDevice, repeats);
  }

  std::unique_ptr<MemoryBlock> claim(uint32_t words) override {
    return std::make_unique<CardBlock>(words, queue(), static_cast<unsigned*>(counter_.get()));
  }

  AllReduceTest all_reduce(ProcessGroup& process_group, int gpu_index, size_t count,
                           int repeats) override {
    return test_all_reduce(process_group, gpu_index, count, repeats);
  }

 private:
  // These kernels size their grids by their data, and not by the count of SMs.
  gpu::Queue queue() const { return {stream_.get(), 1}; }

  double quickest_copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, int repeats) {
    double quickest = INFINITY;
    const auto copy_once = [&] {
      check(cudaMemcpyAsync(to, from, bytes, kind, stream_.get()), "timing a copy");
    };
    for (int repeat = 0; repeat < repeats; ++repeat) {
      // The timed copy is queued behind another, so that it does not wait for the host to start it.
      copy_once();
      quickest = std::min(quickest, time_on(stream_.get(), copy_once));
    }
    return quickest;
  }

  Stream stream_ = make_stream();
  DeviceMemory counter_ = allocate(sizeof(unsigned), "a counter");
};

}  // namespace

std::unique_ptr<Probe> open_probe() {
  return std::make_unique<CardProbe>();
}

}  // namespace cnnbench::cuda
