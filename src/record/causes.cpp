#include "record/causes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "record/series.h"
#include "record/statistics.h"
#include "text/words.h"

namespace cnnbench::record {
namespace {

using Words = std::set<std::string>;

std::string listed_words(const Words& words, const char* separator) {
  return join({words.begin(), words.end()}, separator);
}

NamedValues facts_of(const Record& run) {
  NamedValues facts = {{"device", device_label(run)},
                       {"precision", run.config.precision},
                       {"batch size", std::to_string(run.config.batch_size)},
                       {"instruction set", run.device.instruction_set},
                       {"data format", run.config.data_format},
                       {"cnnbench", run.environment.cnnbench},
                       {"host CPU", run.environment.host_cpu},
                       {"system", run.environment.operating_system}};
  facts.insert(facts.end(), run.environment.libraries.begin(), run.environment.libraries.end());
  return facts;
}

// What only one side states, as a log against a record does, is no difference. A library is.
void add_fact_differences(const std::vector<Record>& base, const std::vector<Record>& now,
                          std::vector<Difference>& differences) {
  std::vector<std::string> names;
  std::map<std::string, std::pair<Words, Words>> values;
  for (const std::vector<Record>* side : {&base, &now}) {
    for (const Record& run : *side) {
      for (const auto& [name, value] : facts_of(run)) {
        if (!values.contains(name)) {
          names.push_back(name);
        }
        (side == &base ? values[name].first : values[name].second).insert(value);
      }
    }
  }
  const auto shown = [](const Words& all) {
    return all.empty() ? "none" : listed_words(all, " / ");
  };
  for (const std::string& name : names) {
    const auto& [before, after] = values[name];
    if (before != after && !before.contains("") && !after.contains("")) {
      differences.push_back({name, shown(before), shown(after)});
    }
  }
}

struct Sensor {
  const char* name;
  const char* unit;
  std::optional<double> Telemetry::*figure;
  double wander;  // as a fraction
};

constexpr Sensor kSensors[] = {{"SM clock", "MHz", &Telemetry::sm_clock_mhz, 0.02},
                               {"memory clock", "MHz", &Telemetry::memory_clock_mhz, 0.02},
                               {"temperature", "C", &Telemetry::temperature_c, 0.08},
                               {"power", "W", &Telemetry::power_watts, 0.08}};

// Not a number where there is no reading.
double mean_reading(const std::vector<Record>& runs, const Sensor& sensor) {
  std::vector<double> readings;
  for (const Record& run : runs) {
    for (const Telemetry& reading : run.telemetry) {
      if (const std::optional<double> figure = reading.*sensor.figure) {
        readings.push_back(*figure);
      }
    }
  }
  return readings.empty() ? NAN : mean(readings);
}

// Empty where there is no reading.
std::string throttling_of(const std::vector<Record>& runs) {
  Words reasons;
  bool read = false;
  for (const Record& run : runs) {
    for (const Telemetry& reading : run.telemetry) {
      reasons.insert(reading.throttle_reasons.begin(), reading.throttle_reasons.end());
      read = true;
    }
  }
  return read && reasons.empty() ? "none" : listed_words(reasons, ", ");
}

// Puts names that share a row in any run into one set, known by its first name.
class FusedSets {
 public:
  void add(const std::string& row) {
    const std::vector<std::string> names = split(row, '+');
    for (const std::string& name : names) {
      if (index_.emplace(name, names_.size()).second) {
        leaders_.push_back(names_.size());
        names_.push_back(name);
      }
      const size_t a = leader(index_[names[0]]);
      const size_t b = leader(index_[name]);
      leaders_[std::max(a, b)] = std::min(a, b);
    }
  }

  size_t set_of(const std::string& row) { return leader(index_[row.substr(0, row.find('+'))]); }

  std::map<size_t, LayerChange> rows() {
    std::map<size_t, LayerChange> rows;
    for (size_t i = 0; i < names_.size(); ++i) {
      std::string& name = rows[leader(i)].name;
      name += (name.empty() ? "" : "+") + names_[i];
    }
    return rows;
  }

 private:
  size_t leader(size_t name) {
    while (leaders_[name] != name) {
      name = leaders_[name] = leaders_[leaders_[name]];
    }
    return name;
  }

  std::map<std::string, size_t> index_;
  std::vector<std::string> names_;
  std::vector<size_t> leaders_;
};

struct SetTimes {
  std::vector<double> seconds;  // one for each run
  Words engines;

  double median() const { return seconds.empty() ? 0 : percentile(seconds, 0.5); }
};

std::map<size_t, SetTimes> times_of_sets(const std::vector<Record>& runs, FusedSets& sets,
                                         int64_t batch_size) {
  std::map<size_t, SetTimes> times;
  for (const Record& run : runs) {
    std::map<size_t, double> seconds;
    for (const Layer& layer : run.layers) {
      const size_t set = sets.set_of(layer.name);
      seconds[set] += layer.seconds() * batch_size / run.config.batch_size;
      times[set].engines.insert(layer.engines.begin(), layer.engines.end());
    }
    for (const auto& [set, sum] : seconds) {
      times[set].seconds.push_back(sum);
    }
  }
  return times;
}

}  // namespace

std::vector<Difference> setup_differences(const std::vector<Record>& base,
                                          const std::vector<Record>& now) {
  std::vector<Difference> differences;
  add_fact_differences(base, now, differences);
  for (const Sensor& sensor : kSensors) {
    const double before = mean_reading(base, sensor);
    const double after = mean_reading(now, sensor);
    if (std::abs(after - before) > sensor.wander * before) {
      differences.push_back({sensor.name, fmt::format("{:.0f} {}", before, sensor.unit),
                             fmt::format("{:.0f} {}", after, sensor.unit)});
    }
  }
  const Difference throttling{"throttling", throttling_of(base), throttling_of(now)};
  if (throttling.base != throttling.now && !throttling.base.empty() && !throttling.now.empty()) {
    differences.push_back(throttling);
  }
  return differences;
}

std::vector<LayerChange> layer_changes(const std::vector<Record>& base,
                                       const std::vector<Record>& now) {
  FusedSets sets;
  for (const std::vector<Record>* side : {&base, &now}) {
    for (const Record& run : *side) {
      for (const Layer& layer : run.layers) {
        sets.add(layer.name);
      }
    }
  }
  auto before = times_of_sets(base, sets, base[0].config.batch_size);
  auto after = times_of_sets(now, sets, base[0].config.batch_size);
  std::vector<LayerChange> changes;
  if (before.empty() || after.empty()) {
    return changes;
  }
  for (const auto& [set, row] : sets.rows()) {
    changes.push_back({row.name, before[set].median(), after[set].median(),
                       listed_words(before[set].engines, ", "),
                       listed_words(after[set].engines, ", ")});
  }
  std::ranges::stable_sort(changes, std::greater(), &LayerChange::added_seconds);
  return changes;
}

}  // namespace cnnbench::record
