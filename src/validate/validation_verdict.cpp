#include <algorithm>
#include <cmath>

#include "analysis/statistics.h"
#include "harness/gpu_under_load.h"
#include "os/system.h"
#include "text/words.h"
#include "validate/validation.h"

// The judging half of `validate`. validation.h says how to add a check.
namespace cnnbench {
namespace {

using nvidia::GpuReading;
using report::Finding;

// Fractions of a peak rate. Only kBrokenShare fails a card. The others only warn, because they were
// not calibrated on real cards.
constexpr double kBrokenShare = 1.0 / 3;
constexpr double kLowFp32Share = 0.5;
constexpr double kLowTensorShare = 0.25;
constexpr double kLowBandwidthShare = 0.55;
constexpr double kLowLinkShare = 0.35;
constexpr double kLowResNetFp32Share = 0.1;
constexpr double kLowResNetTensorShare = 0.02;
constexpr int64_t kMinJudgedBatch = 32;

constexpr double kNotableFall = 0.1;
constexpr size_t kMinStepsForTrend = 9;

// These findings have no name yet. Judge::add sets it.
Finding passed(const std::string& detail) {
  return {"", report::Outcome::kPass, detail};
}
Finding warned(const std::string& detail) {
  return {"", report::Outcome::kWarn, detail};
}
Finding failed(const std::string& detail) {
  return {"", report::Outcome::kFail, detail, Status::kFailed};
}
Finding skipped(const std::string& detail, Status status = Status::kSuccess) {
  return {"", report::Outcome::kSkip, detail, status};
}

Finding warned_if(const std::string& concern, const std::string& otherwise) {
  return concern.empty() ? passed(otherwise) : warned(concern);
}

std::string flops_text(double per_sec) {
  return per_sec < 1e12 ? fmt::format("{:.1f} GFLOP/s", per_sec / 1e9)
                        : fmt::format("{:.1f} TFLOP/s", per_sec / 1e12);
}

std::string bytes_text(double per_sec) {
  return fmt::format("{:.1f} GB/s", per_sec / 1e9);
}

std::string sensor_text(std::optional<double> value, const char* unit) {
  return value ? fmt::format("{:.0f} {}", *value, unit) : "unknown";
}

Finding judge_step(const CheckResult& result) {
  return result.passed()
             ? passed(fmt::format("{} tensors agree with the fp64 reference", result.tensors))
             : failed(result.failures[0]);
}

Finding judge_memory(const MemoryTest& test) {
  const std::string size = binary_size(test.tested_bytes);
  if (test.wrong_words > 0) {
    return failed(fmt::format(
        "{} read back wrong in {}: the memory is faulty or overclocked",
        test.wrong_words == 1 ? "1 word" : with_commas(test.wrong_words) + " words", size));
  }
  if (2 * test.tested_bytes <= test.wanted_bytes) {
    return skipped(
        fmt::format("only {} of {} could be allocated", size, binary_size(test.wanted_bytes)),
        Status::kOutOfMemory);
  }
  Finding finding =
      test.spill.empty()
          ? passed(size + " held every pattern")
          : warned("not all of the " + size + " that were tested lay on the card: " + test.spill);
  finding.figures = {{"tested_bytes", test.tested_bytes}};
  return finding;
}

Finding judge_burn_in(const BurnIn& burn) {
  const size_t steps = burn.step_seconds.size();
  if (!burn.mismatch.empty()) {
    return failed(fmt::format("the same work gave other bits at repeat {}, after {:.1f} s: {}",
                              steps, burn.seconds, burn.mismatch));
  }
  if (steps == 0) {
    return skipped("no step was repeated", Status::kFailed);
  }
  const double rate = burn.step_flops / mean(burn.step_seconds);
  Finding finding = passed(fmt::format("{} repeats in {:.1f} s, at {}, gave the same bits",
                                       with_commas(steps), burn.seconds, flops_text(rate)));
  finding.figures = {{"steps", steps}, {"seconds", burn.seconds}, {"flops_per_sec", rate}};
  return finding;
}

Finding judge_trend(const BurnIn& burn) {
  const std::vector<double>& seconds = burn.step_seconds;
  if (seconds.size() < kMinStepsForTrend) {
    return skipped("too few steps for a trend: use a longer --duration");
  }
  const auto third = std::ssize(seconds) / 3;
  const double ratio = percentile({seconds.begin(), seconds.begin() + third}, 0.5) /
                       percentile({seconds.end() - third, seconds.end()}, 0.5);
  const std::string text =
      fmt::format("the burn-in's last third ran at {:.0f}% of the speed of its first", 100 * ratio);
  Finding finding = ratio >= 1 - kNotableFall ? passed(text) : warned("speed fell: " + text);
  finding.figures = {{"last_over_first", ratio}};
  return finding;
}

// The peak that a rate is compared with, the fraction of it below which the check warns, and
// whether a very low rate fails the check.
struct Yardstick {
  double peak;
  std::string peak_text;
  double low_share;
  bool can_fail = false;
};

class Judge {
 public:
  Judge(const ValidationFacts& facts, const Floors& floors)
      : facts_(facts),
        floors_(floors),
        before_(facts.gpu.nvml.value_or(nvidia::ManagedGpu{})),
        load_{before_, facts.readings},
        peaks_(nvidia::peak_rates(facts.gpu.cuda.value_or(nvidia::DriverGpu{}))) {}

