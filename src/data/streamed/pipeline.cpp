#include "data/streamed/pipeline.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "error/error.h"
#include "os/scheduling.h"
#include "os/stopwatch.h"
#include "text/words.h"

namespace cnnbench {
namespace {

// Handing images over in chunks saves most of the switches between threads. With many threads
// the chunks are smaller, so that the few batches in the ring have work for all.
constexpr int64_t kMaxChunkImages = 8;
// A network disk needs several reads at once to reach its speed.
constexpr int kMinReadingThreads = 4;
constexpr int kMaxReadingThreads = 16;
constexpr int64_t kAlwaysSkippable = 10;
constexpr size_t kMaxIdleBufferBytes = size_t{1} << 20;

// The order and the crops take their random numbers from different keys.
enum class Purpose { kOrder = 1, kCrops };

uint64_t key_for(Purpose purpose, uint64_t seed) {
  return kernels::random_bits(~seed, static_cast<uint64_t>(purpose));
}

}  // namespace

Pipeline::Pipeline(ImageSourcePointer source, const PipelineSettings& settings, uint8_t* slots)
    : settings_(settings),
      layout_(settings.layout()),
      memory_(slots),
      end_(settings.preprocessing.trains ? INT64_MAX : source->count()),
      cache_(settings.repeats_first_sample ? 2 * kMaxEncodedBytes : settings.cache_bytes),
      order_(std::move(source),
             settings.preprocessing.trains ? std::optional(key_for(Purpose::kOrder, settings.seed))
                                           : std::nullopt,
             settings.start),
      place_(settings.start) {
  work_.decoding_threads = settings.decoding_threads;
  work_.reading_threads =
      std::clamp(work_.decoding_threads, kMinReadingThreads, kMaxReadingThreads);
  free_chunks_.resize(work_.reading_threads + 2 * work_.decoding_threads);
  slots_.fill({layout_.images});
  try {
    for (int i = 0; i < work_.reading_threads + settings.decoding_threads; ++i) {
      threads_.emplace_back(
          i < settings.decoding_threads ? &Pipeline::keep_decoding : &Pipeline::keep_reading, this);
    }
  } catch (...) {
    stop();
    throw;
  }
}

Pipeline::~Pipeline() {
  stop();
}

void Pipeline::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stops_ = true;
  }
  may_read_.notify_all();
  may_decode_.notify_all();
  std::ranges::for_each(threads_, &std::thread::join);
}

// Takes a free chunk, and chooses its images. Returns false once the pipeline stops.
bool Pipeline::plan(Chunk& chunk, std::vector<ImageOrder::Item>& items) {
  const std::scoped_lock order_lock(order_mutex_);
  const int64_t batch = planned_ / layout_.images;
  const int64_t first = planned_ % layout_.images;
  const auto chunk_images =
      std::clamp<int64_t>(layout_.images / settings_.decoding_threads, 1, kMaxChunkImages);
  std::unique_lock lock(mutex_);
  may_read_.wait(lock, [&] {
    return stops_ || (!is_held_ && !free_chunks_.empty() && batch < released_ + kSlots);
  });
  if (stops_) {
    return false;
  }
  chunk = {batch, first, std::min(chunk_images, layout_.images - first), 0,
           std::move(free_chunks_.back().samples)};
  free_chunks_.pop_back();
  lock.unlock();

  const Stopwatch stopwatch;
  planned_ += chunk.size;
  order_.skip(first == 0 ? settings_.replica * layout_.images : 0);
  const int64_t position =
      (batch * settings_.replicas + settings_.replica) * layout_.images + first;
  try {
    while (std::ssize(items) < std::min(chunk.size, end_ - position)) {
      items.push_back(repeated_ ? *repeated_ : order_.next());
      repeated_ = settings_.repeats_first_sample ? std::optional(items.back()) : std::nullopt;
    }
  } catch (const std::exception&) {
    chunk.error = std::current_exception();
  }
  if (first + chunk.size == layout_.images) {
    order_.skip((settings_.replicas - 1 - settings_.replica) * layout_.images);
  }
  lock.lock();
  slots_[batch % kSlots].end = order_.place();
  // No other thread can read while the order waits for the index of a group.
  work_.reading_seconds += stopwatch.seconds() * work_.reading_threads;
  return true;
}

void Pipeline::keep_reading() {
  os::unpin_thread();
  std::vector<ImageOrder::Item> items;
  for (Chunk chunk; plan(chunk, items); items.clear()) {
    const Stopwatch stopwatch;
    const double cpu_seconds = os::thread_cpu_seconds();
    int64_t bytes = 0;
    try {
      chunk.samples.resize(kMaxChunkImages);
      for (const auto& [group, index] : items) {
        Sample& sample = chunk.samples[chunk.images];
        if (sample.bytes.capacity() > kMaxIdleBufferBytes) {
          std::string().swap(sample.bytes);
        }
        cache_.read(*group, index, sample);
        bytes += std::ssize(sample.bytes);
        ++chunk.images;
      }
    } catch (const std::exception&) {
      chunk.error = std::current_exception();
    }
    const std::scoped_lock lock(mutex_);
    work_.bytes += bytes;
    work_.reading_seconds += stopwatch.seconds();
    work_.cpu_seconds += os::thread_cpu_seconds() - cpu_seconds;
    read_chunks_.push_back(std::exchange(chunk, {}));
    may_decode_.notify_one();
  }
}

