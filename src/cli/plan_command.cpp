#include "cli/command.h"
#include "cli/job.h"
#include "cli/output.h"
#include "error/error.h"
#include "harness/benchmark.h"
#include "harness/layer_rows.h"
#include "harness/setup.h"
#include "plan/lower.h"
#include "record/record_json.h"
#include "report/run_text.h"
#include "system/terminal.h"
#include "text/json_text.h"
#include "text/table.h"
#include "text/words.h"

namespace cnnbench::cli {
namespace {

// The names of a group's layers or steps, without repeats that follow each other.
template <class Name>
std::string names_in(const Plan& plan, Group group, const Name& name_of) {
  std::vector<std::string> names;
  for (int i = group.first; i < group.end; ++i) {
    if (std::string name = name_of(plan.steps[i]); names.empty() || names.back() != name) {
      names.push_back(std::move(name));
    }
  }
  return join(names, "+");
}

Json operations_json(const Plan& plan, const Choices& choices) {
  Json list = Json::array();
  for (const Operation& operation : choices.operations) {
    const Group group = operation.group;
    list.push_back(
        {{"layers",
          names_in(plan, group, [&](const Step& s) { return plan.layers[s.layer].name; })},
         {"steps", names_in(plan, group, [](const Step& s) { return action_name(s.action); })},
         {"engine", operation.engine},
         {"launches", operation.launches},
         {"flops", flops(plan, group)},
         {"bytes", operation.bytes},
         {"workspace_bytes", operation.workspace_bytes}});
  }
  return list;
}

Json plan_json(const Job& job, const Plan& plan, const Choices& choices, int64_t largest) {
  const Json operations = operations_json(plan, choices);
  const auto total = [&](const char* key) {
    int64_t sum = 0;
    for (const Json& operation : operations) {
      sum += operation[key].get<int64_t>();
    }
    return sum;
  };
  return {{"format", record::kFormat},
          {"config",
           {{"model", job.model.name},
            {"batch_size", job.training.batch_size},
            {"precision", to_string(job.training.precision)},
            {"data_format", choices.layout}}},
          {"device", record::as_json(device_record(job.backend().device()))},
          {"steps", plan.steps.size()},
          {"launches", total("launches")},
          {"flops", total("flops")},
          {"bytes", total("bytes")},
          {"memory_bytes", choices.memory_bytes},
          {"usable_bytes", job.backend().device().usable_bytes},
          {"largest_batch_size", largest},
          {"notes", choices.notes},
          {"operations", operations}};
}

std::string plan_text(const Job& job, const Choices& choices, const Json& json) {
  Table operations{"lllrrr", {{"Layers", "Steps", "Engine", "GFLOP", "Moves", "Workspace"}}};
  for (const Json& row : json["operations"]) {
    const double gigaflops = row["flops"].get<double>() / 1e9;
    operations.rows.push_back(
        {row["layers"], row["steps"], row["engine"],
         gigaflops > 0 ? fmt::format("{:.3f}", gigaflops) : "-", binary_size(row["bytes"]),
         row["workspace_bytes"] > 0 ? binary_size(row["workspace_bytes"]) : "-"});
  }
  const DeviceInfo& device = job.backend().device();
  const Table summary{
      "ll",
      {{"Model:", fmt::format("{} at batch {}", job.model.name, job.training.batch_size)},
       {"Processor:", report::processor_text(device_record(device), device.threads)},
       {"Precision:", choices.arithmetic},
       {"Data format:", choices.layout},
       {"Steps:",
        fmt::format("{}, fused into {} operations with {} launches", json["steps"].get<int>(),
                    choices.operations.size(), json["launches"].get<int>())},
       {"Work:", fmt::format("{:.3f} GFLOP, moving {}", json["flops"].get<double>() / 1e9,
                             binary_size(json["bytes"]))},
       {"Memory:", fmt::format("{} of {} usable", binary_size(choices.memory_bytes),
                               binary_size(device.usable_bytes))},
       {"Largest batch:", json["largest_batch_size"].dump()}}};
  std::string text = aligned_text(operations) + "\n" + aligned_text(summary);
  for (const std::string& note : choices.notes) {
    text += "Note: " + note + "\n";
  }
  return text;
}

int run_plan_command(const Arguments& arguments) {
  const Output output(arguments);
  const Job job = open_job(arguments);
  system::ProgressLine progress;
  const PrepareOptions options{
      .progress = [&](const std::string& activity) { progress.show(activity); }};
  require_fit(job.backend(), job.model.graph, job.training, options);
  const Plan plan = lower(job.model.graph, job.training);
  Choices choices = job.backend().prepare(plan, options)->choices();
  options.progress("Finding the largest batch");
  const int64_t largest = largest_batch(job.backend(), job.model.graph, job.training, options);
  progress.clear();
  if (!job.device.fallback.empty()) {
    choices.notes.push_back(job.device.fallback);
  }
  const Json json = plan_json(job, plan, choices, largest);
  output.print(plan_text(job, choices, json));
  output.write_json(json_text(json));
  return 0;
}

}  // namespace

Command plan_command() {
  FlagGroup devices = device_flags();
  devices.flags.push_back(
      choice_flag("card", card_names(), "plan for this card, with no GPU here"));
  return {"plan",
          "Shows steps, fusions, engines, memory and the largest batch, without training.",
          {model_flags(), devices, training_flags(), {"Output", {json_flag()}}},
          run_plan_command};
}

}  // namespace cnnbench::cli