  std::vector<Finding> findings() {
    add("training_step", facts_.step, Need::kEssential, judge_step);
    add("memory_pattern", facts_.memory, Need::kEssential, judge_memory);
    add("burn_in", facts_.burn_in, Need::kEssential, judge_burn_in);
    add_speeds();
    add("steady_speed", facts_.burn_in.value ? judge_trend(*facts_.burn_in.value) : no_load());
    if (facts_.on_gpu) {
      add_causes();
    }
    return findings_;
  }

 private:
  enum class Need { kOptional, kEssential };

  void add(const std::string& name, Finding finding) {
    finding.name = name;
    findings_.push_back(finding);
  }

  template <class T>
  void add(const std::string& name, const Measured<T>& fact, Need need, const auto& judge) {
    if (fact.value) {
      add(name, judge(*fact.value));
    } else if (fact.status == Status::kFailed || fact.status == Status::kDevice) {
      add(name, {"", report::Outcome::kFail, fact.problem, fact.status});
    } else {
      const bool was_tried = fact.status != Status::kSuccess;
      const Status status = was_tried ? fact.status : Status::kFailed;
      add(name, skipped(was_tried ? fact.problem : stop_reason("nothing was measured"),
                        need == Need::kEssential ? status : Status::kSuccess));
    }
  }

  std::string stop_reason(const std::string& otherwise) const {
    return facts_.stopped.empty() ? otherwise : facts_.stopped;
  }

  Finding no_load() const { return skipped(stop_reason("the burn-in did not run")); }

  void add_speeds() {
    const Need on_a_card = facts_.on_gpu ? Need::kEssential : Need::kOptional;
    for (size_t i = 0; i < kGemmPrecisions.size(); ++i) {
      const Precision precision = kGemmPrecisions[i];
      add(std::string("gemm_") + to_string(precision), facts_.gemm[i],
          precision == Precision::kFp32 ? on_a_card : Need::kOptional,
          [&](const GemmRate& rate) { return judge_gemm(precision, rate); });
    }
    add("memory_bandwidth", facts_.memory_bytes_per_sec, on_a_card, [&](double rate) {
      const double peak = peaks_.memory_bytes_per_sec;
      return judge_rate("bytes_per_sec", rate, bytes_text(rate),
                        {peak, bytes_text(peak), kLowBandwidthShare, true});
    });
    if (facts_.on_gpu) {
      add("host_copies", facts_.host_copies, Need::kOptional,
          [&](const HostCopies& copies) { return judge_copies(copies); });
    }
    add("model_speed", facts_.run, floors_.images_per_sec > 0 ? Need::kEssential : Need::kOptional,
        [&](const record::Record& run) { return judge_run(run); });
    if (!floors_.baseline.empty()) {
      add("baseline", facts_.comparison, Need::kEssential,
          [&](const analysis::Comparison& comparison) { return judge_comparison(comparison); });
    }
  }

