#include "analysis/slow_machines.h"

#include <fmt/format.h>
#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/machines.h"
#include "analysis/speed_change.h"

namespace cnnbench::analysis {
namespace {

// Healthy machines of one kind are taken to vary by at least this much.
constexpr double kMachineSpread = 0.02;
// The chance that any machine of such a fleet is called slower.
constexpr double kFalseAlarmRate = 0.004;
constexpr size_t kMaxPooledRuns = 25;

// Returns how many standard deviations a normal value exceeds with this probability.
double normal_deviations(double probability) {
  double low = 0;
  double high = 10;
  for (int i = 0; i < 30; ++i) {
    const double middle = (low + high) / 2;
    (std::erfc(middle / std::sqrt(2.0)) / 2 > probability ? low : high) = middle;
  }
  return high;
}

std::vector<Record> copies_of(const std::vector<const Record*>& runs) {
  std::vector<Record> copies;
  copies.reserve(runs.size());
  for (const Record* run : runs) {
    copies.push_back(*run);
  }
  return copies;
}

// Takes runs at even ranks of speed, so that the time grows with the machines and not their square.
std::vector<Record> pooled_sample(const std::vector<Record>& runs) {
  std::vector<const Record*> ranked(runs.size());
  std::ranges::transform(runs, ranked.begin(), [](const Record& run) { return &run; });
  std::ranges::sort(ranked, {}, &Record::images_per_sec);
  std::vector<const Record*> sample(std::min(runs.size(), kMaxPooledRuns));
  for (size_t i = 0; i < sample.size(); ++i) {
    sample[i] = ranked[(2 * i + 1) * ranked.size() / (2 * sample.size())];
  }
  return copies_of(sample);
}

constexpr const char* kAnyMachine = "any";

// Older records state neither the graph nor the kind of data.
std::string attended_work(const Record& run) {
  Record unkinded{.config = run.config};
  unkinded.config.data_kind.clear();
  return fmt::format(
      "{} {} {} {}", key_of(unkinded, {record::Aspect::kWork, record::Aspect::kInput}),
      run.config.largest_batch ? 0 : run.config.batch_size, run.config.precision, run.device.kind);
}

}  // namespace

std::vector<SlowMachine> slow_machines(const std::vector<Record>& base,
                                       const std::vector<Record>& now, double threshold,
                                       size_t tests) {
  std::map<std::string, std::vector<const Record*>> earlier;
  for (MachineRuns& machine : runs_by_machine(base)) {
    earlier[machine.key] = std::move(machine.runs);
  }
  const std::vector<MachineRuns> machines = runs_by_machine(now);
  if (machines.size() == 1 && earlier.size() == 1) {
    return {};
  }
  const std::vector<Record> pooled = pooled_sample(base);
  const double chance = std::max(kMachineSpread, usual_spread(now[0])) *
                        normal_deviations(kFalseAlarmRate / std::max(tests, machines.size()));
  std::vector<SlowMachine> slow;
  for (const auto& [key, name, runs] : machines) {
    const auto own = key.empty() ? earlier.end() : earlier.find(key);
    const bool has_own = own != earlier.end();
    const auto ratio_of = [&](const std::vector<Record>& some) {
      return has_own ? speed_change(copies_of(own->second), some).ratio
                     : speed_change(pooled, some).ratio;
    };
    std::vector<Record> after = copies_of(runs);
    // Two slow runs in a row are no strays, however many good ones came before them.
    if (after.size() > 2 && !key.empty() && judge(ratio_of(after), threshold) != Verdict::kSlower) {
      after.erase(after.begin(), after.end() - 2);
    }
    const SpeedRatio ratio = ratio_of(after);
    // Repeats average out a machine's own noise, but not its difference from other machines.
    const double variance =
        has_own ? 1.0 / own->second.size() + 1.0 / after.size() : 1 + 1.0 / earlier.size();
    if (judge(ratio, threshold) == Verdict::kSlower) {
      const bool is_beyond_chance = std::log(ratio.value) < -chance * std::sqrt(variance);
      slow.push_back({name, is_beyond_chance ? Verdict::kSlower : Verdict::kUndecided, after.size(),
                      typical_speed(speeds_of(after)), ratio.value, has_own});
    }
  }
  std::ranges::stable_sort(slow, {}, &SlowMachine::ratio);
  return slow;
}

Attendance::Attendance(const std::vector<Series>& now) {
  for (const Series& series : now) {
    for (const std::vector<Record>* runs : {&series.finished, &series.unfinished}) {
      for (const Record& run : *runs) {
        const std::string work = attended_work(run);
        for (const std::string& key :
             {machine_key(run), "host " + run.environment.host, std::string(kAnyMachine)}) {
          schedules_[{work, key}].add(run);
        }
      }
    }
  }
  for (const auto& [key, schedule] : schedules_) {
    newest_ = std::max(newest_, schedule.last());
    if (schedule.is_regular() && key.second != kAnyMachine) {
      newest_regular_ = std::max(newest_regular_, schedule.last());
    }
  }
}

// Machines that are tested once each, on different days, do not wait for each other.
bool Attendance::has_stopped(const Schedule& schedule) const {
  return schedule.is_overdue_at(schedule.is_regular() ? newest_ : newest_regular_);
}

bool Attendance::has_stopped(const Record& run) const {
  return has_stopped(schedules_.at({attended_work(run), kAnyMachine}));
}

Attendance::Roll Attendance::call(const std::vector<Record>& base) const {
  Roll roll;
  for (const auto& [key, name, runs] : runs_by_machine(base)) {
    const Record& run = *runs.back();
    if (key.empty()) {
      continue;
    }
    // A card that was replaced has a new UUID on its old host.
    bool is_shared = false;
    bool is_present = false;
    for (const std::string& known_as : {key, name == run.environment.host ? "host " + name : key}) {
      const auto found = schedules_.find({attended_work(run), known_as});
      is_shared |= found != schedules_.end();
      is_present |= found != schedules_.end() && !has_stopped(found->second);
    }
    roll.shared += is_shared ? 1 : 0;
    if (!is_present) {
      roll.absent.push_back(name);
    }
  }
  return roll;
}

}  // namespace cnnbench::analysis