void Pipeline::decode(const Chunk& chunk, Preprocessor& preprocessor) {
  constexpr uint8_t kGrey = 128;
  const uint64_t step_key = kernels::random_bits(key_for(Purpose::kCrops, settings_.seed),
                                                 settings_.first_step + chunk.batch);
  for (int64_t i = 0; i < chunk.size; ++i) {
    const int64_t place = chunk.first + i;
    uint8_t* image = bytes_of(chunk.batch) + layout_.first_image() + place * layout_.image_bytes;
    int32_t label = kNoLabel;
    try {
      if (std::cmp_less(i, chunk.images)) {
        preprocessor.run(chunk.samples[i],
                         kernels::random_bits(step_key, settings_.replica * layout_.images + place),
                         image);
        label = chunk.samples[i].label;
      }
    } catch (const BadImage& cause) {
      const std::scoped_lock lock(mutex_);
      slots_[chunk.batch % kSlots].skipped[place] = {chunk.samples[i].name, cause.what()};
    }
    if (label == kNoLabel) {
      std::fill_n(image, layout_.image_bytes, kGrey);
    }
    std::memcpy(bytes_of(chunk.batch) + place * sizeof label, &label, sizeof label);
  }
}

void Pipeline::keep_decoding() {
  os::unpin_thread();
  std::optional<Preprocessor> preprocessor;
  for (std::unique_lock lock(mutex_);;) {
    may_decode_.wait(lock, [&] { return stops_ || (!is_held_ && !read_chunks_.empty()); });
    if (stops_) {
      return;
    }
    Chunk chunk = std::move(read_chunks_.front());
    read_chunks_.pop_front();
    lock.unlock();
    const Stopwatch stopwatch;
    const double cpu_start = os::thread_cpu_seconds();
    try {
      decode(chunk, preprocessor ? *preprocessor : preprocessor.emplace(settings_.preprocessing));
    } catch (const std::exception&) {
      chunk.error = std::current_exception();
    }
    const double cpu_seconds = os::thread_cpu_seconds() - cpu_start;
    lock.lock();
    work_.images += static_cast<int64_t>(chunk.images);
    work_.decoding_seconds += stopwatch.seconds();
    work_.cpu_seconds += cpu_seconds;
    Slot& slot = slots_[chunk.batch % kSlots];
    if (chunk.error) {
      slot.errors[chunk.first] = chunk.error;
    }
    slot.missing -= chunk.size;
    if (slot.missing == 0) {
      may_take_.notify_one();
    }
    free_chunks_.push_back(std::move(chunk));
    may_read_.notify_one();
  }
}

// A small data set shows the same bad image in every epoch, so repeats have a wider limit.
void Pipeline::count_skipped(const Slot& slot) {
  for (const auto& [place, name_and_cause] : slot.skipped) {
    skipped_.insert(name_and_cause);
    const int64_t seen = taken_ * layout_.images + place + 1;
    if (std::ssize(skipped_) >
            std::max(kAlwaysSkippable, (settings_.preprocessing.trains ? seen : end_) / 100) ||
        ++times_skipped_ > std::max(2 * kAlwaysSkippable, seen / 4)) {
      refuse("too many images do not decode: {} of the first {}. The last is {}: {}",
             std::max(times_skipped_, std::ssize(skipped_)), with_commas(seen),
             name_and_cause.first, name_and_cause.second);
    }
  }
}

Pipeline::Batch Pipeline::take() {
  std::unique_lock lock(mutex_);
  const Slot& slot = slots_[taken_ % kSlots];
  may_take_.wait(lock, [&] { return slot.missing == 0; });
  lock.unlock();
  if (!slot.errors.empty()) {
    std::rethrow_exception(slot.errors.begin()->second);
  }
  count_skipped(slot);
  place_ = slot.end;
  const int64_t position = (taken_ * settings_.replicas + settings_.replica) * layout_.images;
  return {bytes_of(taken_++),
          std::clamp<int64_t>(end_ - position, 0, layout_.images) - std::ssize(slot.skipped)};
}

void Pipeline::release() {
  const std::scoped_lock lock(mutex_);
  slots_[released_++ % kSlots] = {layout_.images};
  may_read_.notify_one();
}

void Pipeline::set_held(bool is_held) {
  const std::scoped_lock lock(mutex_);
  is_held_ = is_held;
  may_read_.notify_all();
  may_decode_.notify_all();
}

PipelineWork Pipeline::work() const {
  const std::scoped_lock lock(mutex_);
  return work_;
}

}  // namespace cnnbench
