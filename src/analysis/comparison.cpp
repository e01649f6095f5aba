#include "analysis/comparison.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "analysis/statistics.h"
#include "error/error.h"
#include "text/words.h"

namespace cnnbench::analysis {
namespace {

// The spread between runs that is assumed when there are too few runs to measure it.
constexpr double kUsualGpuSpread = 0.01;
constexpr double kUsualCpuSpread = 0.05;

// A CPU counts as shared once its mean step is this much longer than its tenth percentile.
constexpr double kSharedCpuDelay = 1.15;
constexpr double kQuickStepsFraction = 0.01;
constexpr size_t kStepsForQuickOnes = 10;

bool on_same_device(const Record& a, const Record& b) {
  return a.device.kind == b.device.kind && a.device.name == b.device.name &&
         a.config.device_count() == b.config.device_count() &&
         a.config.is_independent() == b.config.is_independent();
}

auto likeness(const Record& a, const Record& b) {
  return std::make_tuple(a.device.kind == b.device.kind, a.config.precision == b.config.precision,
                         on_same_device(a, b), a.config.largest_batch == b.config.largest_batch,
                         a.device.index == b.device.index,
                         a.config.num_intra_threads == b.config.num_intra_threads,
                         a.environment.host_cpu == b.environment.host_cpu);
}

// Returns, for each configuration of the base, its partner on the new side, or null.
std::vector<const Series*> pair_up(const std::vector<Series>& base,
                                   const std::vector<Series>& now) {
  std::vector<std::pair<size_t, size_t>> pairs;
  for (size_t b = 0; b < base.size(); ++b) {
    for (size_t n = 0; n < now.size(); ++n) {
      if (base[b].example().config.model == now[n].example().config.model &&
          work_differences(base[b].example(), now[n].example()).empty()) {
        pairs.emplace_back(b, n);
      }
    }
  }
  std::ranges::stable_sort(pairs, std::greater(), [&](const auto& pair) {
    return std::make_pair(!base[pair.first].finished.empty(),
                          likeness(base[pair.first].example(), now[pair.second].example()));
  });
  std::vector<const Series*> partners(base.size());
  std::vector<bool> taken(now.size());
  for (const auto& [b, n] : pairs) {
    if (partners[b] == nullptr && !taken[n]) {
      partners[b] = &now[n];
      taken[n] = true;
    }
  }
  return partners;
}

[[noreturn]] void refuse_different_work(const std::vector<Series>& base,
                                        const std::vector<Series>& now) {
  std::vector<std::string> fewest;
  for (const Series& before : base) {
    for (const Series& after : now) {
      auto differences = work_differences(before.example(), after.example());
      if (fewest.empty() || differences.size() < fewest.size()) {
        fewest = std::move(differences);
      }
    }
  }
  refuse("the base and the new side did different work{}: {}",
         base.size() + now.size() > 2 ? ", even in their most alike runs" : "", join(fewest, ", "));
}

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
  std::vector<double> spreads(runs.size());
  std::ranges::transform(runs, spreads.begin(), step_spread, &Record::step_seconds);
  return {speeds_of(runs), runs[0].device.is_gpu() ? kUsualGpuSpread : kUsualCpuSpread,
          mean(spreads)};
}

bool is_same_run(const Record& a, const Record& b) {
  return a.images_per_sec == b.images_per_sec && a.step_seconds == b.step_seconds &&
         a.environment.date == b.environment.date;
}

std::string what_would_decide(const ComparedConfiguration& row, const SpeedRatio& ratio,
                              double threshold) {
  const int runs = runs_to_decide(ratio, threshold);
  const double wider = std::ceil(100 * std::max(1 - ratio.low, ratio.high - 1));
  const std::string more =
      runs == 0 ? "More runs are unlikely to decide it, as it lies too near the threshold for "
                  "this much noise"
                : fmt::format("About {0} runs a side would decide it (sweep --repeat={0})",
                              std::max(runs, std::min(row.base.runs, row.now.runs) + 5));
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
        !(mean_over_percentile(run, 0) < 1e6)) {
      return 0;
    }
    delays.push_back(mean_over_percentile(run, 0.1));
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

SpeedRatio measure(ComparedConfiguration& row, const std::vector<Record>& base,
                   const std::vector<Record>& now, double threshold) {
  const SpeedRatio ratio =
      speed_ratio(sample_of(base), sample_of(now), on_same_device(base[0], now[0]));
  row.ratio = ratio;
  row.verdict = judge(ratio, threshold);
  row.layers = layer_changes(base, now);
  if (ratio.low > 1) {
    std::ranges::reverse(row.layers);
  }
  return ratio;
}

void note_doubts(ComparedConfiguration& row, const SpeedRatio& ratio, double threshold) {
  if (std::min(row.base.runs, row.now.runs) < kRunsForOwnSpread) {
    row.notes.push_back(fmt::format(
        "With {}, the interval assumes that runs vary by {:.1f}% (base) and {:.1f}% (new); {} runs "
        "a side would measure that.",
        row.base.runs + row.now.runs == 2 ? "no repeats" : "few repeats", 100 * ratio.base_spread,
        100 * ratio.new_spread, kRunsForOwnSpread));
  }
  if (row.verdict == Verdict::kUndecided) {
    row.notes.push_back(what_would_decide(row, ratio, threshold));
  }
}

// Other work on a CPU can cut images/sec to a third for a whole sweep, and repeats do not reveal
// it. Some steps still run undisturbed, so on a shared CPU the quickest steps are compared. If the
// whole run is slower but its quickest steps are not, the verdict is undecided.
void measure_change(ComparedConfiguration& row, const std::vector<Record>& base,
                    const std::vector<Record>& now, double threshold) {
  if (std::ranges::equal(base, now, is_same_run)) {
    row.ratio = SpeedRatio{};
    row.verdict = Verdict::kSame;
    row.notes.emplace_back("Both sides hold the very same runs.");
    return;
  }
  row.differences = setup_differences(base, now);
  const SpeedRatio whole = measure(row, base, now, threshold);
  const double base_delay = cpu_delay(base);
  const double new_delay = cpu_delay(now);
  row.by_quick_steps =
      std::min(base_delay, new_delay) > 0 && std::max(base_delay, new_delay) > kSharedCpuDelay;
  if (!row.by_quick_steps) {
    note_doubts(row, whole, threshold);
    return;
  }
  row.notes.push_back(fmt::format(
      "* The CPU seems shared: delays added {:.0f}% (base) and {:.0f}% (new) to the steps, so the "
      "ratio is that of the quickest steps.",
      100 * (base_delay - 1), 100 * (new_delay - 1)));
  const SpeedRatio quick = measure(row, without_delays(base), without_delays(now), threshold);
  if (row.verdict != Verdict::kSlower && judge(whole, threshold) == Verdict::kSlower) {
    row.verdict = Verdict::kUndecided;
    row.notes.emplace_back(
        "With the delays it is slower. Runs on an idle machine would decide it.");
  } else {
    note_doubts(row, quick, threshold);
  }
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
  if (before.empty()) {
    return row;
  }
  if (!after.empty()) {
    measure_change(row, before, after, threshold);
  }
  if (now == nullptr) {
    row.verdict = Verdict::kMissing;
  } else if (now->finished.empty() || std::ranges::any_of(now->unfinished, [](const Record& run) {
               return run.failure.has_value();
             })) {
    row.verdict = Verdict::kFailed;
  }
  return row;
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
  for (const Series& series : now) {
    if (std::ranges::count(partners, &series) == 0) {
      comparison.configurations.push_back(compare_pair(nullptr, &series, threshold));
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
  const std::vector<Series> base = {counterpart(baseline, first)};
  std::vector<Series> now = {{{first}, {}}};
  std::vector<Record>& runs = now[0].finished;
  Comparison comparison = compare(base, now, threshold);
  while (comparison.verdict() == Verdict::kUndecided && runs.size() < max_runs &&
         runs.emplace_back(run_again()).complete) {
    comparison = compare(base, now, threshold);
  }
  return comparison;
}

}  // namespace cnnbench::analysis
