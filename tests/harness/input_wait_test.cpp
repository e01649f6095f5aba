#include <gmock/gmock.h>

#include <chrono>
#include <mutex>
#include <thread>

#include "harness/benchmark.h"
#include "harness/steps/input_notes.h"
#include "models/net.h"

namespace cnnbench {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// In 10 s the run takes 1,000 images, each of 0.1 MB and 10 ms of a core, and waits for 6 s.
class InputNotes : public testing::Test {
 protected:
  InputNotes() {
    run.device.kind = "gpu";
    run.config.num_intra_threads = 4;
  }

  InputCost cost{.timed_seconds = 10,
                 .timed_images = 1000,
                 .wait_seconds = 6,
                 .work = {.images = 1000,
                          .bytes = 100'000'000,
                          .reading_seconds = 12,
                          .decoding_seconds = 9,
                          .cpu_seconds = 10,
                          .reading_threads = 4,
                          .decoding_threads = 1}};
  record::Record run;
};

TEST_F(InputNotes, SayWhatLimitsAGpuAndWhatWouldKeepUp) {
  EXPECT_THAT(input_notes(cost, run),
              ElementsAre("Decoding is the limit of the input, which read 10 MB/s and took 10 ms "
                          "of a core for each image, on 1 decoding thread. Without waiting, the "
                          "device would do 250 images/sec, which takes 25 MB/s and 3 cores for the "
                          "input alone."));
  cost.work.reading_seconds = 39;
  EXPECT_THAT(input_notes(cost, run), ElementsAre(HasSubstr("Reading is the limit")));
}

TEST_F(InputNotes, BeginAtThreePercent) {
  cost.wait_seconds = 0.31;
  EXPECT_EQ(input_notes(cost, run).size(), 1);
  cost.wait_seconds = 0.29;
  EXPECT_THAT(input_notes(cost, run), IsEmpty());
}

TEST_F(InputNotes, SayThatACpuLosesMoreThanItsWait) {
  run.device.kind = "cpu";
  EXPECT_THAT(input_notes(cost, run), ElementsAre(HasSubstr("would do at least 250 images/sec"),
                                                  HasSubstr("kept 1.00 cores busy")));
  cost.wait_seconds = 0;
  cost.work.cpu_seconds = 1.3;
  EXPECT_THAT(input_notes(cost, run), ElementsAre(HasSubstr("kept 0.13 cores busy")));
  cost.work.cpu_seconds = 1.1;
  EXPECT_THAT(input_notes(cost, run), IsEmpty());
}

TEST_F(InputNotes, SpeakOfNoNetworkForTheInputAlone) {
  run.device.kind = "cpu";
  run.config.input_only = true;
  EXPECT_THAT(input_notes(cost, run), ElementsAre(testing::EndsWith("on 1 decoding thread.")));
}

// This disk serves one read at a time, and sleeps for 10 ms in each.
class SlowDisk final : public ImageGroup {
 public:
  explicit SlowDisk(std::shared_ptr<const ImageGroup> images) : images_(std::move(images)) {}

  int64_t count() const override { return images_->count(); }
  std::string name(int64_t index) const override { return images_->name(index); }
  void read(int64_t index, Sample& sample) const override {
    const std::scoped_lock lock(mutex_);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    images_->read(index, sample);
  }

 private:
  std::shared_ptr<const ImageGroup> images_;
  mutable std::mutex mutex_;
};

class SlowSource final : public ImageSource {
 public:
  int64_t count() const override { return pixels_->count(); }
  std::shared_ptr<const ImageGroup> group(int64_t, std::optional<uint64_t>) const override {
    return disk_;
  }
  const ImageSet* resident_set() const override { return pixels_->resident_set(); }

 private:
  ImageSourcePointer pixels_ = resident_source(std::make_shared<ImageSet>(
      ImageSet{.height = 1, .width = 1, .channels = 3, .bytes = {1, 2, 3}, .labels = {0}}));
  std::shared_ptr<const ImageGroup> disk_ = std::make_shared<SlowDisk>(pixels_->group(0, {}));
};

// The reads sleep for 0.5 s in all, and nothing else has work to speak of.
TEST(InputWait, CountsTheTimeThatASlowDiskTakes) {
  const record::Record run =
      run_input_only({.name = "one", .graph = zoo::Net({.channels = 3}).classify(2)},
                     {.training = {.batch_size = 1, .input = {.stream = Normalisation{}}},
                      .num_batches = 50,
                      .num_warmup_batches = 0,
                      .data = {.stream = std::make_shared<SlowSource>()}},
                     {});
  EXPECT_GT(50 * run.input_wait_seconds.value_or(0), 0.1);
  EXPECT_THAT(run.notes, ElementsAre(HasSubstr("Reading is the limit")));
}

}  // namespace
}  // namespace cnnbench