  Finding judge_rate(const std::string& key, double rate, const std::string& rate_text,
                     const Yardstick& stick) const {
    if (!(stick.peak > 0)) {
      Finding finding = skipped(rate_text + "; not judged, as no peak is known");
      finding.figures = {{key, rate}};
      return finding;
    }
    const double share = rate / stick.peak;
    const std::string text =
        fmt::format("{}, {:.0f}% of {}", rate_text, 100 * share, stick.peak_text);
    const bool is_broken = stick.can_fail && !(share >= kBrokenShare);
    Finding finding = passed(text);
    if (is_broken && !is_shared()) {
      finding = failed(text + ": a card of its own reaches more than a third" + likely_cause());
    } else if (is_broken || !(share >= stick.low_share)) {
      finding = warned(text + (is_shared() ? ", which is low, but the card is shared"
                                           : ", which is low" + likely_cause()));
    }
    finding.figures = {{key, rate}, {"peak_" + key, stick.peak}, {"share", share}};
    return finding;
  }

  // Without NVML, only the GPU's name shows that it is a MIG instance or a vGPU.
  bool is_shared() const {
    const std::string name = facts_.gpu.name();
    return load_.is_shared() || name.find("MIG") != std::string::npos || name.starts_with("GRID");
  }

  std::string likely_cause() const {
    for (const std::string& concern : {licence_concern(before_), load_.heat_concern(),
                                       load_.power_concern(), load_.clock_concern()}) {
      if (!concern.empty()) {
        return ". Likely cause: " + concern;
      }
    }
    return "";
  }

  // Returns zero if GEMMs at this precision do not run on tensor cores.
  double tensor_peak(const std::string& precision) const {
    if (precision == "fp32") {
      return 0;
    }
    return precision == "tf32" ? peaks_.tf32_flops_per_sec : peaks_.tensor_flops_per_sec;
  }

  // A card at its power cap, as a T4 always is, runs well below the clock of its peak.
  Finding judge_gemm(Precision precision, const GemmRate& rate) const {
    const double tensor = tensor_peak(to_string(precision));
    const double peak = tensor > 0 ? tensor : peaks_.fp32_flops_per_sec;
    const bool is_fp32 = precision == Precision::kFp32;
    const double low_fp32 = load_.is_at_ordinary_power_cap() ? kBrokenShare : kLowFp32Share;
    const char* remark = is_fp32 || tensor > 0 ? "" : " (the fp32 peak: it has no tensor cores)";
    return judge_rate(
        "flops_per_sec", rate.flops_per_sec,
        fmt::format("{} at size {}", flops_text(rate.flops_per_sec), rate.size),
        {peak, flops_text(peak) + remark, is_fp32 ? low_fp32 : kLowTensorShare, is_fp32});
  }

  // In a VM the reported PCIe link may be false, and then only a timed copy reveals a narrow link.
  Finding judge_copies(const HostCopies& copies) const {
    const auto [from, to] = copies;
    const nvidia::PcieLink link = busy_link().width > 0 ? busy_link() : before_.best_link;
    Finding finding =
        judge_rate("bytes_per_sec", std::min(from, to),
                   fmt::format("{} to the card and {} back", bytes_text(from), bytes_text(to)),
                   {nvidia::link_bytes_per_sec(link),
                    "what " + nvidia::link_text(link) + " carries", kLowLinkShare});
    finding.figures.emplace_back("from_host_bytes_per_sec", from);
    finding.figures.emplace_back("to_host_bytes_per_sec", to);
    return finding;
  }

