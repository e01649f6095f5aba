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
      .gpu_after = managed,
      .machine = nvidia::GpuMachine{},
      .xids = {std::vector<int>(), std::vector<int>()}};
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
  void set_watts(double watts) { read(&nvidia::GpuReading::power_watts, watts); }
  void set_bridges(const std::vector<nvidia::PcieLink>& links) {
    gpu.pci = nvidia::PciCard{.upstream_links = links};
  }

  void become(const nvidia::DriverGpu& other, double fp32, double fp16) {
    gpu.cuda = other;
    card().max_sm_clock_mhz = other.clock_khz / 1e3;
    set_fp32(fp32);
    gemm[2].value->flops_per_sec = fp16;
    run.value->config.batch_size = 8;
  }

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
    {0, "", "at the 1000 MHz that its power cap allows", [](Rig& r) {
       r.become({"NVIDIA L4", 89, 0, "", "", 58, 2040000, 6251000, 192}, 9.5e12, 55e12);
       r.card().power_limit_watts = r.card().default_power_limit_watts = 72;
       r.set_reasons(0x4); r.set_watts(70); r.set_clock(1000); }},
    {0, "", "90% of 158.1 TFLOP/s", [](Rig& r) { r.become({"NVIDIA H20", 90, 0, "", "", 78, 1980000, 3615000, 384}, 32e12, 142e12); }},
    {0, "", "of 1070.5 TFLOP/s", [](Rig& r) { r.become({"NVIDIA H200", 90, 0, "", "", 132, 1980000, 3615000, 384}, 50e12, 700e12); }},
    {0, "", "no tensor cores", [](Rig& r) { r.become({"NVIDIA T1000", 75, 0, "", "", 14, 1395000, 5001000, 128, 0, "", 0, 0x1fb0}, 2e12, 2e12); }},
    {0, "", "90% of what gen 4 x8, the narrowest link above the card, carries", [](Rig& r) {
       r.card().best_link = {5, 16}; r.set_link({5, 16}); r.set_bridges({{5, 16}, {4, 8}}); r.host_copies = {HostCopies{14.2e9, 14.2e9}}; }},
    {0, "", "of what gen 3 x16 carries", [](Rig& r) { r.set_bridges({{1, 1}}); }},
    {0, "", "12 of 18 NVLinks are up, which is all", [](Rig& r) { r.gpu.cuda->name = "NVIDIA H100 PCIe"; r.card_after().nvlinks_up = 12; r.card_after().nvlinks_down = 6; }},
    {0, "", "12 of 18 NVLinks are up, which is all", [](Rig& r) { r.gpu.cuda->name = "NVIDIA H100 NVL"; r.card_after().nvlinks_up = 12; r.card_after().nvlinks_down = 6; }},
    {0, "", "as without a bridge", [](Rig& r) { r.card_after().nvlinks_down = 4; }},
    {0, "", "no hardware fault in the log", [](Rig& r) { r.xids.since_boot = {13, 31, 43}; }},
    {0, "", "ECC is off", [](Rig& r) { r.card().has_ecc_on = false; r.floors.fails_on_warning = true; }},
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
    {1, "gemm_fp32 fail, power fail, clocks warn", "Likely cause: the system applied the power brake",
     [](Rig& r) { r.set_reasons(0x88); r.set_clock(382); r.set_fp32(2e12); }},
    {1, "licence fail", "20 minutes", [](Rig& r) { r.card().licence = nvidia::Licence::kMissing; }},
    {1, "licence fail", "20 minutes", [](Rig& r) { r.card_after().licence = nvidia::Licence::kMissing; }},
    {1, "ecc fail", "uncorrected", [](Rig& r) { r.card_after().ecc_errors = {0, 1}; }},
    {1, "ecc fail", "spare memory rows", [](Rig& r) { r.card_after().remapping_failed = true; }},
    {1, "heat fail, power fail, clocks warn", "at up to 96 C", [](Rig& r) { r.set_reasons(0xc8); r.set_clock(544); r.read(&nvidia::GpuReading::temperature_c, 96); }},
    {1, "heat fail, clocks warn", "airflow", [](Rig& r) { r.set_reasons(0x20); r.set_clock(544); }},
    {1, "heat fail, clocks warn", "45 C: a temperature sensor or the firmware", [](Rig& r) { r.set_reasons(0x20); r.set_clock(210); r.read(&nvidia::GpuReading::temperature_c, 45); }},
    {1, "power fail, clocks warn", "the hardware slows this card", [](Rig& r) { r.set_reasons(0x4); r.set_clock(210); r.set_watts(600); }},
    {1, "power fail", "slowed itself", [](Rig& r) { r.set_reasons(0x8); }},
    {1, "gemm_fp32 fail, power warn, clocks warn", "drew only 70", [](Rig& r) { r.set_reasons(0x4); r.set_clock(600); r.set_watts(70); r.set_fp32(3.5e12); }},
    {3, "all_cards fail", "GPU 1 is lost", [](Rig& r) { r.machine->nvml.broken_gpus = {"GPU 1 is lost"}; }},
    {1, "ecc fail", "400 rows", [](Rig& r) { r.card().remapped_rows = {0, 400}; }},
    {1, "ecc fail", "60 pages", [](Rig& r) { r.card().retired_pages = 60; }},
    {1, "ecc fail", "needs a reset", [](Rig& r) { r.card().ecc_errors.reset(); r.card().remapping_pending = true; }},
    {1, "ecc fail", "SRAM", [](Rig& r) { r.card().sram_threshold_exceeded = true; }},
    {1, "ecc fail", "asks for a reboot", [](Rig& r) { r.card_after().recovery = nvidia::Recovery::kReboot; }},
    {1, "ecc fail", "since the last reset: 3", [](Rig& r) { r.card().ecc_errors = r.card_after().ecc_errors = {0, 3}; }},
    {1, "ecc fail", "during the run: 1", [](Rig& r) { r.card().lifetime_ecc_errors = {0, 4}; r.card_after().lifetime_ecc_errors = {0, 5}; }},
    {1, "ecc fail", "--require_ecc", [](Rig& r) { r.card().has_ecc_on = false; r.floors.requires_ecc = true; }},
    {1, "xid fail", "Xid 48", [](Rig& r) { r.xids.during = std::vector{48}; }},
    {1, "nvlink fail", "more were before", [](Rig& r) { r.card().nvlinks_up = 4; r.card_after().nvlinks_down = 4; }},
    {1, "expected_gpu fail", "'Tesla P40'", [](Rig& r) { r.floors.gpu_name = "A100"; }},
    {1, "model_speed fail", "below the floor of 151", [](Rig& r) { r.floors.images_per_sec = 151; }},
    {0, "", "above the floor of 150", [](Rig& r) { r.floors.images_per_sec = 150; }},
    {1, "pcie_link fail", "narrower", [](Rig& r) { r.set_link({3, 8}); r.floors.pcie_width = 16; }}});
}

