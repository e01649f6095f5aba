#include <gtest/gtest.h>

#include "cli/command_line.h"
#include "commands/shared/job.h"
#include "harness/config_record.h"
#include "record/record_json.h"
#include "text/json_text.h"

// Only a GPU trains in fp16, so these flags cannot be tested by running the program.
namespace cnnbench::commands {
namespace {

record::Config config_in(Precision precision, const std::vector<std::string>& words) {
  const Model model;
  JobOptions job;
  const cli::Program program{"test",
                             {{.flags = device_flags(job.device) + training_flags(job.training)}}};
  parse_command_line(program, words, program);
  Training training = read_training(job.training, model);
  training.precision = precision;
  return config_record(model, {training}, 0);
}

TEST(LossScaleFlags, AbsentOrZeroIsAFixedScaleOf128) {
  for (const char* word : {"--use_fp16", "--fp16_loss_scale=0"}) {
    const record::Config config = config_in(Precision::kFp16, {word});
    EXPECT_EQ(config.optimizer_settings.fp16_loss_scale, 128);
    EXPECT_FALSE(config.optimizer_settings.fp16_enable_auto_loss_scale);
  }
}

TEST(LossScaleFlags, ReachTheRecordInFp16Alone) {
  const std::vector<std::string> words = {"--fp16_loss_scale=1024", "--fp16_enable_auto_loss_scale",
                                          "--fp16_inc_loss_scale_every_n=50"};
  const record::Config config = config_in(Precision::kFp16, words);
  EXPECT_EQ(config.optimizer_settings.fp16_loss_scale, 1024);
  EXPECT_TRUE(config.optimizer_settings.fp16_enable_auto_loss_scale);
  EXPECT_EQ(config.optimizer_settings.fp16_inc_loss_scale_every_n, 50);
  EXPECT_FALSE(
      record::as_json(record::Record{.config = config_in(Precision::kBf16, words)})["config"]
          .contains("fp16_loss_scale"));
}

}  // namespace
}  // namespace cnnbench::commands
