#include "validate/validation.h"

#include <gmock/gmock.h>

#include <bit>

#include "backend/cpu/cpu_backend.h"
#include "tests/support/tampered_backend.h"
#include "validate/doctor.h"

namespace cnnbench {
namespace {

// These figures are invented.
ValidationFacts healthy_p40() {
  const nvidia::ManagedGpu managed{.busy_percent = 0,
                                   .max_sm_clock_mhz = 1531,
                                   .max_memory_clock_mhz = 3615,
                                   .power_limit_watts = 250,
                                   .default_power_limit_watts = 250,
                                   .best_link = {3, 16},
                                   .ecc_errors = nvidia::EccErrors{}};
  const record::Record run{.config = {.model = "resnet50", .batch_size = 64, .precision = "fp32"},
                           .images_per_sec = 150,
                           .step_flops = 64 * 24'000'000'000};
  return {
      .on_gpu = true,
      .gpu = {nvidia::DriverGpu{"Tesla P40", 61, 0, "", "", 30, 1531000, 3615000, 384}, managed},
      .step = {CheckResult{.tensors = 9}},
      .memory = {MemoryTest{1000, 1000}},
      .gemm = {{{GemmRate{4096, 9e12}},
                {.problem = "no tf32", .status = Status::kBadInput},
                {GemmRate{4096, 8e12}},
                {.problem = "no bf16", .status = Status::kBadInput}}},
      .memory_bytes_per_sec = {270e9},
      .host_copies = {HostCopies{12e9, 12e9}},
      .run = {run},
      .burn_in = {BurnIn{std::vector(30, 0.1), 3, 1e12}},
      .readings = std::vector(20, nvidia::GpuReading{0, 1500, 3615, 70, 200, 0, {3, 16}, {7}}),
      .gpu_after = managed};
}

// NOLINTBEGIN(bugprone-unchecked-optional-access): healthy_p40 sets them all.
struct Rig : ValidationFacts {
  Floors floors{};

  nvidia::ManagedGpu& card() { return *gpu.nvml; }
  nvidia::ManagedGpu& card_after() { return *gpu_after; }
  void set_fp32(double flops_per_sec) { gemm[0].value->flops_per_sec = flops_per_sec; }

  template <class T, class Value>
  void read(T nvidia::GpuReading::*sensor, Value value) {
    for (nvidia::GpuReading& reading : readings) {
      reading.*sensor = value;
    }
  }
  void set_reasons(uint64_t bits) { read(&nvidia::GpuReading::clock_reasons, bits); }
  void set_link(nvidia::PcieLink link) { read(&nvidia::GpuReading::link, link); }
  void set_clock(double mhz) { read(&nvidia::GpuReading::sm_clock_mhz, mhz); }
};

struct JudgedRig {
  int exit_status;
  std::string remarks;  // every check that warns, fails or prevents a pass
  std::string phrase;
  std::function<void(Rig&)> change;
};

void expect_judgements(const std::vector<JudgedRig>& rigs) {
  for (const auto& [exit_status, remarks, phrase, change] : rigs) {
    Rig rig{healthy_p40()};
    change(rig);
    const report::Findings findings{"validate", judge_facts(rig, rig.floors)};
    std::string found;
    std::string details;
    for (const report::Finding& check : findings.checks) {
      details += check.detail + "\n";
      if (check.outcome == report::Outcome::kWarn || check.exit_status != Status::kSuccess) {
        found += (found.empty() ? "" : ", ") + check.name + " " + to_string(check.outcome);
      }
    }
    EXPECT_EQ(found, remarks) << phrase;
    EXPECT_EQ(findings.exit_status(), exit_status) << phrase;
    EXPECT_EQ(findings.verdict() == "pass", exit_status == 0) << phrase;
    EXPECT_THAT(details, testing::HasSubstr(phrase));
  }
}

// clang-format off
TEST(Validation, PassesHealthyMachinesThatLookOdd) {
  expect_judgements({
    {0, "", "77% of 11.8 TFLOP/s", [](Rig&) {}},
    {0, "", "gen 3 x16 under load", [](Rig& r) { r.card().reading.link = r.readings[0].link = {1, 16}; }},
    {0, "", "gen 3 x8 under load", [](Rig& r) { r.set_link({3, 8}); r.host_copies = {HostCopies{5e9, 5e9}}; }},
    {0, "", "is ordinary", [](Rig& r) { r.set_reasons(0x4); r.set_clock(700); r.set_fp32(4.5e12); }},
    {0, "", "limit of 200 W", [](Rig& r) { r.card().power_limit_watts = 200; }},
    {0, "", "nothing else", [](Rig& r) { r.card().used_bytes = 400 << 20; r.card().busy_percent = 3; }},
    {0, "", "nothing else", [](Rig& r) { r.card().busy_percent = 100; }},
    {0, "", "no slowdown for heat", [](Rig& r) { r.readings[3].clock_reasons = 0x20 | 0x1; }},
    {0, "", "no new memory errors", [](Rig& r) { r.card().ecc_errors = r.card_after().ecc_errors = {5, 0}; }},
    {0, "", "NVML", [](Rig& r) { r.gpu.nvml.reset(); r.readings.clear(); }},
    {0, "", "MIG instance", [](Rig& r) { r.card().is_mig = true; r.gpu.cuda->sm_count = 4; r.set_fp32(1.2e12); }},
    {0, "", "is licensed", [](Rig& r) { r.card().virtualization = nvidia::Virtualization::kVirtualGpu;
                                        r.card().licence = nvidia::Licence::kHeld; }}});
}

TEST(Validation, FailsWrongAnswersAndBrokenSpeeds) {
  expect_judgements({
    {1, "training_step fail", "layer conv3", [](Rig& r) { r.step.value->failures = {"layer conv3"}; }},
    {1, "memory_pattern fail", "1 word read back wrong", [](Rig& r) { r.memory.value->wrong_words = 1; }},
    {1, "burn_in fail", "other bits", [](Rig& r) { r.burn_in.value->mismatch = "value 3"; }},
    {1, "model_speed fail", "NaN", [](Rig& r) { r.run = {.problem = "NaN", .status = Status::kFailed}; }},
    {3, "burn_in fail", "hangs", [](Rig& r) { r.burn_in = {.problem = "hangs", .status = Status::kDevice}; }},
    {1, "gemm_fp32 fail", "33% of", [](Rig& r) { r.set_fp32(3.9e12); }},
    {0, "gemm_fp32 warn", "34% of", [](Rig& r) { r.set_fp32(3.95e12); }},
    {1, "memory_bandwidth fail", "29% of 347.0 GB/s", [](Rig& r) { r.memory_bytes_per_sec = {100e9}; }},
    {1, "gemm_fp32 fail, power warn, clocks warn", "Likely cause: the system applied the power brake",
     [](Rig& r) { r.set_reasons(0x88); r.set_clock(382); r.set_fp32(2e12); }},
    {1, "licence fail", "20 minutes", [](Rig& r) { r.card().licence = nvidia::Licence::kMissing; }},
    {1, "licence fail", "20 minutes", [](Rig& r) { r.card_after().licence = nvidia::Licence::kMissing; }},
    {1, "ecc fail", "uncorrected", [](Rig& r) { r.card_after().ecc_errors = {0, 1}; }},
    {1, "ecc fail", "spare memory rows", [](Rig& r) { r.card_after().remapping_failed = true; }},
    {1, "model_speed fail", "below the floor of 151", [](Rig& r) { r.floors.images_per_sec = 151; }},
    {0, "", "above the floor of 150", [](Rig& r) { r.floors.images_per_sec = 150; }},
    {1, "pcie_link fail", "narrower", [](Rig& r) { r.set_link({3, 8}); r.floors.pcie_width = 16; }}});
}

TEST(Validation, OnlyWarnsOfWhatNoCardHasCalibrated) {
  expect_judgements({
    {0, "heat warn", "airflow", [](Rig& r) { r.set_reasons(0x20); }},
    {0, "power warn", "-pl 250", [](Rig& r) { r.set_reasons(0x4); r.card().power_limit_watts = 125; }},
    {0, "power warn", "slowed itself", [](Rig& r) { r.set_reasons(0x8); }},
    {0, "clocks warn", "645 of 1531", [](Rig& r) { r.set_clock(645); }},
    {0, "clocks warn", "405 of 3615", [](Rig& r) { r.read(&nvidia::GpuReading::memory_clock_mhz, 405); }},
    {0, "pcie_link warn", "riser", [](Rig& r) { r.set_link({3, 1}); r.host_copies = {HostCopies{8e8, 8e8}}; }},
    {0, "pcie_link warn", "gen 1 x16 under", [](Rig& r) { r.set_link({1, 16}); }},
    {0, "host_copies warn", "0.8 GB/s back", [](Rig& r) { r.host_copies = {HostCopies{12e9, 8e8}}; }},
    {0, "gemm_fp16 warn", "no tensor cores", [](Rig& r) { r.gemm[2].value->flops_per_sec = 1.8e11; }},
    {0, "model_speed warn", "20.0 images/sec", [](Rig& r) { r.run.value->images_per_sec = 20; }},
    {0, "ecc warn", "corrected memory errors during the run: 2", [](Rig& r) { r.card_after().ecc_errors = {2, 0}; }},
    {0, "steady_speed warn", "80%", [](Rig& r) { std::fill_n(r.burn_in.value->step_seconds.begin(), 12, 0.08); }},
    {0, "neighbours warn", "during the run", [](Rig& r) { r.readings[9].process_ids = {7, 8}; }},
    {0, "neighbours warn", "not visible", [](Rig& r) { r.card().used_bytes = size_t{5} << 30; }},
    {0, "gemm_fp32 warn, neighbours warn", "PID 31794",
     [](Rig& r) { r.card().reading.process_ids = {31794}; r.card().busy_percent = 90; r.set_fp32(2e12); }},
    {1, "gemm_fp32 fail, neighbours warn", "PID 31794",
     [](Rig& r) { r.card().reading.process_ids = {31794}; r.card().busy_percent = 0;
                  r.readings[9].process_ids = {31794, 8}; r.set_fp32(2e12); }},
    {0, "gemm_fp32 warn", "the card is shared",
     [](Rig& r) { r.card().virtualization = nvidia::Virtualization::kVirtualGpu; r.set_fp32(2e12); }}});
}

TEST(Validation, NeverPassesWhatDidNotRun) {
  expect_judgements({
    {4, "memory_pattern skip", "only 0 B", [](Rig& r) { r.memory.value->tested_bytes = 0; }},
    {4, "training_step skip", "no room", [](Rig& r) { r.step = {.problem = "no room", .status = Status::kOutOfMemory}; }},
    {1, "burn_in skip", "no step", [](Rig& r) { r.burn_in = {BurnIn{}}; }},
    {1, "gemm_fp32 skip", "nothing was measured", [](Rig& r) { r.gemm[0] = {}; }},
    {1, "model_speed skip", "nothing was measured", [](Rig& r) { r.run = {}; r.floors.images_per_sec = 1; }},
    {1, "pcie_link skip", "does not give its link", [](Rig& r) { r.set_link({}); r.floors.pcie_width = 8; }}});
}
// clang-format on
// NOLINTEND(bugprone-unchecked-optional-access)

void ignore_progress(const std::string& /*activity*/) {}

// Flips one bit of a tensor's last value, in the step of this number.
BurnIn burn_in_with_flip(const std::string& tensor, int at_step, int bit) {
  const auto cpu = open_cpu_backend(1);
  int step = 0;
  const auto faulty =
      support::tampered(*cpu, [&](const Plan& plan, const Op&, TensorId id, auto& values) {
        if (plan.tensors[id].name == tensor && step++ == at_step) {
          values.back() = std::bit_cast<float>(std::bit_cast<uint32_t>(values.back()) ^ 1U << bit);
        }
      });
  return burn_in(*faulty, {.side = 4, .channels = 8}, 0, ignore_progress, [] {});
}

TEST(BurnIn, FailsOnOneFlippedBit) {
  EXPECT_EQ(burn_in_with_flip("", 0, 0).mismatch, "");
  const BurnIn flipped = burn_in_with_flip("grad.conv2.weight", 2, 0);
  EXPECT_THAT(flipped.mismatch, testing::StartsWith("value 575 of grad.conv2.weight"));
  EXPECT_EQ(flipped.step_seconds.size(), 2);
  EXPECT_NE(burn_in_with_flip("grad.conv2.weight", 0, 0).mismatch, "");
  EXPECT_NE(burn_in_with_flip("conv2.weight", 3, 0).mismatch, "");
  EXPECT_NE(burn_in_with_flip("relu3", 3, 29).mismatch, "");
}

// Words in which the last one has a bit that is stuck at `stuck`.
class StuckMemory : public Probe, public MemoryBlock {
 public:
  explicit StuckMemory(uint32_t stuck) : stuck_(stuck) {}

  double exponentiate(std::span<const float>, std::span<float>, int) override { return 0; }
  double copy_seconds(Route, size_t, int) override { return 0; }
  std::unique_ptr<MemoryBlock> claim(uint32_t words) override {
    if (claims_++ == 2) {
      fail(Status::kOutOfMemory, "no more");
    }
    auto block = std::make_unique<StuckMemory>(stuck_);
    block->last_ = words - 1;
    return block;
  }
  void write(kernels::Pattern pattern) override { word_ = (pattern.word(last_) & ~1U) | stuck_; }
  uint64_t wrong_words(kernels::Pattern pattern) override { return word_ != pattern.word(last_); }

 private:
  uint32_t stuck_;
  uint32_t last_ = 0;
  uint32_t word_ = 0;
  int claims_ = 0;
};

TEST(MemoryTest, SeesABitStuckEitherWayInEveryBlockThatItGets) {
  for (const uint32_t stuck : {0, 1}) {
    StuckMemory memory(stuck);
    const MemoryTest test = test_memory(memory, size_t{1} << 30, ignore_progress);
    EXPECT_EQ(test.tested_bytes, size_t{1} << 29);
    EXPECT_EQ(test.wrong_words, 4);
  }
}

TEST(MemoryTest, CountsEveryWordOfTheHostThatDiffers) {
  const auto probe = open_cpu_probe(2);
  const auto block = probe->claim(1001);
  block->write({5, false});
  EXPECT_EQ(block->wrong_words({5, false}), 0);
  EXPECT_EQ(block->wrong_words({5, true}), 1001);
  EXPECT_EQ(block->wrong_words({6, false}), 1001);
}

TEST(Doctor, FailsADeviceThatMultipliesWrongly) {
  const auto cpu = open_cpu_backend(1);
  const ChosenDevice device{support::tampered(
      *cpu, [](const Plan&, const Op&, TensorId, auto& values) { values[0] += 1; })};
  report::Findings findings;
  try_small_jobs(device, findings);
  EXPECT_EQ(findings.exit_status(), 1);
  EXPECT_THAT(findings.checks[0].detail, testing::HasSubstr("[[23,28],[49,64]], not [[22,28]"));
}

}  // namespace
}  // namespace cnnbench
