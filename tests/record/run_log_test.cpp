#include "record/run_log.h"

#include <gtest/gtest.h>

#include <random>

#include "error/error.h"
#include "record/record_json.h"
#include "tests/support/mutations.h"
#include "text/words.h"

namespace cnnbench::record {
namespace {

constexpr const char* kHorovodLog =
    "python tf_cnn_benchmarks.py --model=resnet50 --batch_size=64\nModel: resnet50\n"
    "Batch size: 256 global\n 64 per device\n"
    "Devices: ['horovod/gpu:0', 'horovod/gpu:1', 'horovod/gpu:2', 'horovod/gpu:3']\n"
    "Step\tImg/sec\n10\timages/sec: 150.0 +/- 0.1 (jitter = 0.4)\t7.5\nKilled\n"
    "total images/sec: 600.00\n";

TEST(RunLog, AStepOfHorovodTakesOneRanksBatchAtOneRanksSpeed) {
  EXPECT_NEAR(parse_run_log(kHorovodLog).at(0).step_seconds.at(9), 64 / 150.0, 1e-9);
}

TEST(RunLog, AMutatedLogIsRefusedOrGivesRecordsThatReadBack) {
  support::fuzz(kHorovodLog, [](const std::string& text) {
    for (const Record& run : parse_run_log(text)) {
      EXPECT_NO_THROW(parse_record(record_text(run))) << text;
    }
  });
}

TEST(RunLog, ShuffledAndDamagedLinesGivePossibleRunsOrARefusal) {
  const std::vector<std::string> lines = split(kHorovodLog, '\n');
  int read = 0;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    std::string text;
    for (int i = 0; i < 14; ++i) {
      std::string line = lines[random() % lines.size()] + "\n";
      text += random() % 4 == 0 ? line.replace(random() % line.size(), 1, random() % 3, '9') : line;
    }
    std::vector<Record> runs;
    try {
      runs = parse_run_log(text);
    } catch (const Error& error) {
      EXPECT_EQ(error.status(), Status::kBadInput);
    }
    for (const Record& run : runs) {
      ++read;
      EXPECT_NO_THROW(parse_record(record_text(run))) << text;
    }
  }
  EXPECT_GT(read, 1000);
}

}  // namespace
}  // namespace cnnbench::record
