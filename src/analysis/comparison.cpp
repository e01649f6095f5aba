#include "analysis/comparison.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/machines.h"
#include "analysis/newest_runs.h"
#include "analysis/pairing.h"
#include "analysis/speed_change.h"
#include "analysis/statistics.h"
#include "text/words.h"

namespace cnnbench::analysis {
namespace {

struct Rule {
  double threshold;
  size_t machine_tests;  // see slow_machines
};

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
  const Record& run = series.example();
  return {setup_label(run),
          static_cast<int>(runs.size()),
          runs.empty() ? 0 : typical_speed(speeds_of(runs)),
          device_label(run),
          run.device.name,
          run.config.precision,
          typical_efficiency(runs),
          typical_percentiles(runs)};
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

bool was_contended(const std::vector<Record>& runs) {
  return std::ranges::any_of(runs, [](const Record& run) { return run.cpu_wait_share > 0; });
}

void note_doubts(ComparedConfiguration& row, const std::vector<Record>& base,
                 const std::vector<Record>& now, const SpeedRatio& ratio, double threshold) {
  if (std::min(row.base.runs, row.now.runs) < kUsualRepeats) {
    row.notes.push_back(fmt::format(
        "With {}, the interval assumes that runs vary by {:g}% (base) and {:g}% (new); {} runs a "
        "side would narrow it.",
        row.base.runs + row.now.runs == 2 ? "no repeats" : "few repeats",
        100 * usual_spread(base[0]), 100 * usual_spread(now[0]), kUsualRepeats));
  }

  if (row.verdict == Verdict::kUndecided && row.looks_slower &&
      row.now.images_per_sec >= (1 - threshold) * row.base.images_per_sec) {
    row.notes.push_back(
        fmt::format("The newest two runs reached only {:.2f} and {:.2f} images/sec. More runs "
                    "would show whether that lasts.",
                    now.end()[-2].images_per_sec, now.back().images_per_sec));
  } else if (row.verdict == Verdict::kUndecided) {
    row.notes.push_back(row.by_quick_steps || was_contended(base) || was_contended(now)
                            ? "Runs on an idle machine would decide it."
                            : what_would_decide(row, ratio, threshold));
  } else if (row.verdict == Verdict::kSame && ratio.value > 1 + threshold) {
    row.notes.emplace_back("It is not slower, and more runs may show that it is faster.");
  }
}

void measure_change(ComparedConfiguration& row, const std::vector<Record>& base,
                    const std::vector<Record>& now, double threshold) {
  if (std::ranges::equal(base, now, is_same_run)) {
    row.ratio = SpeedRatio{};
    row.verdict = Verdict::kSame;
    row.notes.emplace_back("Both sides hold the very same runs.");
    return;
  }
  const SpeedChange change = speed_change(base, now);
  row.differences = setup_differences(base, now);
  row.p99_grew = has_p99_grown(base, now, threshold);
  row.by_quick_steps = change.by_quick_steps;
  row.layers = change.by_quick_steps ? layer_changes(without_delays(base), without_delays(now))
                                     : layer_changes(base, now);
  if (change.by_quick_steps) {
    row.notes.push_back(
        fmt::format("* The CPU seems shared: delays added {:.0f}% (base) and {:.0f}% (new) to "
                    "the steps, so the ratio is that of the quickest steps.",
                    100 * (change.base_delay - 1), 100 * (change.new_delay - 1)));
  }
  if (change.ratio.low > 1) {
    std::ranges::reverse(row.layers);
  }
  row.ratio = change.ratio;
  double speed = row.now.images_per_sec;
  if (now.size() > 2 && runs_by_machine(now).size() == 1) {
    speed = std::min(speed, std::max(now.end()[-2].images_per_sec, now.back().images_per_sec));
  }
  row.looks_slower = speed < (1 - threshold) * row.base.images_per_sec;
  row.verdict = std::min(judge(change.ratio, threshold),
                         row.looks_slower ? Verdict::kUndecided : Verdict::kSame);
  note_doubts(row, base, now, change.ratio, threshold);
}

void judge_machines(ComparedConfiguration& row, const std::vector<Record>& base,
                    const std::vector<Record>& now, const Rule& rule) {
  row.machines = slow_machines(base, now, rule.threshold, rule.machine_tests);
  for (const SlowMachine& machine : row.machines) {
    row.verdict = std::min(row.verdict, machine.verdict);
  }
}

void note_unfinished(ComparedConfiguration& row, const char* side, const Series& series) {
  if (const size_t count = series.unfinished.size(); count > 0) {
    const size_t all = count + series.finished.size();
    const std::string& host = series.unfinished.back().environment.host;
    row.notes.push_back(fmt::format(
        "{}{}{}: {}", side, all > 1 ? fmt::format(", {} of {} runs", count, all) : "",
        host.empty() ? "" : ", on " + host, unfinished_reason(series.unfinished.back())));
  }
}

ComparedConfiguration compare_pair(const Series* base, const Series* now, const Rule& rule) {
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
    measure_change(row, before, after, rule.threshold);
    judge_machines(row, before, after, rule);
  }
  if (now == nullptr) {
    row.verdict = before.empty() ? Verdict::kUnmatched : Verdict::kMissing;
  } else if (!std::ranges::all_of(now->unfinished, [&](const Record& run) {
               return before.empty() && is_beyond_device(run);
             })) {
    row.verdict = Verdict::kFailed;
  }
  return row;
}

// Sides that share a machine are one fleet, of which none may go missing.
void note_absent(ComparedConfiguration& row, Attendance::Roll roll) {
  constexpr size_t kMaxNamed = 20;
  const size_t count = roll.absent.size();
  if (count > 0 && roll.shared > 0) {
    roll.absent.resize(std::min(count, kMaxNamed));
    row.verdict = std::min(row.verdict, Verdict::kMissing);
    row.notes.push_back(
        fmt::format("Machines of the base that have stopped or did not run again: {}{}.",
                    join(roll.absent, ", "),
                    count > kMaxNamed ? fmt::format(" and {} more", count - kMaxNamed) : ""));
  }
}

void note_stopped(ComparedConfiguration& row, const Record& last) {
  row.verdict = std::min(row.verdict, Verdict::kMissing);
  row.notes.push_back(fmt::format("New: it has no result since {}, while other runs go on.",
                                  last.environment.date.substr(0, 10)));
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

std::optional<double> Comparison::overall_ratio() const {
  std::vector<double> ratios;
  for (const ComparedConfiguration& row : configurations) {
    if (row.ratio) {
      ratios.push_back(row.ratio->value);
    }
  }
  return ratios.empty() ? std::nullopt : std::optional(geometric_mean(ratios));
}

Status Comparison::exit_status(bool strict) const {
  if (verdict() <= (strict ? Verdict::kUndecided : Verdict::kMissing)) {
    return Status::kFailed;
  }
  return std::ranges::any_of(configurations, &ComparedConfiguration::looks_slower)
             ? Status::kLooksSlower
             : Status::kSuccess;
}

Comparison compare(const std::vector<Series>& all_base, const std::vector<Series>& all_new,
                   double threshold) {
  const std::vector<Series> base = newest_runs(all_base, SideKind::kBase);
  const std::vector<Series> now = newest_runs(all_new, SideKind::kNew);
  const std::vector<const Series*> partners = pair_up(base, now);
  // A run that failed before it knew its work is a failure, and no other work.
  const auto knows_its_work = [](const Series& series) {
    return !series.finished.empty() || series.example().config.model != record::kUnknownModel;
  };
  if (std::ranges::count(partners, nullptr) == std::ssize(partners) &&
      std::ranges::any_of(now, knows_its_work)) {
    refuse_different_work(base, now);
  }
  Rule rule{threshold, 0};
  for (const Series& series : now) {
    rule.machine_tests += runs_by_machine(series.finished).size();
  }
  Comparison comparison{threshold, {}};
  const Attendance attendance(all_new);
  for (size_t i = 0; i < base.size(); ++i) {
    const Attendance::Roll roll = attendance.call(base[i].finished);
    // Machines whose host has changed are judged with the configuration that they are in now.
    if (partners[i] != nullptr || roll.shared == 0 || !roll.absent.empty()) {
      note_absent(comparison.configurations.emplace_back(compare_pair(&base[i], partners[i], rule)),
                  roll);
    }
    if (partners[i] != nullptr && !base[i].finished.empty() &&
        attendance.has_stopped(partners[i]->example())) {
      note_stopped(comparison.configurations.back(), partners[i]->example());
    }
  }
  const StandIns stand_ins(base);
  const std::set<const Series*> paired(partners.begin(), partners.end());
  for (const Series& series : now) {
    if (!paired.contains(&series)) {
      comparison.configurations.push_back(compare_pair(stand_ins.find(series), &series, rule));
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
  if (series.example().device.is_gpu() && !run.device.is_gpu() && !run.device.kind.empty()) {
    fail(Status::kFailed, "the baseline ran on a GPU, {}, and this run is on a CPU, {}",
         quote(device_label(series.example())), quote(device_label(run)));
  }
  return series;
}

Comparison compare_with_baseline(const std::vector<Series>& baseline,
                                 const std::vector<Record>& runs, double threshold) {
  const Series& used = counterpart(baseline, runs[0]);
  // The other machines of the baseline are not asked to have run.
  const Series now{runs, {}};
  Comparison comparison{
      threshold, {compare_pair(newest_runs({used}, SideKind::kBase).data(), &now, {threshold, 1})}};
  if (baseline.size() > 1) {
    ComparedConfiguration& row = comparison.configurations[0];
    row.left_out = left_out_note(baseline, used);
    row.notes.push_back(row.left_out);
  }
  return comparison;
}

// One slow run may be a stray, so a second must confirm it.
bool Comparison::needs_another_run() const {
  return verdict() == Verdict::kUndecided ||
         (verdict() == Verdict::kSlower && configurations[0].now.runs == 1);
}

Comparison compare_until_decided(const std::vector<Series>& baseline, const Record& first,
                                 double threshold, size_t max_runs,
                                 const std::function<Record()>& run_again) {
  std::vector<Record> runs = {first};
  Comparison comparison = compare_with_baseline(baseline, runs, threshold);
  while (comparison.needs_another_run() && runs.size() < max_runs &&
         runs.emplace_back(run_again()).complete) {
    comparison = compare_with_baseline(baseline, runs, threshold);
  }
  return comparison;
}

}  // namespace cnnbench::analysis
