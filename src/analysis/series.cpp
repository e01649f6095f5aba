#include "analysis/series.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "analysis/statistics.h"
#include "error/error.h"
#include "record/environment.h"
#include "text/words.h"

namespace cnnbench::analysis {
namespace {

using enum record::Aspect;

// Returns a label like "Tesla P40", "2 x Tesla P40", "2 x Tesla P40 + 1 x Tesla T4 on 2 hosts" or
// "2 x Tesla P40, independent".
std::string devices_label(const Record& run) {
  const auto name_of = [](const record::Device& device) {
    return device.name.empty() ? "unnamed " + device.kind : device.name;
  };
  if (run.config.device_count() == 1) {
    return name_of(run.device);
  }
  std::map<std::string, int> counts;
  std::set<std::string> hosts;
  for (const record::Replica& replica : run.replicas) {
    ++counts[name_of(replica.device)];
    hosts.insert(replica.host);
  }
  if (counts.empty()) {
    counts[name_of(run.device)] = run.config.num_devices;
  }
  std::vector<std::string> parts;
  std::ranges::transform(counts, std::back_inserter(parts), [](const auto& kind) {
    return fmt::format("{} x {}", kind.second, kind.first);
  });
  return join(parts, " + ") + (hosts.size() > 1 ? fmt::format(" on {} hosts", hosts.size()) : "") +
         (run.config.is_independent() ? ", independent" : "");
}

// The device comes before the rest of the set-up only for the order of the rows.
auto series_key(const Record& run) {
  const record::Config& config = run.config;
  return std::make_tuple(work_key(run), config.largest_batch,
                         config.largest_batch ? 0 : config.device_batch_size(), run.device.kind,
                         run.device.name, key_of(run, {kMethod, kHardware}), devices_label(run));
}

}  // namespace

std::vector<Series> group_runs(std::vector<Record> runs) {
  std::ranges::stable_sort(runs, {}, [](const Record& run) {
    return std::make_pair(run.failure.has_value(), date_order(run.environment));
  });
  std::map<decltype(series_key({})), std::map<std::string, Series>> by_key;
  for (Record& run : runs) {
    auto& hosts = by_key[series_key(run)];
    // A run that failed may not have got far enough to know its host or threads.
    const std::string host = key_of(run, {kHost});
    Series& series = run.failure && !hosts.empty() && !hosts.contains(host) ? hosts.begin()->second
                                                                            : hosts[host];
    (run.complete && !run.failure ? series.finished : series.unfinished).push_back(std::move(run));
  }
  std::vector<Series> all;
  for (auto& [key, hosts] : by_key) {
    for (auto& [host, series] : hosts) {
      all.push_back(std::move(series));
    }
  }
  return all;
}

// Two models differ in their data and graphs as a matter of course.
std::vector<std::string> work_differences(const Record& a, const Record& b) {
  record::Aspects aspects = {kWork};
  if (a.config.model == b.config.model) {
    aspects.insert(aspects.end(), {kInput, kGraph});
  }
  if (!a.config.largest_batch || !b.config.largest_batch) {
    aspects.push_back(kBatch);
  }
  std::vector<std::string> texts;
  for (const auto& [key, name, first, second] : differences(a, b, aspects)) {
    texts.push_back(fmt::format("{} {} against {}", name, first, second));
  }
  return texts;
}

std::vector<double> speeds_of(const std::vector<Record>& runs) {
  std::vector<double> speeds(runs.size());
  std::ranges::transform(runs, speeds.begin(), &Record::images_per_sec);
  return speeds;
}

Efficiency typical_efficiency(const std::vector<Record>& runs) {
  return {median_of(runs, &Record::watts), median_of(runs, &Record::images_per_joule),
          median_of(runs, &Record::temperature_c), median_of(runs, &Record::peak_share)};
}

std::vector<std::string> remarks_on(const Series& series) {
  constexpr double kFarApart = 1.2;
  constexpr size_t kMaxRemarks = 5;
  std::vector<std::string> remarks;
  for (const std::vector<Record>* runs : {&series.finished, &series.unfinished}) {
    for (const Record& run : *runs) {
      std::ranges::copy_if(
          run.remarks, std::back_inserter(remarks), [&](const std::string& remark) {
            return remarks.size() < kMaxRemarks && std::ranges::count(remarks, remark) == 0;
          });
    }
  }
  if (series.older_runs > 0) {
    remarks.push_back(fmt::format("{} older run{} not counted", series.older_runs,
                                  series.older_runs == 1 ? " is" : "s are"));
  }
  const auto any_run = [&](const auto& holds) {
    return std::ranges::any_of(series.finished, holds);
  };
  if (any_run([](const Record& run) { return run.cpu_wait_share > 0; })) {
    remarks.emplace_back("the CPU was contended");
  }
  if (any_run([](const Record& run) { return run.suspended_seconds > 0; })) {
    remarks.emplace_back("a run was suspended");
  }
  if (any_run([&](const Record& run) {
        return run.config.variable_update != series.example().config.variable_update;
      })) {
    remarks.emplace_back("these repeats differ in --variable_update");
  }
  if (series.example().config.precision.empty() && !series.finished.empty()) {
    if (const auto [least, most] = std::ranges::minmax(speeds_of(series.finished));
        most > kFarApart * least) {
      remarks.push_back(
          fmt::format("these repeats range from {:.1f} to {:.1f} and state no precision, so they "
                      "may mix fp32 and fp16",
                      least, most));
    }
  }
  return remarks;
}

std::string model_label(const record::Config& config) {
  std::string label = config.model + (config.variant.empty() ? "" : " " + config.variant);
  if (config.image_size) {
    label += fmt::format(" at {}x{}", config.image_size.height, config.image_size.width);
  }
  const std::string data = config.data_name + (config.data_dir.empty() ? "" : " (real data)");
  if (!data.empty() && data != "imagenet" && data != "custom") {
    label += " on " + data;
  }
  label += config.data_kind == "folders" ? ", image folders" : "";
  for (const record::Facet& facet : record::facets({.config = config}, {kInput})) {
    label += facet.text == "true" ? std::string(", ") + facet.name : "";
  }
  if (config.input_only) {
    label += ", input only";
  } else if (config.latency) {
    label += ", latency";
  } else if (config.forward_only) {
    label += ", forward only";
  } else if (!config.optimizer.empty() && config.optimizer != "sgd") {
    label += ", " + config.optimizer;
  }
  return label;
}

std::string batch_label(const record::Config& config) {
  if (config.batch_size == 0) {
    return "max";
  }
  return std::to_string(config.batch_size) + (config.largest_batch ? " (max)" : "");
}

std::string work_label(const record::Config& config) {
  return model_label(config) + ", batch " + batch_label(config);
}

std::string card_label(const Record& run) {
  return device_label({.config = {.num_intra_threads = run.config.num_intra_threads},
                       .device = {run.device.kind, run.device.name}});
}

std::string device_label(const Record& run) {
  const record::Device& device = run.device;
  std::string label = devices_label(run);
  if (device.index > 0) {
    label += fmt::format(" ({}{}:{})", run.config.num_devices > 1 ? "from " : "", device.kind,
                         device.index);
  }
  if (const int threads = run.config.num_intra_threads; threads > 0 && !device.is_gpu()) {
    label += fmt::format(", {} thread{}", threads, threads == 1 ? "" : "s");
  }
  return label;
}

std::string setup_label(const Record& run) {
  const std::string& precision = run.config.precision;
  return device_label(run) + ", " + (precision.empty() ? "precision not stated" : precision);
}

bool is_beyond_device(const Record& run) {
  return run.failure && (run.failure->lacks_precision ||
                         (run.failure->exit_status == static_cast<int>(Status::kOutOfMemory) &&
                          run.config.model != record::kUnknownModel));
}

std::string unfinished_reason(const Record& run) {
  if (run.failure) {
    const auto& [status, message, lacks_precision] = *run.failure;
    if (status == static_cast<int>(Status::kOutOfMemory)) {
      return "does not fit: " + message;
    }
    return (status == static_cast<int>(Status::kBadInput) ? "not run: " : "failed: ") + message;
  }
  const int64_t planned = run.config.duration_seconds > 0 ? 0 : run.config.num_batches;
  return fmt::format("cut short after {}{} timed steps", run.step_seconds.size(),
                     planned > 0 ? fmt::format(" of {}", planned) : "");
}

}  // namespace cnnbench::analysis
