#include "record/record_json.h"

#include <gmock/gmock.h>

#include <cmath>

#include "error/error.h"

namespace cnnbench::record {
namespace {

using ::testing::HasSubstr;

std::string min_record_with(const std::string& members) {
  return R"({"format": 1, "complete": true, "config": {"model": "m", "batch_size": 8},
             "device": {"kind": "cpu"}, "images_per_sec": 2.5)" +
         members + "}";
}

std::string refusal_of_record(const std::string& text) {
  try {
    parse_record(text);
  } catch (const Error& error) {
    return error.what();
  }
  return "accepted";
}

TEST(RecordJson, ReadsBackWhatWasWritten) {
  Record record{
      .complete = true,
      .config = {.model = "m", .batch_size = 8, .optimizer_settings = {.init_learning_rate = 0.1}},
      .device = {.kind = "gpu", .compute_capability = "6.1", .sm_count = 30},
      .environment = {.libraries = {{"driver", "550.1"}, {"cuDNN", "9.8"}}},
      .images_per_sec = 1 / 3.0,
      .step_seconds = {0.1, 0.2},
      .loss = {7, INFINITY},
      .layers = {{"c1", "conv", 1e-3, 2e-3, 1LL << 40, 7, {"a", "b"}}},
      .telemetry = {{.seconds = 1, .temperature_c = 0, .throttle_reasons = {"power"}}},
      .failure = Failure{4, "too big"}};
  const Record read = parse_record(record_text(record));
  EXPECT_EQ(record_text(read), record_text(record));
  EXPECT_EQ(read.images_per_sec, 1 / 3.0);
  EXPECT_EQ(read.environment.libraries, record.environment.libraries);
  EXPECT_EQ(read.layers.at(0).flops, 1LL << 40);
  EXPECT_EQ(read.telemetry.at(0).temperature_c, 0);
  EXPECT_EQ(read.telemetry.at(0).power_watts, std::nullopt);
}

TEST(RecordJson, LeavesOutWhatIsNotSet) {
  const std::string text = record_text({});
  for (const char* key : {"telemetry", "failure", "compute_capability", "largest_batch"}) {
    EXPECT_THAT(text, ::testing::Not(HasSubstr(key)));
  }
}

TEST(RecordJson, IgnoresUnknownKeysAndDefaultsAbsentOnes) {
  const Record record = parse_record(min_record_with(R"(, "later": {"x": [1]}, "notes": null)"));
  EXPECT_EQ(record.config.batch_size, 8);
  EXPECT_FALSE(record.config.forward_only);
  EXPECT_TRUE(record.notes.empty());
}

TEST(RecordJson, NamesWhatIsWrong) {
  const std::pair<std::string, const char*> cases[] = {
      {R"({"format": 2})", "format 2 by a newer cnnbench"},
      {R"({"format": 1, "layers": []})", "not the record of a run"},
      {"[1]", "not the record of a run"},
      {R"({"format": 1, "images_per_sec": 1, "complete": true, "config": {"model": "m"}})",
       "'config.batch_size' is missing"},
      {min_record_with(R"(, "step_seconds": [1, -1])"), "'step_seconds' must be"},
      {min_record_with(R"(, "step_flops": 1e30)"), "'step_flops' must be a whole number"},
      {min_record_with(R"(, "layers": [{"name": 3}])"), "'layers.name' must be text"},
      {min_record_with("").substr(0, 40), "not valid JSON"}};
  for (const auto& [text, phrase] : cases) {
    EXPECT_THAT(refusal_of_record(text), HasSubstr(phrase));
  }
}

}  // namespace
}  // namespace cnnbench::record