  Finding judge_run(const record::Record& run) const {
    const record::Config& config = run.config;
    const double rate = run.images_per_sec * run.step_flops / config.batch_size;
    const double tensor = tensor_peak(config.precision);
    const double peak = tensor > 0 ? tensor : peaks_.fp32_flops_per_sec;
    const std::string text = fmt::format("{} at batch {} in {}: {:.1f} images/sec", config.model,
                                         config.batch_size, config.precision, run.images_per_sec);
    Finding finding = judge_rate(
        "flops_per_sec", rate, text + ", " + flops_text(rate),
        {peak, flops_text(peak), tensor > 0 ? kLowResNetTensorShare : kLowResNetFp32Share});
    const auto figures = finding.figures;
    const double floor = floors_.images_per_sec;
    const bool has_yardstick = config.model == "resnet50" && config.batch_size >= kMinJudgedBatch;
    if (floor > 0 && !(run.images_per_sec >= floor)) {
      finding = failed(fmt::format("{}, below the floor of {:g}{}", text, floor, likely_cause()));
    } else if (floor > 0) {
      finding = passed(fmt::format("{}, at or above the floor of {:g}", text, floor));
    } else if (!has_yardstick || peak == 0) {
      finding = skipped(text + "; not judged without --min_images_per_sec");
    }
    for (const std::string& note : run.notes) {
      finding.detail += note.starts_with(nvidia::kSpillStart) ? ". " + note : "";
    }
    finding.figures = figures;
    finding.figures.emplace_back("images_per_sec", run.images_per_sec);
    finding.figures.emplace_back("batch_size", config.batch_size);
    return finding;
  }

  Finding judge_comparison(const analysis::Comparison& comparison) const {
    const analysis::ComparedConfiguration& row = comparison.configurations[0];
    const std::string remark =
        row.verdict == analysis::Verdict::kFailed ? join(row.notes, " ") : row.left_out;
    const analysis::SpeedRatio ratio = row.ratio.value_or(analysis::SpeedRatio{});
    const std::string text = fmt::format(
        "{}: {:.1f} images/sec against {:.1f} on {}, a ratio of {:.3f} ({:.3f} to {:.3f}) at a "
        "threshold of {:g}%{}",
        to_string(row.verdict), row.now.images_per_sec, row.base.images_per_sec, row.base.setup,
        ratio.value, ratio.low, ratio.high, 100 * comparison.threshold,
        remark.empty() ? "" : ". " + remark);
    Finding finding = comparison.passes(true) ? passed(text) : warned(text);
    if (!comparison.passes(floors_.strict)) {
      finding = failed(text + likely_cause());
    }
    finding.figures = {
        {"ratio", ratio.value}, {"ratio_low", ratio.low}, {"ratio_high", ratio.high}};
    return finding;
  }

  std::vector<GpuReading> link_readings() const {
    std::vector<GpuReading> all = facts_.readings;
    all.insert(all.end(), facts_.copy_readings.begin(), facts_.copy_readings.end());
    return all;
  }

  nvidia::PcieLink busy_link() const { return GpuUnderLoad{before_, link_readings()}.link(); }

  void add_causes() {
    const Finding unread =
        facts_.gpu.nvml
            ? no_load()
            : skipped(stop_reason("NVML (" + os::nvml_library() + ") does not see this card"));
    const bool was_read = !facts_.readings.empty();
    add("heat", was_read ? judge_heat() : unread);
    add("power", was_read ? judge_power() : unread);
    add("clocks", was_read ? judge_clocks() : unread);
    Finding link = was_read ? judge_link() : unread;
    if (link.outcome == report::Outcome::kSkip && floors_.pcie_width > 0) {
      link.exit_status = Status::kFailed;
    }
    add("pcie_link", link);
    add("neighbours", facts_.gpu.nvml ? judge_neighbours() : unread);
    add("ecc", facts_.gpu.nvml ? judge_ecc() : unread);
    add("licence", facts_.gpu.nvml ? judge_licence() : unread);
  }

  Finding judge_heat() const {
    const std::string hottest = sensor_text(load_.highest(&GpuReading::temperature_c), "C");
    return load_.gives_reasons()
               ? warned_if(load_.heat_concern(), "no slowdown for heat; at most " + hottest)
               : skipped("the card does not say what limits its clocks");
  }

