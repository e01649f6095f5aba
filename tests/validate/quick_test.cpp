#include "validate/quick.h"

#include <gmock/gmock.h>

#include "backend/cpu/cpu_backend.h"
#include "error/error.h"
#include "models/net.h"
#include "nvidia/nvidia_api.h"
#include "tests/support/tampered_backend.h"

namespace cnnbench {
namespace {

// All measurements in this file are invented. The published ones are those of published.tsv.
record::Record quick_run(const std::string& card, const std::string& precision, double speed,
                         int64_t batch_size = 64) {
  return {.config = {.model = "resnet50", .batch_size = batch_size, .precision = precision},
          .device = {.kind = "gpu", .name = card},
          .images_per_sec = speed,
          .step_flops = batch_size * 24'000'000'000};
}

// Its peaks are 11.3 TFLOP/s and 484 GB/s, and 209 images/sec are published for it.
QuickFacts healthy_1080_ti() {
  const std::string name = "NVIDIA GeForce GTX 1080 Ti";
  const nvidia::ManagedGpu managed{.max_sm_clock_mhz = 1582,
                                   .max_memory_clock_mhz = 5505,
                                   .power_limit_watts = 250,
                                   .default_power_limit_watts = 250};
  return {
      .card = {.on_gpu = true,
               .gpu = {nvidia::DriverGpu{name, 61, 0, "", "", 28, 1582000, 5505000, 352}, managed},
               .gemm = {{{GemmRate{4096, 9.07e12}}}},
               .memory_bytes_per_sec = {363e9},
               .readings = std::vector(20, nvidia::GpuReading{0, 1500, 5505, 70, 240, 0})},
      .runs = {quick_run(name, "fp32", 209)}};
}

void set_quick_reasons(QuickFacts& facts, uint64_t bits) {
  for (nvidia::GpuReading& reading : facts.card.readings) {
    reading.clock_reasons = bits;
  }
}

void become_cpu(QuickFacts& facts) {
  facts.card = {};
  facts.runs[0].device = {.kind = "cpu", .name = "AMD EPYC"};
}

struct QuickCase {
  const char* name;
  void (*change)(QuickFacts&);
  const char* outcome;
  const char* phrase;
};

// NOLINTBEGIN(bugprone-unchecked-optional-access): healthy_1080_ti sets them all.
const std::vector<QuickCase> kQuickCases = {
    {"healthy", [](QuickFacts&) {}, "normal",
     "This looks normal: resnet50 in fp32 reaches 100% of the published 209 images/sec, fp32 "
     "matrix products reach 80% of the card's peak of 11.3 TFLOP/s, and memory copies reach 75% of "
     "the card's peak of 484 GB/s."},
    {"at its ordinary power cap",
     [](QuickFacts& facts) { set_quick_reasons(facts, nvidia::nvml::kPowerCap); }, "normal",
     "This looks normal"},
    {"just above the margin", [](QuickFacts& facts) { facts.runs[0].images_per_sec = 157; },
     "normal", "75% of the published"},
    {"just below the margin", [](QuickFacts& facts) { facts.runs[0].images_per_sec = 155; }, "slow",
     "This does not look normal: resnet50 in fp32 reaches 74% of the published 209 images/sec. By "
     "contrast, fp32 matrix"},
    {"slow with no cause", [](QuickFacts& facts) { facts.card.memory_bytes_per_sec.value = 121e9; },
     "slow", "No cause was found"},
    {"slow and hot",
     [](QuickFacts& facts) {
       facts.card.gemm[0].value->flops_per_sec = 3e12;
       set_quick_reasons(facts, nvidia::nvml::kSoftwareThermal);
     },
     "slow", "The likely cause is that heat slowed the card in 100% of the readings"},
    {"slow and shared",
     [](QuickFacts& facts) {
       facts.runs[0].images_per_sec = 100;
       facts.card.gpu.nvml->reading.process_ids = {42};
     },
     "slow", "in use before the run, by PID 42"},
    {"fast under a lowered power limit",
     [](QuickFacts& facts) {
       facts.card.gpu.nvml->power_limit_watts = 200;
       set_quick_reasons(facts, nvidia::nvml::kPowerCap);
     },
     "disturbed", "may be lower than normal, because a power limit of 200 W"},
    {"spilled", [](QuickFacts& facts) { facts.runs[0].spilled_bytes = 1 << 30; }, "disturbed",
     "into system memory"},
    {"nothing published", [](QuickFacts& facts) { facts.runs[0].device.name = "Tesla P40"; },
     "normal",
     "484 GB/s. No figure is published for these models on it, so their own speeds are not "
     "judged."},
    {"nothing published, and the model crawls",
     [](QuickFacts& facts) { facts.runs = {quick_run("Tesla P40", "fp32", 19)}; }, "slow",
     "resnet50 in fp32 reaches 4% of the card's peak"},
    {"an unknown card",
     [](QuickFacts& facts) {
       facts.runs[0].device.name = "Prototype";
       facts.card.gpu.cuda->clock_khz = facts.card.gpu.cuda->memory_clock_khz = 0;
     },
     "unknown", "no published figure and no peak is known for this card"},
    {"a CPU", become_cpu, "unknown", "There is nothing to judge these speeds by"},
    {"a busy CPU",
     [](QuickFacts& facts) {
       become_cpu(facts);
       facts.runs[0].cpu_wait_share = 0.4;
     },
     "disturbed", "waiting for a core up to 40% of the time"},
    {"suspended", [](QuickFacts& facts) { facts.runs[0].suspended_seconds = 9; }, "disturbed",
     "suspended for about 9 s"},
    {"interrupted", [](QuickFacts& facts) { facts.is_interrupted = true; }, "incomplete",
     "nothing is judged"},
    {"wrong", [](QuickFacts& facts) { facts.wrong_result = "in fp32, conv1 is off"; }, "wrong",
     "computes wrongly, so nothing was timed: in fp32, conv1 is off."},
};
// NOLINTEND(bugprone-unchecked-optional-access)

TEST(Quick, EachMachineGetsItsSentence) {
  for (const QuickCase& machine : kQuickCases) {
    SCOPED_TRACE(machine.name);
    QuickFacts facts = healthy_1080_ti();
    machine.change(facts);
    const QuickVerdict verdict = judge_quick_facts(facts);
    EXPECT_STREQ(to_string(verdict.outcome), machine.outcome);
    EXPECT_THAT(verdict.sentence, testing::HasSubstr(machine.phrase));
    if (verdict.outcome == QuickVerdict::Outcome::kNormal) {
      EXPECT_THAT(verdict.bases, testing::Not(testing::IsEmpty()));
      for (const QuickBasis& basis : verdict.bases) {
        EXPECT_THAT(verdict.sentence, testing::HasSubstr(basis.clause));
      }
    }
  }
}

TEST(Quick, ThePublishedFigureIsThatOfTheNearestBatch) {
  const auto published = [](const char* card, const char* precision, int64_t batch_size) {
    return nearest_published(quick_run(card, precision, 1, batch_size))
        .value_or(report::Published{})
        .images_per_sec;
  };
  EXPECT_EQ(published("NVIDIA GeForce RTX 4090", "fp16", 32), 1688.03);
  EXPECT_EQ(published("NVIDIA GeForce RTX 4090", "fp16", 512), 1301);
  EXPECT_EQ(published("NVIDIA H100 PCIe", "fp16", 64), 1866);
  EXPECT_EQ(published("NVIDIA H200", "tf32", 64), 2260);
  EXPECT_EQ(published("NVIDIA H200", "bf16", 64), 0);
}

// A GPU that refuses what the CUDA back end refuses.
class PrecisionsOnly : public Backend {
 public:
  explicit PrecisionsOnly(int capability) : is_ampere_(capability >= 80) {}

  const DeviceInfo& device() const override { return device_; }
  Precision default_precision() const override {
    return is_ampere_ ? Precision::kTf32 : Precision::kFp32;
  }
  void require(Precision precision) const override {
    if (precision == Precision::kBf16 && !is_ampere_) {
      refuse("no bf16");
    }
  }
  size_t min_memory(const Plan&, const PrepareOptions&) const override { return 0; }
  std::unique_ptr<Executable> prepare(const Plan&, const PrepareOptions&) override {
    return nullptr;
  }

 private:
  bool is_ampere_;
  DeviceInfo device_{.kind = DeviceKind::kGpu};
};

TEST(Quick, SixteenBitsAreTimedOnlyOnTensorCores) {
  using enum Precision;
  const auto precisions = [](const char* name, int capability) {
    const nvidia::Gpu gpu{nvidia::DriverGpu{name, capability, 0, "", "", 30, 1500000}};
    return fast_precisions(PrecisionsOnly(capability), &gpu);
  };
  EXPECT_THAT(precisions("Tesla P40", 61), testing::ElementsAre(kFp32));
  EXPECT_THAT(precisions("GeForce GTX 1660", 75), testing::ElementsAre(kFp32));
  EXPECT_THAT(precisions("Tesla T4", 75), testing::ElementsAre(kFp32, kFp16));
  EXPECT_THAT(precisions("H100 PCIe", 90), testing::ElementsAre(kTf32, kFp16, kBf16));
}

TEST(Quick, ADeviceThatComputesWronglyIsNotTimed) {
  const auto cpu = open_cpu_backend(1);
  const ChosenDevice faulty{support::tampered(
      *cpu, [](const Plan&, const Op&, TensorId, std::vector<float>& values) { values[0] += 1; })};
  const QuickWork work{{.name = "one", .graph = zoo::Net({.channels = 3}).classify(2)},
                       {.batch_size = 2}};
  const QuickFacts facts = gather_quick_facts(
      faulty, {work, {work}},
      {[](const std::string&, double) {}, [](const Advance&, const std::string&, double) {},
       [](const record::Record&) {}, [] { return false; }});
  EXPECT_THAT(facts.wrong_result, testing::StartsWith("in fp32, "));
  EXPECT_THAT(facts.runs, testing::IsEmpty());
}

}  // namespace
}  // namespace cnnbench
