#include "analysis/comparison.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/pairing.h"
#include "analysis/statistics.h"
#include "error/error.h"
#include "text/words.h"

namespace cnnbench::analysis {
namespace {

// The spread between runs that is assumed when there are too few runs to measure it.
constexpr double kUsualGpuSpread = 0.01;
constexpr double kUsualCpuSpread = 0.05;

// A CPU seems shared once its mean step is this much longer than its tenth percentile.
constexpr double kSharedCpuDelay = 1.15;
constexpr double kQuickStepsFraction = 0.1;
constexpr size_t kStepsForQuickOnes = 10;

// Runs that were cut short count only where none finished.
std::vector<Record> usable_runs(const Series& series) {
  std::vector<Record> runs = series.finished;
  if (runs.empty()) {
    std::ranges::copy_if(series.unfinished, std::back_inserter(runs),
                         [](const Record& run) { return !run.failure && run.images_per_sec > 0; });
  }
  return runs;
}

ComparedSide side_of(const Series& series, const std::vector<Record>& runs) {
  return {setup_label(series.example()), static_cast<int>(runs.size()),
          runs.empty() ? 0 : typical_speed(speeds_of(runs))};
}

Speeds sample_of(const std::vector<Record>& runs) {
  return {speeds_of(runs), runs[0].device.is_gpu() ? kUsualGpuSpread : kUsualCpuSpread};
}

double free_share(const Record& run) {
  return 1 - std::min(run.cpu_wait_share.value_or(0), 0.9);
}

// The most that these runs could have reached if they had waited for cores no more than `others`
// did. A thread that waits also holds up the rest, so its lost time counts twice.
Speeds without_waiting(const std::vector<Record>& runs, const std::vector<Record>& others) {
  const double their_share = free_share(*std::ranges::max_element(others, {}, free_share));
  Speeds speeds = sample_of(runs);
  for (size_t i = 0; i < runs.size(); ++i) {
    speeds.images_per_sec[i] *= std::pow(std::max(their_share / free_share(runs[i]), 1.0), 2);
  }
  return speeds;
}

bool is_same_run(const Record& a, const Record& b) {
  return a.images_per_sec == b.images_per_sec && a.step_seconds == b.step_seconds &&
         a.environment.date == b.environment.date;
}

std::string what_would_decide(const ComparedConfiguration& row, const SpeedRatio& ratio,
                              double threshold) {
  const int fewest = std::min(row.base.runs, row.now.runs);
  const int runs = runs_to_decide(ratio, fewest, threshold);
  const double wider = std::ceil(100 * (1 - ratio.low));
  const std::string more =
      runs == 0 ? "More runs are unlikely to decide it, as it lies too near the threshold for "
                  "this much noise"
                : fmt::format("About {0} runs a side would decide it (sweep --repeat={0})",
                              std::max(runs, fewest + 1));
  return more + (wider > 50 ? "." : fmt::format("; at --threshold={}% it is 'same'.", wider));
}

double mean_over_percentile(const Record& run, double fraction) {
  return mean(run.step_seconds) / percentile(run.step_seconds, fraction);
}

// Returns the median over the runs of mean step time / tenth-percentile step time. It is zero if
// that ratio says nothing about a shared CPU, as for a GPU or for a log, which has no single steps.
double cpu_delay(const std::vector<Record>& runs) {
  std::vector<double> delays;
  for (const Record& run : runs) {
    if (run.device.is_gpu() || run.from_log || run.step_seconds.size() < kStepsForQuickOnes ||
        !(percentile(run.step_seconds, 0) > 1e-12)) {
      return 0;
    }
    delays.push_back(mean_over_percentile(run, kQuickStepsFraction));
  }
  return percentile(delays, 0.5);
}

// Rescales the runs as if every step had been as quick as the quickest ones. The delay is taken
// from the layers in proportion to their times.
std::vector<Record> without_delays(std::vector<Record> runs) {
  for (Record& run : runs) {
    run.images_per_sec *= mean_over_percentile(run, kQuickStepsFraction);
    double layers_seconds = 0;
    for (const record::Layer& layer : run.layers) {
      layers_seconds += layer.seconds();
    }
    const double step_seconds = run.config.batch_size / run.images_per_sec;
    const double scale = std::min(1.0, step_seconds / layers_seconds);
    for (record::Layer& layer : run.layers) {
      layer.forward_seconds *= scale;
      layer.backward_seconds *= scale;
    }
  }
  return runs;
}

bool was_contended(const std::vector<Record>& runs) {
  return std::ranges::any_of(runs, [](const Record& run) { return run.cpu_wait_share > 0; });
}

bool is_known_idle(const std::vector<Record>& runs) {
  return std::ranges::all_of(runs, [](const Record& run) { return run.cpu_wait_share == 0; });
}

void note_doubts(ComparedConfiguration& row, const std::vector<Record>& base,
                 const std::vector<Record>& now, const SpeedRatio& ratio, double threshold) {
  if (std::min(row.base.runs, row.now.runs) < kUsualRepeats) {
    row.notes.push_back(fmt::format(
        "With {}, the interval assumes that runs vary by {:g}% (base) and {:g}% (new); {} runs a "
        "side would measure that.",
        row.base.runs + row.now.runs == 2 ? "no repeats" : "few repeats",
        100 * sample_of(base).usual_spread, 100 * sample_of(now).usual_spread, kUsualRepeats));
  }

  if (row.verdict == Verdict::kUndecided) {
    row.notes.push_back(row.by_quick_steps || was_contended(base) || was_contended(now)
                            ? "Runs on an idle machine would decide it."
                            : what_would_decide(row, ratio, threshold));
  } else if (row.verdict == Verdict::kSame && ratio.value > 1 + threshold) {
    row.notes.emplace_back("It is not slower, and more runs may show that it is faster.");
  }
}

// Other work can slow a whole sweep on a CPU, and repeats do not reveal it. So the interval also
// covers what the runs could have done without waiting for a core, and what their quickest steps
// did unless the cores are known to have been free. Whether it does so never depends on a speed,
// which keeps the verdict monotone.
void measure_change(ComparedConfiguration& row, const std::vector<Record>& base,
                    const std::vector<Record>& now, double threshold) {
  if (std::ranges::equal(base, now, is_same_run)) {
    row.ratio = SpeedRatio{};
    row.verdict = Verdict::kSame;
    row.notes.emplace_back("Both sides hold the very same runs.");
    return;
  }
  row.differences = setup_differences(base, now);
  row.layers = layer_changes(base, now);
  SpeedRatio ratio = {speed_ratio(sample_of(base), sample_of(now)).value,
                      speed_ratio(without_waiting(base, now), sample_of(now)).low,
                      speed_ratio(sample_of(base), without_waiting(now, base)).high};
  const double base_delay = cpu_delay(base);
  const double new_delay = cpu_delay(now);
  if (std::min(base_delay, new_delay) > 0 && !(is_known_idle(base) && is_known_idle(now))) {
    const std::vector<Record> quick_base = without_delays(base);
    const std::vector<Record> quick_now = without_delays(now);
    const SpeedRatio quick = speed_ratio(sample_of(quick_base), sample_of(quick_now));
    ratio = {ratio.value, std::min(ratio.low, quick.low), std::max(ratio.high, quick.high)};
    row.by_quick_steps = std::max(base_delay, new_delay) > kSharedCpuDelay;
    if (row.by_quick_steps) {
      ratio.value = quick.value;
      row.layers = layer_changes(quick_base, quick_now);
      row.notes.push_back(
          fmt::format("* The CPU seems shared: delays added {:.0f}% (base) and {:.0f}% (new) to "
                      "the steps, so the ratio is that of the quickest steps.",
                      100 * (base_delay - 1), 100 * (new_delay - 1)));
    }
  }
  if (ratio.low > 1) {
    std::ranges::reverse(row.layers);
  }
  row.ratio = ratio;
  row.verdict = judge(ratio, threshold);
  note_doubts(row, base, now, ratio, threshold);
}

// A batch that does not fit, or a precision that the device lacks.
bool asks_too_much(const Record& run) {
  const auto [status, message] = run.failure.value_or(record::Failure{});
  const auto names = [&text = message](const std::string& word) {
    return !word.empty() && text.find(word) != std::string::npos;
  };
  return (status == static_cast<int>(Status::kOutOfMemory) &&
          run.config.model != record::kUnknownModel) ||
         (status == static_cast<int>(Status::kBadInput) &&
          (names(run.config.precision) || names("precision")));
}

void note_unfinished(ComparedConfiguration& row, const char* side, const Series& series) {
  if (const size_t count = series.unfinished.size(); count > 0) {
    const size_t all = count + series.finished.size();
    row.notes.push_back(fmt::format("{}{}: {}", side,
                                    all > 1 ? fmt::format(", {} of {} runs", count, all) : "",
                                    unfinished_reason(series.unfinished.back())));
  }
}

ComparedConfiguration compare_pair(const Series* base, const Series* now, double threshold) {
  ComparedConfiguration row{(base != nullptr ? base : now)->example().config};
  std::vector<Record> before;
  std::vector<Record> after;
  if (base != nullptr) {
    before = usable_runs(*base);
    row.base = side_of(*base, before);
    note_unfinished(row, "Base", *base);
  }
  if (now != nullptr) {
    after = usable_runs(*now);
    row.now = side_of(*now, after);
    note_unfinished(row, "New", *now);
  }
  for (const auto& [side, series] : {std::pair{"Base: ", base}, {"New: ", now}}) {
    for (const std::string& remark :
         series != nullptr ? remarks_on(*series) : std::vector<std::string>()) {
      row.notes.push_back(side + remark);
    }
  }
  if (!before.empty() && !after.empty()) {
    measure_change(row, before, after, threshold);
  }
  if (now == nullptr) {
    row.verdict = before.empty() ? Verdict::kUnmatched : Verdict::kMissing;
  } else if (!std::ranges::all_of(now->unfinished, [&](const Record& run) {
               return before.empty() && asks_too_much(run);
             })) {
    row.verdict = Verdict::kFailed;
  }
  return row;
}

std::string left_out_note(const std::vector<Series>& baseline, const Series& used) {
  constexpr size_t kMaxNamed = 5;
  std::vector<std::string> names;
  for (const Series& series : baseline) {
    if (&series != &used && names.size() < kMaxNamed) {
      names.push_back(work_label(series.example().config) + ", " + setup_label(series.example()));
    }
  }
  const size_t more = baseline.size() - 1 - names.size();
  return fmt::format("Left out of the baseline: {}{}.", join(names, "; "),
                     more > 0 ? fmt::format("; and {} more", more) : "");
}

}  // namespace

Verdict Comparison::verdict() const {
  return std::ranges::min_element(configurations, {}, &ComparedConfiguration::verdict)->verdict;
}

bool Comparison::passes(bool strict) const {
  return verdict() > (strict ? Verdict::kUndecided : Verdict::kMissing);
}

Comparison compare(const std::vector<Series>& base, const std::vector<Series>& now,
                   double threshold) {
  const std::vector<const Series*> partners = pair_up(base, now);
  if (std::ranges::count(partners, nullptr) == std::ssize(partners)) {
    refuse_different_work(base, now);
  }
  Comparison comparison{threshold, {}};
  for (size_t i = 0; i < base.size(); ++i) {
    comparison.configurations.push_back(compare_pair(&base[i], partners[i], threshold));
  }
  const StandIns stand_ins(base);
  const std::set<const Series*> paired(partners.begin(), partners.end());
  for (const Series& series : now) {
    if (!paired.contains(&series)) {
      comparison.configurations.push_back(compare_pair(stand_ins.find(series), &series, threshold));
    }
  }
  if (comparison.verdict() == Verdict::kUnmatched) {
    refuse("the base has no speed to compare with: {}", unfinished_reason(base[0].example()));
  }
  return comparison;
}

const Series& counterpart(const std::vector<Series>& base, const Record& run) {
  const std::vector<Series> now = {{{run}, {}}};
  const std::vector<const Series*> partners = pair_up(base, now);
  const auto found = std::ranges::find(partners, now.data());
  if (found == partners.end()) {
    refuse_different_work(base, now);
  }
  const Series& series = base[found - partners.begin()];
  if (usable_runs(series).empty()) {
    refuse("the base has no speed to compare with: {}", unfinished_reason(series.example()));
  }
  return series;
}

Comparison compare_until_decided(const std::vector<Series>& baseline, const Record& first,
                                 double threshold, size_t max_runs,
                                 const std::function<Record()>& run_again) {
  const Series& used = counterpart(baseline, first);
  const std::vector<Series> base = {used};
  std::vector<Series> now = {{{first}, {}}};
  std::vector<Record>& runs = now[0].finished;
  Comparison comparison = compare(base, now, threshold);
  const bool lost_its_gpu = used.example().device.is_gpu() && !first.device.is_gpu();
  // One slow run may be a stray, so a second must confirm it.
  const auto is_open = [&] {
    return comparison.verdict() == Verdict::kUndecided ||
           (comparison.verdict() == Verdict::kSlower && runs.size() == 1);
  };
  while (!lost_its_gpu && is_open() && runs.size() < max_runs &&
         runs.emplace_back(run_again()).complete) {
    comparison = compare(base, now, threshold);
  }
  ComparedConfiguration& row = comparison.configurations[0];
  if (lost_its_gpu) {
    row.verdict = Verdict::kFailed;
    row.notes = {"The baseline ran on a GPU, and this run is on a CPU."};
  }
  if (baseline.size() > 1) {
    row.left_out = left_out_note(baseline, used);
    row.notes.push_back(row.left_out);
  }
  return comparison;
}

}  // namespace cnnbench::analysis
