#include "analysis/history.h"

#include <algorithm>
#include <map>
#include <set>

#include "analysis/machines.h"
#include "record/environment.h"

namespace cnnbench::analysis {
namespace {

// What else changed is read from this many runs on each side of a change.
constexpr size_t kRunsBesideChange = 3;
constexpr size_t kMaxNamedLayers = 3;
constexpr double kLeastLayerShare = 0.1;

void sort_by_date(std::vector<Record>& runs) {
  std::ranges::stable_sort(runs, {}, [](const Record& run) { return date_order(run.environment); });
}

std::vector<Series> joined_over_hosts(std::vector<Series> all) {
  using enum record::Aspect;
  std::map<std::string, size_t> places;
  std::vector<Series> joined;
  for (Series& series : all) {
    const Record& run = series.example();
    const std::string key = work_key(run) + key_of(run, {kMethod, kHardware}) + device_label(run) +
                            (run.config.largest_batch ? "" : key_of(run, {kBatch}));
    const auto [place, is_new] = places.emplace(key, joined.size());
    Series& whole = is_new ? joined.emplace_back() : joined[place->second];
    std::ranges::move(series.finished, std::back_inserter(whole.finished));
    std::ranges::move(series.unfinished, std::back_inserter(whole.unfinished));
  }
  for (Series& series : joined) {
    sort_by_date(series.finished);
    sort_by_date(series.unfinished);
  }
  return joined;
}

// Returns the keys of the machines that each have a history of their own. There are none if the
// machines followed each other, and a machine that ran on one day only never has one.
std::set<std::string> parallel_machines(const std::vector<MachineRuns>& machines) {
  std::vector<std::pair<const Record*, const Record*>> spans;
  std::set<std::string> lasting;
  for (const MachineRuns& machine : machines) {
    spans.emplace_back(machine.runs.front(), machine.runs.back());
    if (day_of(*machine.runs.front()) != day_of(*machine.runs.back())) {
      lasting.insert(machine.key);
    }
  }
  // The runs lie in one vector by date, so their addresses are in that order too.
  std::ranges::sort(spans);
  const auto overlap = [](const auto& one, const auto& next) { return next.first < one.second; };
  return std::ranges::adjacent_find(spans, overlap) == spans.end() ? std::set<std::string>()
                                                                   : lasting;
}

void add_histories(Series series, std::vector<History>& histories) {
  const std::vector<MachineRuns> machines = runs_by_machine(series.finished);
  const std::set<std::string> parallel = parallel_machines(machines);
  const auto owner = [&](const std::string& key) { return parallel.contains(key) ? key : "rest"; };
  std::map<std::string, History> by_owner;
  for (const MachineRuns& machine : machines) {
    const auto [place, is_new] = by_owner.try_emplace(owner(machine.key));
    place->second.machine = is_new && !machine.key.empty() ? machine.name : "";
    place->second.machines += is_new ? 0 : 1;
  }
  for (const auto list : {&Series::finished, &Series::unfinished}) {
    for (Record& run : series.*list) {
      Series& own = by_owner[owner(machine_key(run))].series;
      (own.*list).push_back(std::move(run));
    }
  }
  for (auto& [key, history] : by_owner) {
    histories.push_back(std::move(history));
  }
}

std::vector<size_t> runs_per_day(const std::vector<Record>& runs) {
  std::vector<size_t> counts;
  for (size_t i = 0; i < runs.size(); ++i) {
    if (i == 0 || day_of(runs[i]) != day_of(runs[i - 1])) {
      counts.push_back(0);
    }
    ++counts.back();
  }
  return counts;
}

// Returns the nearest runs that are no strays, from `start` on in a direction of 1 or -1.
std::vector<Record> runs_beside(const std::vector<Record>& runs, const SpeedFit& fit, size_t start,
                                int direction) {
  std::vector<Record> beside;
  for (auto i = static_cast<std::ptrdiff_t>(start);
       i >= 0 && i < std::ssize(runs) && beside.size() < kRunsBesideChange; i += direction) {
    if (!fit.is_stray[i]) {
      beside.push_back(runs[i]);
    }
  }
  return beside.empty() ? std::vector{runs[start]} : beside;
}

// A layer is named if it has a large share of the change, and either runs on another engine or has
// changed twice as much as the whole step.
std::vector<LayerChange> leading_layers(std::vector<LayerChange> layers, double ratio) {
  const double growth = 1 / ratio - 1;
  double added_seconds = 0;
  for (const LayerChange& layer : layers) {
    added_seconds += growth * layer.base_seconds;
  }
  if (ratio > 1) {
    std::ranges::reverse(layers);
  }
  std::erase_if(layers, [&](const LayerChange& layer) {
    const bool stands_out = layer.base_engines != layer.new_engines ||
                            layer.added_seconds() / growth > 2 * layer.base_seconds;
    return !(stands_out && layer.added_seconds() / added_seconds >= kLeastLayerShare);
  });
  layers.resize(std::min(layers.size(), kMaxNamedLayers));
  return layers;
}

Change explained(const ChangePoint& point, const std::vector<Record>& runs, const SpeedFit& fit) {
  const std::vector<Record> before = runs_beside(runs, fit, point.first - 1, -1);
  const std::vector<Record> after = runs_beside(runs, fit, point.last, 1);
  Change change{point, setup_differences(before, after),
                leading_layers(layer_changes(before, after), point.ratio())};
  for (const LayerChange& layer : change.layers) {
    if (layer.base_engines != layer.new_engines) {
      change.differences.push_back(
          {"engine of " + layer.name, layer.base_engines, layer.new_engines});
    }
  }
  return change;
}

}  // namespace

std::vector<History> histories_of(std::vector<Record> runs) {
  std::vector<History> histories;
  for (Series& series : joined_over_hosts(group_runs(std::move(runs)))) {
    add_histories(std::move(series), histories);
  }
  return histories;
}

Course course_of(const std::vector<Record>& runs) {
  const std::vector<double> speeds = speeds_of(runs);
  Course course{estimate_noise(speeds, runs_per_day(runs))};
  course.fit = fit_speeds(speeds, course.noise);
  for (const ChangePoint& point : course.fit.changes) {
    course.changes.push_back(explained(point, runs, course.fit));
  }
  return course;
}

}  // namespace cnnbench::analysis
