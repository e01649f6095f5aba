#include "analysis/causes.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/fused_layers.h"
#include "analysis/series.h"
#include "analysis/statistics.h"
#include "text/words.h"

namespace cnnbench::analysis {
namespace {

using Words = std::set<std::string>;

std::string listed_words(const Words& words, const char* separator) {
  return join({words.begin(), words.end()}, separator);
}

record::NamedValues facts_of(const Record& run) {
  record::NamedValues facts = {{"device", device_label(run)},
                               {"precision", run.config.precision},
                               {"batch size", std::to_string(run.config.batch_size)},
                               {"instruction set", run.device.instruction_set},
                               {"data format", run.config.data_format},
                               {"cnnbench", run.environment.cnnbench},
                               {"host CPU", run.environment.host_cpu},
                               {"system", run.environment.operating_system}};
  facts.insert(facts.end(), run.environment.libraries.begin(), run.environment.libraries.end());
  for (const record::Facet& facet : record::facets(run, {record::Aspect::kTraining})) {
    facts.emplace_back(facet.key, facet.text);
  }
  return facts;
}

// A fact that only one side states is not a difference, because a log holds fewer facts than a
// record. A library that only one side has is a difference.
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
  std::optional<double> record::Telemetry::*figure;
  double wander;  // the reading's usual noise, as a fraction
};

constexpr Sensor kSensors[] = {{"SM clock", "MHz", &record::Telemetry::sm_clock_mhz, 0.02},
                               {"memory clock", "MHz", &record::Telemetry::memory_clock_mhz, 0.02},
                               {"temperature", "C", &record::Telemetry::temperature_c, 0.08},
                               {"power", "W", &record::Telemetry::power_watts, 0.08}};

// Returns NaN if the runs have no reading of this sensor.
double mean_reading(const std::vector<Record>& runs, const Sensor& sensor) {
  std::vector<double> readings;
  for (const Record& run : runs) {
    for (const record::Telemetry& reading : run.telemetry) {
      if (const std::optional<double> figure = reading.*sensor.figure) {
        readings.push_back(*figure);
      }
    }
  }
  return readings.empty() ? NAN : mean(readings);
}

// Returns the throttle reasons, or an empty string if the runs have no sensor readings.
std::string throttling_of(const std::vector<Record>& runs) {
  Words reasons;
  bool read = false;
  for (const Record& run : runs) {
    for (const record::Telemetry& reading : run.telemetry) {
      reasons.insert(reading.throttle_reasons.begin(), reading.throttle_reasons.end());
      read = true;
    }
  }
  return read && reasons.empty() ? "none" : listed_words(reasons, ", ");
}

struct SetTimes {
  std::vector<double> seconds;  // one for each run
  Words engines;

  double median() const { return seconds.empty() ? 0 : percentile(seconds, 0.5); }
};

std::map<size_t, SetTimes> times_of_sets(const std::vector<Record>& runs, const FusedLayers& sets,
                                         int64_t batch_size) {
  std::map<size_t, SetTimes> times;
  for (const Record& run : runs) {
    std::map<size_t, double> seconds;
    for (const record::Layer& layer : run.layers) {
      const size_t set = sets.set_of(layer);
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
  FusedLayers sets;
  sets.add(base);
  sets.add(now);
  auto before = times_of_sets(base, sets, base[0].config.batch_size);
  auto after = times_of_sets(now, sets, base[0].config.batch_size);
  std::vector<LayerChange> changes;
  if (before.empty() || after.empty()) {
    return changes;
  }
  for (const auto& [set, name] : sets.names()) {
    changes.push_back({name, before[set].median(), after[set].median(),
                       listed_words(before[set].engines, ", "),
                       listed_words(after[set].engines, ", ")});
  }
  std::ranges::stable_sort(changes, std::greater(), &LayerChange::added_seconds);
  return changes;
}

}  // namespace cnnbench::analysis
