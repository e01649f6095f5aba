#include "record/benchmark_log_dir.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "error/error.h"
#include "record/log_text.h"
#include "text/json_text.h"
#include "text/words.h"

namespace cnnbench::record {
namespace {

constexpr const char* kStepMetric = "current_examples_per_sec";
constexpr const char* kTotalMetric = "average_examples_per_sec";

std::string json_line(const Json& value) {
  return value.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n";
}

// The original's time stamps have microseconds.
std::string stamp_of(const Record& run) {
  return std::string(before(run.environment.date, "Z")) + ".000000Z";
}

// Returns a text as it is, a number as text, and anything else as "".
std::string text_at(const Json& json, const char* pointer) {
  const Json::json_pointer place(pointer);
  const Json value = json.contains(place) ? json[place] : Json();
  return value.is_string() ? value.get<std::string>()
                           : (value.is_number() ? fmt::format("{:f}", value.get<double>()) : "");
}

// Each run's steps start again, so the latest run begins after the last total or step back. The
// last line may have been cut off.
void read_metrics(const std::string& metrics, Record& run) {
  double last_step = 0;
  int runs = 0;
  const std::vector<std::string> lines = split(metrics, '\n');
  for (const std::string& line : lines) {
    if (trimmed(line).size() < 2 || (&line == &lines.back() && !trimmed(line).ends_with('}'))) {
      continue;
    }
    const Json metric = parse_json(line);
    const std::string name = text_at(metric, "/name");
    if (name == kStepMetric || name == kTotalMetric) {
      const double step = figure_in(text_at(metric, "/global_step"));
      runs += runs == 0 || run.complete || step < last_step ? 1 : 0;
      last_step = step;
      run.images_per_sec = figure_in(text_at(metric, "/value"));
      run.complete = name == kTotalMetric && run.images_per_sec > 0;
    }
  }
  if (runs > 1) {
    run.remarks.push_back(fmt::format("{} holds {} runs, and only the last is described and read",
                                      kMetricFile, runs));
  }
}

}  // namespace

// As in the original, `batch_size` is that of one process, and the parameters are sorted.
std::string run_info_text(const Record& run, const std::string& devices,
                          const std::string& test_id) {
  const Config& config = run.config;
  const std::string dataset = config.data_name + (config.data_dir.empty() ? " (synthetic)" : "");
  const std::map<std::string, Json> values = {
      {"batch_size",
       config.variable_update == "horovod" ? config.device_batch_size() : config.batch_size},
      {"batch_size_per_device", config.device_batch_size()},
      {"data_format", config.data_format},
      {"dataset", dataset},
      {"devices", devices},
      {"mode", config.forward_only ? "forward only" : "training"},
      {"model", config.model},
      {"num_batches", config.num_batches},
      {"num_epochs", config.num_epochs},
      {"optimizer", config.optimizer},
      {"precision", config.precision}};
  Json parameters = Json::array();
  for (const auto& [name, value] : values) {
    const char* kind = value.is_string() ? "string_value"
                                         : (value.is_number_float() ? "float_value" : "long_value");
    parameters.push_back({{"name", name}, {kind, value}});
  }
  Json machine = {{"cpu_info", {{"cpu_info", run.environment.host_cpu}}},
                  {"gpu_info", {{"count", 0}}}};
  if (run.device.is_gpu()) {
    machine["gpu_info"] = {{"model", run.device.name}, {"count", config.device_count()}};
  }
  return json_line({{"model_name", config.model},
                    {"dataset", {{"name", dataset}}},
                    {"machine_config", machine},
                    {"test_id", test_id.empty() ? Json() : Json(test_id)},
                    {"run_date", stamp_of(run)},
                    {"cnnbench_version", run.environment.cnnbench},
                    {"run_parameters", parameters}});
}

std::string metric_text(const Record& run, int64_t display_every) {
  const auto line = [&](const char* name, double value, int64_t step) {
    return json_line({{"name", name},
                      {"value", value},
                      {"unit", nullptr},
                      {"global_step", step},
                      {"timestamp", stamp_of(run)},
                      {"extras", Json::array()}});
  };
  std::string text;
  int64_t step = 0;
  double seconds = 0;
  for (const double step_seconds : run.step_seconds) {
    seconds += step_seconds;
    ++step;
    if (step == 1 || step % display_every == 0) {
      text += line(kStepMetric, step * run.config.batch_size / seconds, step);
    }
  }
  // A run with no step still gets a line, or else the run before it would be taken for the latest.
  return text + (run.complete ? line(kTotalMetric, run.images_per_sec, step)
                              : (step == 0 ? line(kStepMetric, 0, 0) : ""));
}

Record parse_benchmark_log_dir(const std::string& run_info, const std::string& metrics) {
  const Json info = parse_json(run_info);
  std::map<std::string, std::string> values;
  if (info.contains("run_parameters")) {
    for (const Json& each : info["run_parameters"]) {
      values[text_at(each, "/name")] =
          text_at(each, "/string_value") + text_at(each, "/long_value");
    }
  }
  Record run{.from_log = true};
  Config& config = run.config;
  config.model = model_flag_of(text_at(info, "/model_name"));
  config.batch_size = static_cast<int64_t>(std::min(figure_in(values["batch_size"]), 1e9));
  if (config.model.empty() || config.batch_size == 0) {
    refuse("it lacks the model_name or the batch_size of --benchmark_log_dir");
  }
  config.num_batches = static_cast<int64_t>(figure_in(values["num_batches"]));
  config.optimizer = values["optimizer"];
  config.precision = values["precision"];
  config.data_format = values["data_format"];
  if (const std::string dataset = text_at(info, "/dataset/name"); !dataset.empty()) {
    read_dataset(dataset, run);
  }
  read_mode(values["mode"], run);
  read_devices(values["devices"], run);
  run.device.name = text_at(info, run.device.is_gpu() ? "/machine_config/gpu_info/model"
                                                      : "/machine_config/cpu_info/cpu_info");
  run.environment.cnnbench = text_at(info, "/cnnbench_version");
  read_metrics(metrics, run);
  if (after(values["devices"], "horovod/")) {
    config.batch_size *= config.device_count();
    // The original's step figures are those of one rank.
    run.images_per_sec *=
        run.complete || !run.environment.cnnbench.empty() ? 1 : config.device_count();
  } else if (after(values["devices"], "job:worker")) {
    run.remarks.emplace_back(
        "the speed is a cluster's and the batch one worker's; the files do not say how many there "
        "were");
  }
  config.num_devices = static_cast<int>(std::min<int64_t>(config.num_devices, config.batch_size));
  return run;
}

}  // namespace cnnbench::record
