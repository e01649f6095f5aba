#include "check/check.h"
#include "commands/commands.h"
#include "commands/shared/job.h"
#include "harness/benchmark.h"
#include "record/record_json.h"

namespace cnnbench::commands {
namespace {

struct CheckOptions {
  JobOptions job;
  NamedPath json;
};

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
          {"config", config_json(job, result.layout)},
          {"device", record::as_json(device_record(job.backend().device(), job.device.gpu.get()))},
          {"failures", result.failures},
          {"notes", result.notes},
          {"layers", layers}};
}

int run_check_command(const CheckOptions& options) {
  const Output output(options.json);
  const Job job = open_job(options.job);
  os::ProgressLine progress;
  CheckResult result =
      check_step(job.backend(), job.model.graph, job.training,
                 {.progress = [&](const std::string& activity) { progress.show(activity); }});
  progress.clear();
  if (!job.device.fallback.empty()) {
    result.notes.push_back(job.device.fallback);
  }
  std::ranges::copy(model_notes(job), std::back_inserter(result.notes));
  output.deliver(report::check_printout(check_json(job, result), processor_text(job.backend()),
                                        result.arithmetic, result.tensors));
  return static_cast<int>(result.passed() ? Status::kSuccess : Status::kFailed);
}

}  // namespace

Command check_command() {
  const auto options = std::make_shared<CheckOptions>();
  JobOptions& job = options->job;
  return with_tf_flags({"check",
                        "Checks one step on the device against an fp64 reference, layer by layer.",
                        model_flags(job) + device_flags(job.device) + training_flags(job.training) +
                            group("Output", {json_flag(options->json)}),
                        [options] { return run_check_command(*options); }});
}

}  // namespace cnnbench::commands
