#pragma once

#include "analysis/comparison.h"
#include "check/check.h"
#include "device/choose_device.h"
#include "distributed/process_group.h"
#include "graph/model.h"
#include "harness/benchmark.h"
#include "nvidia/gpu_machine.h"
#include "nvidia/xid.h"
#include "report/findings.h"
#include "validate/rates.h"

// `validate` has two halves. gather_facts measures the machine and judges nothing. judge_facts
// turns the facts into findings and never reads the machine, so tests can pass it made-up facts.
//
// To add a check, add a Measured<T> member to ValidationFacts, and fill it with a call of measure()
// in Gathering::gather (validation_facts.cpp). Then write a function that turns a T into a Finding,
// and add() it under the check's name in Judge::findings (validation_verdict.cpp). Use
// Need::kEssential if there can be no pass without the measurement. The text, JSON and JUnit
// outputs need no change. Every rank must add the same checks in the same order, because the
// findings of several GPUs are merged by position. A limit that the user sets goes into Floors,
// with a flag in commands/validate_command.cpp.
namespace cnnbench {

// What the user requires beyond a healthy machine. Zero or empty means no requirement.
struct Floors {
  double images_per_sec = 0;
  int pcie_width = 0;
  std::vector<analysis::Series> baseline{};
  double threshold = 0.05;
  bool strict = false;
  size_t max_runs = 1;
  double bus_bytes_per_sec = 0;  // the minimum bus bandwidth of an all-reduce
  std::string gpu_name{};        // a text that each card's name must hold
  bool requires_ecc = false;
  bool fails_on_warning = false;
};

struct ValidationSettings {
  Model model;
  Training training;
  bool may_shrink_batch = false;  // if true, the batch is halved until it fits
  double burn_in_seconds = 0;
  double memory_fraction = 0;  // the fraction of free memory to test
  Floors floors{};
  ProcessGroup* process_group =
      &single_process();  // the ranks, if several GPUs are validated at once
  bool is_quick = false;  // if true, no model is timed, and only GEMMs in fp32
};

// A measurement, or why there is none.
template <class T>
struct Measured {
  std::optional<T> value{};
  std::string problem{};
  // The status of the error that ended the measurement, or kSuccess if there was none.
  Status status = Status::kSuccess;
};

constexpr std::array kGemmPrecisions = {Precision::kFp32, Precision::kTf32, Precision::kFp16,
                                        Precision::kBf16};

struct ValidationFacts {
  bool on_gpu = false;
  nvidia::Gpu gpu{};  // the GPU's state before the work
  Measured<CheckResult> step{};
  Measured<MemoryTest> memory{};
  std::array<Measured<GemmRate>, kGemmPrecisions.size()> gemm{};
  Measured<double> memory_bytes_per_sec{};
  Measured<HostCopies> host_copies{};
  Measured<record::Record> run{};
  Measured<analysis::Comparison> comparison{};
  Measured<BurnIn> burn_in{};
  std::vector<nvidia::GpuReading> readings{};  // during the burn-in
  std::vector<nvidia::GpuReading> copy_readings{};
  std::optional<nvidia::ManagedGpu> gpu_after{};
  std::optional<nvidia::GpuMachine> machine{};  // all cards, after the work
  nvidia::XidErrors xids{};
  // Why the work ended early or never began. Empty where it did neither.
  std::string stopped{};
  bool is_partial = false;  // true while the work goes on

  std::string stop_reason(const std::string& otherwise) const {
    return stopped.empty() ? otherwise : stopped;
  }

  std::vector<nvidia::GpuReading> link_readings() const {
    std::vector<nvidia::GpuReading> all = readings;
    all.insert(all.end(), copy_readings.begin(), copy_readings.end());
    return all;
  }
};

struct GatheringWatcher {
  Progress progress = [](const std::string&) {};
  std::function<bool()> interrupted = [] { return false; };
  // If set, it is called after each measurement, and the burn-in's progress has the card's state.
  std::function<void(const ValidationFacts&)> measured{};
  std::function<void(const Advance&)> advanced = [](const Advance&) {};  // of the model's run
};

// An interrupt, or a device that is lost, leaves the later facts unmeasured.
ValidationFacts gather_facts(const ChosenDevice& device, const ValidationSettings& settings,
                             const GatheringWatcher& watcher);

// Of partial facts, it returns only the findings that later measurements cannot change.
std::vector<report::Finding> judge_facts(const ValidationFacts& facts, const Floors& floors);

// The findings among those that judge a rate against the card's peak.
std::vector<report::Finding> judge_speeds(const ValidationFacts& facts);

// The last of those findings, on a card's health. They come from the driver's own reports.
std::vector<report::Finding> judge_health(const ValidationFacts& facts, const Floors& floors);

// Makes every warning prevent a pass, for --fail_on_warning.
void fail_warnings(report::Findings& findings);

}  // namespace cnnbench