  Finding judge_power() const {
    const std::string text = fmt::format(
        "{} under a limit of {}{}", sensor_text(load_.median(&GpuReading::power_watts), "W"),
        sensor_text(before_.power_limit_watts, "W"),
        load_.is_at_ordinary_power_cap() ? "; to reach the default limit is ordinary" : "");
    return load_.gives_reasons() ? warned_if(load_.power_concern(), text)
                                 : skipped("the card does not say what limits its clocks");
  }

  Finding judge_clocks() const {
    const std::optional<double> usual = load_.median(&GpuReading::sm_clock_mhz);
    if (!usual || !before_.max_sm_clock_mhz) {
      return skipped("the card does not give its clocks");
    }
    return warned_if(
        load_.clock_concern(),
        fmt::format("SM {:.0f} of {:.0f} MHz, memory {} of {}", *usual, *before_.max_sm_clock_mhz,
                    sensor_text(load_.median(&GpuReading::memory_clock_mhz), "MHz"),
                    sensor_text(before_.max_memory_clock_mhz, "MHz")));
  }

  Finding judge_link() const {
    const nvidia::PcieLink link = busy_link();
    if (link.width == 0) {
      return skipped("the card does not give its link");
    }
    if (link.width < floors_.pcie_width) {
      return failed(fmt::format("{} under load, narrower than --min_pcie_width={}",
                                nvidia::link_text(link), floors_.pcie_width));
    }
    return warned_if(GpuUnderLoad{before_, link_readings()}.link_concern(),
                     fmt::format("{} under load, of {}", nvidia::link_text(link),
                                 nvidia::link_text(before_.best_link)));
  }

  Finding judge_neighbours() const {
    const std::string concern = load_.neighbour_concern();
    if (before_.is_mig) {
      return skipped(
          "a MIG instance, judged by its own SMs; its users cannot be told from the card's");
    }
    if (concern.empty() && before_.virtualization == nvidia::Virtualization::kVirtualGpu) {
      return skipped("a vGPU cannot see the other VMs on its card");
    }
    return warned_if(concern, "nothing else was seen using the card");
  }

  Finding judge_ecc() const {
    const nvidia::ManagedGpu after = facts_.gpu_after.value_or(before_);
    if (after.remapping_failed) {
      return failed("the card has run out of spare memory rows: have it replaced");
    }
    if (!before_.ecc_errors || !after.ecc_errors || !facts_.gpu_after) {
      return skipped(before_.ecc_errors ? "the card no longer gives its ECC counts"
                                        : "ECC is off, or the card has none");
    }
    const auto [corrected, uncorrected] = *before_.ecc_errors;
    if (after.ecc_errors->uncorrected > uncorrected) {
      return failed(
          fmt::format("uncorrected memory errors during the run: {}. Have the card replaced",
                      after.ecc_errors->uncorrected - uncorrected));
    }
    if (after.ecc_errors->corrected > corrected) {
      return warned(
          fmt::format("corrected memory errors during the run: {}. Watch whether they grow",
                      after.ecc_errors->corrected - corrected));
    }
    return uncorrected > 0 || after.remapping_pending
               ? warned(
                     "the memory had errors before this run: reset the GPU, which retires the "
                     "bad rows, and validate again")
               : passed("no new memory errors");
  }

  Finding judge_licence() const {
    for (const nvidia::ManagedGpu& gpu : {before_, facts_.gpu_after.value_or(before_)}) {
      if (const std::string concern = licence_concern(gpu); !concern.empty()) {
        return failed(concern);
      }
    }
    if (before_.licence == nvidia::Licence::kUnknown) {
      return skipped("the driver does not give this vGPU's licence: see 'nvidia-smi -q'");
    }
    return passed(before_.licence == nvidia::Licence::kHeld ? "the vGPU is licensed"
                                                            : "this card needs none");
  }

  const ValidationFacts& facts_;
  const Floors& floors_;
  nvidia::ManagedGpu before_;
  GpuUnderLoad load_;
  nvidia::PeakRates peaks_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> judge_facts(const ValidationFacts& facts, const Floors& floors) {
  return Judge(facts, floors).findings();
}

}  // namespace cnnbench
