#include "analysis/trend.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <span>

#include "analysis/newest_runs.h"
#include "analysis/speed_change.h"
#include "record/environment.h"
#include "text/words.h"

namespace cnnbench::analysis {
namespace {

// A run that fails may lack the facts by which runs are grouped, but it knows these.
std::string attempt_key(const record::Config& config, const std::string& device_name) {
  return join({work_label(config), config.precision, device_name}, "\n");
}

// What all the runs say of the present. The clock is not asked, so that an old folder keeps its
// verdict.
struct Present {
  std::string newest_date;
  std::string first_recent_day;  // of the newest five with a result; empty if there are no others
  std::set<std::string> finished_attempts;
  std::map<std::string, Schedule> cpu_schedules;  // by the label of the work
};

Present present_of(const std::vector<Record>& runs) {
  Present present;
  std::set<std::string> days;
  for (const Record& run : runs) {
    if (has_trusted_date(run)) {
      present.newest_date = std::max(present.newest_date, run.environment.date);
      if (run.complete && !run.failure) {
        days.insert(day_of(run));
        present.finished_attempts.insert(
            {attempt_key(run.config, run.device.name), attempt_key(run.config, "")});
        if (!run.device.is_gpu()) {
          present.cpu_schedules[work_label(run.config)].add(run);
        }
      }
    }
  }
  if (days.size() > kUsualRepeats) {
    present.first_recent_day = *std::prev(days.end(), kUsualRepeats);
  }
  return present;
}

bool is_covered_by(const Acceptance& acceptance, const Record& run) {
  return acceptance.model.empty() || acceptance.model == run.config.model;
}

void require_acceptable(const Acceptance& acceptance, const std::vector<Record>& runs,
                        const Present& present) {
  if (acceptance.date > present.newest_date) {
    refuse("--accept={} leaves nothing to judge: the newest run is of {}", acceptance.date,
           quote(present.newest_date));
  }
  if (std::ranges::none_of(runs, [&](const auto& run) { return is_covered_by(acceptance, run); })) {
    refuse("--accept names the model {}, which none of these runs has", quote(acceptance.model));
  }
}

std::string accepted_date(const std::vector<Acceptance>& accepted, const Record& run) {
  std::string date;
  for (const Acceptance& acceptance : accepted) {
    date = is_covered_by(acceptance, run) ? std::max(date, acceptance.date) : date;
  }
  return date;
}

std::span<const Record> counted_runs(const ConfigurationTrend& row) {
  const std::vector<Record>& runs = row.history.series.finished;
  const auto counts = [&](const Record& run) {
    return row.accepted.empty() || (has_trusted_date(run) && run.environment.date >= row.accepted);
  };
  return {std::ranges::find_if(runs, counts), runs.end()};
}

void judge_speed(ConfigurationTrend& row, double threshold) {
  const std::span<const Record> runs = counted_runs(row);
  if (runs.size() < 2) {
    if (!row.history.series.finished.empty()) {
      row.notes.emplace_back(runs.empty() ? "It has not run since the accepted date."
                                          : "One run has no earlier level to be judged by.");
    }
    return;
  }
  Speeds speeds{std::vector<double>(runs.size()), usual_spread(runs[0])};
  std::ranges::transform(runs, speeds.images_per_sec.begin(), &Record::images_per_sec);
  row.newest = judge_newest(speeds, row.course.noise, threshold);
  row.verdict = row.newest->verdict;
  if (row.verdict == Verdict::kUndecided) {
    row.looks_slower = true;
    row.notes.push_back(
        fmt::format("The newest runs look slower; the last two reached {:.2f} and {:.2f} "
                    "images/sec. More runs would show whether that lasts.",
                    runs.end()[-2].images_per_sec, runs.back().images_per_sec));
  }
  // Too few runs on either side of a step leave it out of the list of changes.
  const auto last_good = std::find_if(runs.rbegin(), runs.rend(), [&](const Record& run) {
    return run.images_per_sec >= (1 - threshold) * row.newest->best_images_per_sec;
  });
  if (row.verdict == Verdict::kSlower && row.course.changes.empty() && last_good != runs.rbegin() &&
      last_good != runs.rend()) {
    row.notes.push_back(fmt::format("Every run since {} is slower by more than the threshold.",
                                    day_of(*last_good.base())));
  }
}

// Runs with no date, or one in the future, stand first. They may really be the newest.
void judge_undated(ConfigurationTrend& row, double threshold) {
  std::vector<double> speeds;
  for (const Record& run : row.history.series.finished) {
    if (!has_trusted_date(run)) {
      speeds.push_back(run.images_per_sec);
    }
  }
  if (speeds.empty()) {
    return;
  }
  const bool are_slow =
      row.newest && typical_speed(speeds) < (1 - threshold) * row.newest->best_images_per_sec;
  row.looks_slower |= are_slow;
  row.verdict = std::min(row.verdict, Verdict::kUndecided);
  row.notes.push_back(
      fmt::format("Runs with no date, or one in the future, are taken as the oldest: {}.{}",
                  speeds.size(), are_slow ? " They look slower than the best level." : ""));
}

// As in `compare`, a failure counts if it is among the newest five runs or within a day of the
// last. A run that failed early may not have said what it was, so it ages with all the other runs.
bool is_recent_failure(const Record& run, const ConfigurationTrend& row, const Present& present) {
  const std::vector<Record>& finished = row.history.series.finished;
  const std::string& date = run.environment.date;
  if (finished.empty() && is_beyond_device(run) &&
      !present.finished_attempts.contains(attempt_key(run.config, run.device.name))) {
    return false;
  }
  if (!has_trusted_date(run)) {
    return true;
  }
  if (date < row.accepted) {
    return false;
  }
  if (finished.empty()) {
    return date >= present.first_recent_day;
  }
  return finished.size() <= kUsualRepeats ||
         date >= finished.end()[-kUsualRepeats].environment.date ||
         record::unix_seconds(finished.back().environment.date) <=
             *record::unix_seconds(date) + record::kSecondsPerDay;
}

void judge_failures(ConfigurationTrend& row, const Present& present) {
  const std::vector<Record>& runs = row.history.series.unfinished;
  if (runs.empty()) {
    return;
  }
  const auto recent = std::find_if(runs.rbegin(), runs.rend(), [&](const Record& run) {
    return is_recent_failure(run, row, present);
  });
  const bool fails = recent != runs.rend();
  const Record& named = fails ? *recent : runs.back();
  row.verdict = fails ? std::min(row.verdict, Verdict::kFailed) : row.verdict;
  row.notes.push_back(fmt::format(
      "Runs with no result: {}{}. {}: {}", runs.size(), fails ? "" : ", none of which counts now",
      day_of(named).empty() ? "With no date" : "On " + day_of(named), unfinished_reason(named)));
}

// A job that dies leaves no record, and a job that falls back to the CPU leaves another
// configuration's. Neither may pass on the strength of its earlier runs.
void judge_absence(ConfigurationTrend& row, const Present& present) {
  const Series& series = row.history.series;
  Schedule schedule;
  std::ranges::for_each(series.finished, [&](const Record& run) { schedule.add(run); });
  // The runs of one day may be an experiment, which nobody meant to repeat.
  const bool is_a_job = schedule.last() - schedule.first() >= record::kSecondsPerDay / 2;
  const auto on_cpu = present.cpu_schedules.find(work_label(series.example().config));
  const bool has_fallen_back = series.example().device.is_gpu() &&
                               on_cpu != present.cpu_schedules.end() &&
                               on_cpu->second.first() > schedule.last();
  if (!counted_runs(row).empty() && (is_a_job || has_fallen_back) &&
      schedule.is_overdue_at(record::unix_seconds(present.newest_date).value_or(0))) {
    row.verdict = std::min(row.verdict, Verdict::kMissing);
    row.notes.push_back(
        fmt::format("It has no result since {}, while other runs go on until {}. If it is "
                    "retired, give --accept a date after its last run.",
                    day_of(row.history.series.example()), present.newest_date.substr(0, 10)));
  }
}

void note_machines(ConfigurationTrend& row) {
  if (row.history.machines > 1) {
    row.notes.push_back(fmt::format(
        "These runs of {} machines are taken as one history. A --label names a machine.",
        row.history.machines));
  }
}

// A disturbance only ever loses speed. So two runs in a row that lie far above the fit show what
// the machine could do, though they are too few to form a level. Returns 0 if there are none.
double best_short_level(const std::vector<double>& speeds, const SpeedFit& fit,
                        const Noise& noise) {
  constexpr double kDeviations = 6;
  double best = 0;
  for (size_t i = 1; i < speeds.size(); ++i) {
    const double speed = std::min(speeds[i - 1], speeds[i]);
    if (std::log(speed / std::max(fit.levels[i - 1], fit.levels[i])) > kDeviations * noise.spread) {
      best = std::max(best, speed);
    }
  }
  return best;
}

}  // namespace

// The fit follows a drift without lagging behind it. The median of the newest runs also catches
// those that are too few or too unlike each other to form a level.
NewestSpeed judge_newest(const Speeds& speeds, const Noise& noise, double threshold) {
  const std::vector<double>& all = speeds.images_per_sec;
  const auto split = all.end() - std::min<std::ptrdiff_t>(kUsualRepeats, std::ssize(all) / 2);
  const Speeds newest{{split, all.end()}, speeds.usual_spread};
  const SpeedFit fit = fit_speeds(all, noise);
  const double best_level = std::ranges::max(fit.levels);
  const double best = std::max({best_level, typical_speed({all.begin(), split}),
                                best_short_level({all.begin(), split}, fit, noise)});
  const double median = typical_speed(newest.images_per_sec);
  const double floor = (1 - threshold) * best;

  if (fit.levels.back() < (1 - threshold) * best_level) {
    return {Verdict::kSlower, best, fit.levels.back()};
  }
  const Speeds base{std::vector<double>(kUsualRepeats, best), speeds.usual_spread};
  if (judge(speed_ratio(base, newest), threshold) == Verdict::kSlower) {
    return {Verdict::kSlower, best, median};
  }
  if (const double speed = std::min(median, std::max(all.end()[-2], all.back())); speed < floor) {
    return {Verdict::kUndecided, best, speed};
  }
  return {Verdict::kSame, best, fit.changes.empty() ? median : fit.levels.back()};
}

Verdict Trend::verdict() const {
  Verdict worst = unreadable.empty() ? Verdict::kUnmatched : Verdict::kFailed;
  for (const ConfigurationTrend& row : configurations) {
    worst = std::min(worst, row.verdict);
  }
  return worst;
}

Status Trend::exit_status(bool strict) const {
  if (verdict() <= (strict ? Verdict::kUndecided : Verdict::kMissing)) {
    return Status::kFailed;
  }
  return std::ranges::any_of(configurations, &ConfigurationTrend::looks_slower)
             ? Status::kLooksSlower
             : Status::kSuccess;
}

Trend find_trend(std::vector<Record> runs, const std::vector<Acceptance>& accepted,
                 double threshold) {
  const Present present = present_of(runs);
  if (present.newest_date.empty()) {
    refuse("none of these runs has a date up to today, and a log never has one: give records");
  }
  for (const Acceptance& acceptance : accepted) {
    require_acceptable(acceptance, runs, present);
  }
  Trend trend{threshold};
  for (History& history : histories_of(std::move(runs))) {
    ConfigurationTrend row{std::move(history)};
    row.course = course_of(row.history.series.finished);
    row.accepted = accepted_date(accepted, row.history.series.example());
    judge_speed(row, threshold);
    judge_undated(row, threshold);
    judge_failures(row, present);
    judge_absence(row, present);
    note_machines(row);
    trend.configurations.push_back(std::move(row));
  }
  if (trend.verdict() == Verdict::kUnmatched &&
      std::ranges::all_of(trend.configurations,
                          [](const auto& row) { return row.history.series.finished.empty(); })) {
    refuse("these runs have no speed: {}",
           unfinished_reason(trend.configurations[0].history.series.example()));
  }
  return trend;
}

}  // namespace cnnbench::analysis