TEST(Validation, OnlyWarnsOfWhatNoCardHasCalibrated) {
  expect_judgements({
    {0, "heat warn", "reached 105 C", [](Rig& r) { r.read(&nvidia::GpuReading::temperature_c, 105); }},
    {0, "heat warn", "airflow", [](Rig& r) { r.set_reasons(0x20); }},
    {0, "power warn", "-pl 250", [](Rig& r) { r.set_reasons(0x4); r.card().power_limit_watts = 125; r.set_watts(125); }},
    {0, "power warn", "slowed itself", [](Rig& r) { std::fill_n(r.readings.begin(), 10, nvidia::GpuReading{0, 1500, 3615, 70, 200, 0x8, {3, 16}}); }},
    {0, "power warn, clocks warn", "drew only 70 of 250 W", [](Rig& r) { r.set_reasons(0x4); r.set_clock(600); r.set_watts(70); }},
    {0, "clocks warn", "300 of 1531", [](Rig& r) { r.set_reasons(0x4); r.set_clock(300); }},
    {0, "ecc warn", "in the card's life: 2", [](Rig& r) { r.card_after().lifetime_ecc_errors = {0, 2}; }},
    {0, "pcie_replays warn", "500 during", [](Rig& r) { r.card().pcie_replays = 3; r.card_after().pcie_replays = 503; }},
    {0, "nvlink warn", "17 of 18", [](Rig& r) { r.card_after().nvlinks_up = 17; r.card_after().nvlinks_down = 1; }},
    {0, "nvlink warn", "12 of 18", [](Rig& r) { r.gpu.cuda->name = "NVIDIA H100 80GB HBM3"; r.card_after().nvlinks_up = 12; r.card_after().nvlinks_down = 6; }},
    {0, "nvlink warn", "8 of 18", [](Rig& r) { r.gpu.cuda->name = "NVIDIA H100 NVL"; r.card_after().nvlinks_up = 8; r.card_after().nvlinks_down = 10; }},
    {0, "power warn", "reads 600 W", [](Rig& r) { r.set_reasons(0x4); r.set_watts(600); }},
    {0, "nvlink warn", "0 of 12", [](Rig& r) { r.gpu.cuda->name = "A100-SXM4-40GB"; r.card_after().nvlinks_down = 12; }},
    {0, "xid warn", "Xid 13, 31 during", [](Rig& r) { r.xids.during = {31, 13, 13}; }},
    {0, "xid warn", "Xid 79 (the card fell off the bus) before", [](Rig& r) { r.xids.since_boot = {13, 79}; }},
    {0, "host_copies warn", "riser or switch", [](Rig& r) { r.set_bridges({{3, 1}}); r.host_copies = {HostCopies{8e8, 8e8}}; }},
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
    {1, "ecc skip", "NVML", [](Rig& r) { r.gpu.nvml.reset(); r.readings.clear(); r.floors.requires_ecc = true; }},
    {1, "heat skip, power skip", "does not say", [](Rig& r) { r.read(&nvidia::GpuReading::clock_reasons, std::nullopt); r.floors.fails_on_warning = true; }},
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
