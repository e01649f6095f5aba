#pragma once

#include <mutex>
#include <unordered_map>

#include "data/streamed/image_source.h"

namespace cnnbench {

// Keeps samples as they were read, for --datasets_use_caching. Once it is full, it takes no more.
class SampleCache {
 public:
  explicit SampleCache(size_t max_bytes) : free_bytes_(max_bytes) {}

  void read(const ImageGroup& group, int64_t index, Sample& sample) {
    sample.name = group.name(index);
    std::unique_lock lock(mutex_);
    if (const auto found = samples_.find(sample.name); found != samples_.end()) {
      const Sample& kept = found->second;
      lock.unlock();
      sample = kept;
      return;
    }
    lock.unlock();
    group.read(index, sample);
    const size_t bytes = sizeof sample + sample.bytes.size() + 2 * sample.name.size();
    lock.lock();
    if (bytes <= free_bytes_ && samples_.emplace(sample.name, sample).second) {
      free_bytes_ -= bytes;
    }
  }

 private:
  std::mutex mutex_;
  std::unordered_map<std::string, Sample> samples_;
  size_t free_bytes_;
};

}  // namespace cnnbench
