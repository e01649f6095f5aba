#include "backend/cpu/cpu_backend.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "os/host.h"
#include "os/stopwatch.h"

namespace cnnbench {
namespace {

class HostBlock : public MemoryBlock {
 public:
  HostBlock(uint32_t count, int threads)
      : pages_(os::allocate_pages(count * sizeof(uint32_t))), count_(count), threads_(threads) {}

  void write(kernels::Pattern pattern) override {
    auto* words = static_cast<uint32_t*>(pages_.get());
    const uint32_t count = count_;
#pragma omp parallel for simd num_threads(threads_)
    for (uint32_t i = 0; i < count; ++i) {
      words[i] = pattern.word(i);
    }
  }

  uint64_t wrong_words(kernels::Pattern pattern) override {
    const auto* words = static_cast<const uint32_t*>(pages_.get());
    const uint32_t count = count_;
    uint32_t wrong = 0;
#pragma omp parallel for simd num_threads(threads_) reduction(+ : wrong)
    for (uint32_t i = 0; i < count; ++i) {
      wrong += words[i] != pattern.word(i) ? 1 : 0;
    }
    return wrong;
  }

 private:
  os::Pages pages_;
  uint32_t count_;
  int threads_;
};

class CpuProbe : public Probe {
 public:
  explicit CpuProbe(int threads) : threads_(threads) {}

  double exponentiate(std::span<const float> x, std::span<float> y, int repeats) override {
    const Stopwatch stopwatch;
#pragma omp parallel num_threads(threads_)
    for (int repeat = 0; repeat < repeats; ++repeat) {
#pragma omp for schedule(static) nowait
      for (size_t i = 0; i < x.size(); ++i) {
        y[i] = std::exp(x[i]);
      }
    }
    return stopwatch.seconds();
  }

  // The host is the device, so every route is the same.
  double copy_seconds(Route /*route*/, size_t bytes, int repeats) override {
    const os::Pages pages = os::allocate_pages(2 * bytes);
    auto* from = static_cast<char*>(pages.get());
    std::memset(from, 1, 2 * bytes);
    double quickest = INFINITY;
    for (int repeat = 0; repeat < repeats; ++repeat) {
      const Stopwatch stopwatch;
#pragma omp parallel for num_threads(threads_)
      for (int part = 0; part < threads_; ++part) {
        const size_t start = bytes * part / threads_;
        std::memcpy(from + bytes + start, from + start, bytes * (part + 1) / threads_ - start);
      }
      quickest = std::min(quickest, stopwatch.seconds());
    }
    return quickest;
  }

  std::unique_ptr<MemoryBlock> claim(uint32_t words) override {
    return std::make_unique<HostBlock>(words, threads_);
  }

 private:
  int threads_;
};

}  // namespace

std::unique_ptr<Probe> open_cpu_probe(int threads) {
  return std::make_unique<CpuProbe>(std::max(threads, 1));
}

}  // namespace cnnbench
