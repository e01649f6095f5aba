#include <algorithm>
#include <cmath>

#include "analysis/statistics.h"
#include "nvidia/gpu_under_load.h"
#include "text/words.h"
#include "validate/outcomes.h"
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
constexpr double kMinSecondsForTrend = 3;

std::string flops_text(double per_sec) {
  return per_sec < 1e12 ? fmt::format("{:.1f} GFLOP/s", per_sec / 1e9)
                        : fmt::format("{:.1f} TFLOP/s", per_sec / 1e12);
}

std::string bytes_text(double per_sec) {
  return fmt::format("{:.1f} GB/s", per_sec / 1e9);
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
  Finding finding = test.spilled_bytes == 0
                        ? passed(size + " held every pattern")
                        : warned("not all of the " + size + " that were tested lay on the card: " +
                                 nvidia::spill_concern(test.spilled_bytes));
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
  if (seconds.size() < kMinStepsForTrend || burn.seconds < kMinSecondsForTrend) {
    return skipped("too short for a trend: use a longer --duration");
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
    const size_t first_speed = findings_.size();
    add_speeds();
    if (facts_.is_partial) {
      // The burn-in may yet explain or excuse a low speed.
      const auto is_low = [](const Finding& speed) {
        return speed.fails() || speed.outcome == report::Outcome::kWarn;
      };
      const auto speeds = findings_.begin() + static_cast<std::ptrdiff_t>(first_speed);
      findings_.erase(std::remove_if(speeds, findings_.end(), is_low), findings_.end());
      return findings_;
    }
    add("steady_speed", facts_.burn_in.value ? judge_trend(*facts_.burn_in.value) : no_load());
    if (facts_.on_gpu) {
      std::ranges::copy(judge_health(facts_, floors_), std::back_inserter(findings_));
    }
    return findings_;
  }

  std::vector<Finding> speeds() {
    add_speeds();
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
    } else if (fact.status != Status::kSuccess || !facts_.is_partial) {
      const bool was_tried = fact.status != Status::kSuccess;
      const Status status = was_tried ? fact.status : Status::kFailed;
      add(name, skipped(was_tried ? fact.problem : facts_.stop_reason("nothing was measured"),
                        need == Need::kEssential ? status : Status::kSuccess));
    }
  }

  Finding no_load() const { return skipped(facts_.stop_reason("the burn-in did not run")); }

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

  // Without NVML, only the GPU's name shows that it is a vGPU.
  bool is_shared() const {
    return load_.is_shared() || facts_.gpu.is_mig() || facts_.gpu.name().starts_with("GRID");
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

  // A card at its power cap, as a T4 or an L4 always is, runs well below the clock of its peak. The
  // clock is that of the burn-in, which may be above that of a GEMM, so such a card gets no
  // warning.
  Finding judge_gemm(Precision precision, const GemmRate& rate) const {
    const bool is_fp32 = precision == Precision::kFp32;
    double peak = peaks_.flops_per_sec(to_string(precision));
    double low_fp32 = kLowFp32Share;
    std::string remark = is_fp32 || peaks_.tensor_peak(to_string(precision)) > 0
                             ? ""
                             : " (the fp32 peak: it has no tensor cores)";
    if (load_.is_at_ordinary_power_cap()) {
      const double peak_mhz = facts_.gpu.cuda.value_or(nvidia::DriverGpu{}).clock_khz / 1e3;
      const double mhz = std::max(load_.median(&GpuReading::sm_clock_mhz).value_or(peak_mhz),
                                  kLowestCappedClock * peak_mhz);
      low_fp32 = kBrokenShare;
      if (mhz < peak_mhz) {
        peak *= mhz / peak_mhz;
        remark += fmt::format(" at the {:.0f} MHz that its power cap allows", mhz);
      }
    }
    return judge_rate(
        "flops_per_sec", rate.flops_per_sec,
        fmt::format("{} at size {}", flops_text(rate.flops_per_sec), rate.size),
        {peak, flops_text(peak) + remark, is_fp32 ? low_fp32 : kLowTensorShare, is_fp32});
  }

  // In a VM the reported links may be false. Then only a timed copy reveals a narrow link, and a
  // bridge that carried more than it claims to is passed over.
  Finding judge_copies(const HostCopies& copies) const {
    const auto [from, to] = copies;
    const std::vector<GpuReading> readings = facts_.link_readings();
    const nvidia::PcieLink busy = GpuUnderLoad{before_, readings}.link();
    const nvidia::PcieLink own = busy.width > 0 ? busy : before_.best_link;
    nvidia::PcieLink link = own;
    std::string place;
    for (const nvidia::PcieLink above : facts_.gpu.pci.value_or(nvidia::PciCard{}).upstream_links) {
      const double carries = nvidia::link_bytes_per_sec(above);
      if (carries < nvidia::link_bytes_per_sec(link) && carries >= std::max(from, to)) {
        link = above;
        place = ", the narrowest link above the card,";
      }
    }
    Finding finding =
        judge_rate("bytes_per_sec", std::min(from, to),
                   fmt::format("{} to the card and {} back", bytes_text(from), bytes_text(to)),
                   {nvidia::link_bytes_per_sec(link),
                    "what " + nvidia::link_text(link) + place + " carries", kLowLinkShare});
    if (is_narrow(link, own)) {
      finding.outcome = report::Outcome::kWarn;
      finding.detail += ": check the riser or switch";
    }
    finding.figures.emplace_back("from_host_bytes_per_sec", from);
    finding.figures.emplace_back("to_host_bytes_per_sec", to);
    return finding;
  }

  Finding judge_run(const record::Record& run) const {
    const record::Config& config = run.config;
    const double rate = run.images_per_sec * run.step_flops / config.batch_size;
    const double tensor = peaks_.tensor_peak(config.precision);
    const double peak = peaks_.flops_per_sec(config.precision);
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
    if (run.spilled_bytes > 0) {
      finding.detail += ". " + nvidia::spill_concern(run.spilled_bytes) + ".";
    }
    finding.figures = figures;
    finding.figures.emplace_back("images_per_sec", run.images_per_sec);
    finding.figures.emplace_back("batch_size", config.batch_size);
    finding.facts = {{"model", config.model}, {"precision", config.precision}};
    return finding;
  }

  Finding judge_comparison(const analysis::Comparison& comparison) const {
    const analysis::ComparedConfiguration& row = comparison.configurations[0];
    const std::string& remark = row.left_out;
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
      finding.exit_status = comparison.exit_status(floors_.strict);
    }
    finding.figures = {
        {"ratio", ratio.value}, {"ratio_low", ratio.low}, {"ratio_high", ratio.high}};
    return finding;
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

std::vector<Finding> judge_speeds(const ValidationFacts& facts) {
  return Judge(facts, {}).speeds();
}

void fail_warnings(report::Findings& findings) {
  for (Finding& check : findings.checks) {
    if (check.outcome == report::Outcome::kWarn) {
      check.exit_status = Status::kFailed;
    }
  }
  std::ranges::for_each(findings.devices, fail_warnings);
}

}  // namespace cnnbench
