#include "cli/command.h"
#include "cli/job.h"
#include "cli/output.h"
#include "error/error.h"
#include "harness/benchmark.h"
#include "record/record_json.h"
#include "report/run_text.h"
#include "suite/check.h"
#include "system/terminal.h"
#include "text/json_text.h"
#include "text/table.h"

namespace cnnbench::cli {
namespace {

constexpr size_t kMostFailuresShown = 10;

std::string check_text(const Job& job, const CheckResult& result) {
  const DeviceInfo& device = job.backend().device();
  Table table{"lllrrl", {{"Layer", "Type", "Nearest its limit", "Error", "Limit", ""}}};
  for (const LayerCheck& layer : result.layers) {
    table.rows.push_back({layer.name, layer.type, layer.tensor, fmt::format("{:.1e}", layer.error),
                          fmt::format("{:.0e}", layer.limit), layer.passed ? "ok" : "FAIL"});
  }
  std::string text = aligned_text(table) + "\n";
  for (size_t i = 0; i < std::min(result.failures.size(), kMostFailuresShown); ++i) {
    text += "Failure: " + result.failures[i] + "\n";
  }
  for (const std::string& note : result.notes) {
    text += "Note: " + note + "\n";
  }
  return text +
         fmt::format("{} at batch {} on {}; {}; {}\n{}\n", job.model.name, job.training.batch_size,
                     report::processor_text(device_record(device), device.threads),
                     result.arithmetic, result.layout,
                     result.passed() ? fmt::format("PASS: {} tensors agree with the fp64 reference",
                                                   result.tensors)
                                     : fmt::format("FAIL: {} in all, and the first is {}",
                                                   result.failures.size(), result.failures[0]));
}

Json check_json(const Job& job, const CheckResult& result) {
  Json layers = Json::array();
  for (const LayerCheck& layer : result.layers) {
    layers.push_back({{"name", layer.name},
                      {"type", layer.type},
                      {"status", layer.passed ? "pass" : "fail"},
                      {"tensor", layer.tensor},
                      {"error", layer.error},
                      {"limit", layer.limit}});
  }
  return {{"format", record::kFormat},
          {"verdict", result.passed() ? "pass" : "fail"},
          {"config",
           {{"model", job.model.name},
            {"batch_size", job.training.batch_size},
            {"precision", to_string(job.training.precision)},
            {"data_format", result.layout}}},
          {"device", record::as_json(device_record(job.backend().device()))},
          {"failures", result.failures},
          {"notes", result.notes},
          {"layers", layers}};
}

int run_check_command(const Arguments& arguments) {
  const Output output(arguments);
  const Job job = open_job(arguments);
  system::ProgressLine progress;
  CheckResult result =
      check_step(job.backend(), job.model.graph, job.training,
                 {.progress = [&](const std::string& activity) { progress.show(activity); }});
  progress.clear();
  if (!job.device.fallback.empty()) {
    result.notes.push_back(job.device.fallback);
  }
  output.print(check_text(job, result));
  output.write_json(json_text(check_json(job, result)));
  return static_cast<int>(result.passed() ? Status::kSuccess : Status::kFailed);
}

}  // namespace

Command check_command() {
  return {"check",
          "Checks one step on the device against an fp64 reference, layer by layer.",
          {model_flags(), device_flags(), training_flags(), {"Output", {json_flag()}}},
          run_check_command};
}

}  // namespace cnnbench::cli
