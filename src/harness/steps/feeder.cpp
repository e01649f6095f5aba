#include "harness/steps/feeder.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <iterator>

#include "harness/steps/input_notes.h"
#include "os/host.h"
#include "os/scheduling.h"
#include "os/stopwatch.h"
#include "text/words.h"

namespace cnnbench {
namespace {

// A core's second hardware thread adds to the speed of decoding, since that waits on branches.
// A rank that is bound to some cores has those to itself.
int decoding_threads(int ranks_on_host) {
  const int cores = std::async(std::launch::async, [] {
                      os::unpin_thread();
                      return os::usable_cores();
                    }).get();
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / ranks_on_host;
  return std::clamp(share, 1, 2 * cores);
}

}  // namespace

PipelineSettings pipeline_settings(const Graph& graph, const Training& training,
                                   const RealData& data, Split split, int ranks_on_host) {
  const bool trains = split == Split::kTraining;
  const ImageSet* set = (trains ? data.stream : data.validation)->resident_set();
  const Shape image =
      set != nullptr ? Shape{set->height, set->width, set->channels} : graph[kInputLayer].output;
  const StreamSettings& stream = data.settings;
  return {.preprocessing = {static_cast<int>(image.height), static_cast<int>(image.width),
                            static_cast<int>(image.channels), trains, trains && stream.distortions,
                            set != nullptr},
          .batch_size = training.batch_size,
          .replica = training.replica,
          .replicas = training.replicas,
          .seed = training.seed,
          .first_step = training.start.step,
          .decoding_threads = stream.datasets_num_private_threads > 0
                                  ? stream.datasets_num_private_threads
                                  : decoding_threads(ranks_on_host),
          .cache_bytes = trains && stream.datasets_use_caching
                             ? os::host_memory().usable_bytes / 2 / ranks_on_host
                             : 0,
          .repeats_first_sample = trains && stream.datasets_repeat_cached_sample};
}

void Feeder::start(ImageSourcePointer source, const PipelineSettings& settings, uint8_t* slots) {
  pipeline_.emplace(std::move(source), settings, slots);
}

// While a step is in flight, the device's clock runs on and so sees the wait by itself.
void Feeder::submit() {
  Fed fed{batch_size_, 0};
  if (pipeline_) {
    const Stopwatch stopwatch;
    const Pipeline::Batch batch = pipeline_->take();
    fed = {batch.images, in_flight_.empty() ? stopwatch.seconds() : 0};
    runner_.feed(batch.bytes);
  }
  runner_.submit();
  in_flight_.push_back(fed);
}

StepResult Feeder::collect() {
  StepResult result = runner_.collect();
  result.images = in_flight_.front().images;
  // A latency starts when the host has the batch.
  result.seconds += is_latency_ ? 0 : in_flight_.front().wait_seconds;
  result.input_wait_seconds += in_flight_.front().wait_seconds;
  in_flight_.pop_front();
  if (pipeline_) {
    pipeline_->release();
  }
  ++state_.step;
  state_.skipped_steps += result.skipped ? 1 : 0;
  state_.images += stride_;
  timed_images_ += batch_size_;
  wait_seconds_ += result.input_wait_seconds;
  return result;
}

void Feeder::drain() {
  while (!in_flight_.empty()) {
    collect();
  }
}

void Feeder::set_held(bool is_held) {
  if (pipeline_) {
    pipeline_->set_held(is_held);
  }
}

std::optional<DataPlace> Feeder::place() const {
  return pipeline_ ? std::optional(pipeline_->place()) : std::nullopt;
}

void Feeder::begin_timing() {
  before_timing_ = pipeline_ ? pipeline_->work() : PipelineWork{};
  timed_images_ = 0;
  wait_seconds_ = 0;
}

void Feeder::report_wait(double timed_seconds, record::Record& record) const {
  if (!pipeline_) {
    return;
  }
  record.input_wait_seconds = wait_seconds_ / static_cast<double>(record.step_seconds.size());
  const InputCost cost{timed_seconds, timed_images_, wait_seconds_,
                       pipeline_->work().since(before_timing_)};
  std::ranges::copy(input_notes(cost, record), std::back_inserter(record.notes));
}

void Feeder::report_skipped(record::Record& record) const {
  constexpr size_t kMaxNamed = 10;
  if (!pipeline_ || pipeline_->skipped().empty()) {
    return;
  }
  std::vector<std::string> named;
  for (const auto& [name, cause] : pipeline_->skipped()) {
    if (named.size() < kMaxNamed) {
      named.push_back(fmt::format("{} ({})", name, cause));
    }
  }
  const size_t count = pipeline_->skipped().size();
  const std::string note =
      fmt::format("Skipped {} image{} that did not decode: {}{}.", count, count == 1 ? "" : "s",
                  join(named, ", "), count > kMaxNamed ? " and more" : "");
  if (std::ranges::count(record.notes, note) == 0) {
    record.notes.push_back(note);
    record.skipped_images += static_cast<int64_t>(count);
  }
}

}  // namespace cnnbench
