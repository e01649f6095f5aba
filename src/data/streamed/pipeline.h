#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <span>
#include <thread>

#include "data/streamed/image_order.h"
#include "data/streamed/preprocessor.h"
#include "data/streamed/sample_cache.h"
#include "data/streamed_batch.h"

namespace cnnbench {

struct PipelineSettings {
  Preprocessing preprocessing;
  int64_t batch_size = 1;
  // Each step takes the next `replicas` batches of one order, and this replica reads only its own.
  int replica = 0;
  int replicas = 1;
  uint64_t seed = 0;
  DataPlace start{};
  int64_t first_step = 0;  // a crop follows from the seed, the step and the place in its batch
  int decoding_threads = 1;
  size_t cache_bytes = 0;
  bool repeats_first_sample = false;

  BatchLayout layout() const {
    return {batch_size,
            int64_t{preprocessing.height} * preprocessing.width * preprocessing.channels};
  }
};

// What the threads have done so far. Each time is summed over the threads.
struct PipelineWork {
  int64_t images = 0;
  int64_t bytes = 0;
  double reading_seconds = 0;
  double decoding_seconds = 0;
  double cpu_seconds = 0;  // of both kinds of thread
  int reading_threads = 0;
  int decoding_threads = 0;

  PipelineWork since(const PipelineWork& before) const {
    return {images - before.images,
            bytes - before.bytes,
            reading_seconds - before.reading_seconds,
            decoding_seconds - before.decoding_seconds,
            cpu_seconds - before.cpu_seconds,
            reading_threads,
            decoding_threads};
  }
};

// Streams batches into a ring of slots. Reading threads take a few images at a time from the order
// and check them, and decoding threads write them into their places. No result depends on which
// thread did what. Training shuffles and never ends. Evaluation takes each image once, and then
// gives batches without images.
class Pipeline {
 public:
  // Two batches may be with the device while two more are being made.
  static constexpr int kSlots = 4;

  struct Batch {
    const uint8_t* bytes;  // as BatchLayout describes them
    int64_t images;        // those that have a label
  };

  // `slots` has room for kSlots batches, and must outlive the pipeline.
  Pipeline(ImageSourcePointer source, const PipelineSettings& settings, uint8_t* slots);
  Pipeline(const Pipeline&) = delete;
  Pipeline& operator=(const Pipeline&) = delete;
  ~Pipeline();

  // Waits for the next batch. It refuses damaged data, and too many images that do not decode.
  Batch take();
  // Gives the oldest batch that was taken back, to be overwritten.
  void release();
  // While the pipeline is held, its threads start no more work.
  void set_held(bool is_held);

  // The place after the batches that were taken.
  DataPlace place() const { return place_; }
  // The images that did not decode, with their causes.
  const std::map<std::string, std::string>& skipped() const { return skipped_; }
  PipelineWork work() const;

 private:
  // A few images of one batch, on their way from the order to their slot.
  struct Chunk {
    int64_t batch = 0;
    int64_t first = 0;  // its place in the batch
    int64_t size = 0;
    size_t images = 0;  // fewer than `size` past the end of an evaluation, or after an error
    std::vector<Sample> samples;
    std::exception_ptr error;
  };
  struct Slot {
    int64_t missing = 0;
    DataPlace end{};
    std::map<int64_t, std::exception_ptr> errors{};  // by the place in the batch
    std::map<int64_t, std::pair<std::string, std::string>> skipped{};
  };

  void stop();
  void keep_reading();
  void keep_decoding();
  bool plan(Chunk& chunk, std::vector<ImageOrder::Item>& items);
  void decode(const Chunk& chunk, Preprocessor& preprocessor);
  void count_skipped(const Slot& slot);
  uint8_t* bytes_of(int64_t batch) const { return memory_ + batch % kSlots * layout_.bytes(); }

  PipelineSettings settings_;
  BatchLayout layout_;
  uint8_t* memory_;
  int64_t end_;  // the number of images in the order
  SampleCache cache_;

  std::mutex order_mutex_;  // guards the next three members, and is taken before mutex_
  ImageOrder order_;
  int64_t planned_ = 0;  // images of this replica
  std::optional<ImageOrder::Item> repeated_;

  mutable std::mutex mutex_;  // guards the members down to work_
  std::condition_variable may_read_, may_decode_, may_take_;
  std::vector<Chunk> free_chunks_;
  std::deque<Chunk> read_chunks_;
  std::array<Slot, kSlots> slots_;
  int64_t released_ = 0;
  bool stops_ = false;
  bool is_held_ = false;
  PipelineWork work_;

  int64_t taken_ = 0;
  DataPlace place_;
  std::map<std::string, std::string> skipped_;
  int64_t times_skipped_ = 0;
  std::vector<std::thread> threads_;
};

}  // namespace cnnbench
