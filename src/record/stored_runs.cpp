#include "record/stored_runs.h"

#include <algorithm>

#include "error/error.h"
#include "record/log_text.h"
#include "record/record_json.h"

namespace cnnbench::record {
namespace {

// A verdict names its model only in a sentence: "resnet50 at batch 64 in fp32: 190.2 images/sec".
// One that failed before it timed the model is a failed run.
Record run_of_verdict(const Json& verdict) {
  const std::string summary = verdict.at("summary");
  Json json = {
      {"format", kFormat},
      {"complete", false},
      {"config", {{"model", kUnknownModel}, {"batch_size", 1}}},
      {"device", verdict.at("device").is_null() ? Json{{"kind", "device"}} : verdict["device"]},
      {"images_per_sec", 0}};
  for (const Json& check : verdict.at("checks")) {
    if (check.at("name") == "model_speed" && check.contains("figures")) {
      const std::string detail = check.at("detail");
      const size_t end = detail.find(" at batch ");
      json["config"] = {
          {"model", detail.substr(0, end)},
          {"batch_size", check["figures"].at("batch_size")},
          {"precision",
           before(after(Text(detail).substr(std::min(end, detail.size())), "in ").value_or(""),
                  ":")}};
      json["images_per_sec"] = check["figures"].at("images_per_sec");
      json["complete"] = true;
    }
  }
  Record run = read_record(json);
  if (!run.complete && verdict.at("verdict") == "pass") {
    refuse("this verdict timed no model");
  }
  if (run.complete) {
    run.remarks.push_back("from a verdict, " + summary);
  } else {
    run.failure = {static_cast<int>(Status::kDevice), summary};
  }
  return run;
}

}  // namespace

std::vector<Record> stored_runs(const Json& json) {
  std::vector<Record> runs;
  if (!json.contains("checks") && !json.contains("baseline_runs")) {
    return {read_record(json)};
  }
  require_known_format(json);
  try {
    if (json.contains("checks")) {
      std::ranges::transform(json.value("devices", Json::array({json})), std::back_inserter(runs),
                             run_of_verdict);
    } else {
      std::ranges::transform(json.at("baseline_runs"), std::back_inserter(runs), read_record);
      std::ranges::transform(json.at("device_runs"), std::back_inserter(runs), read_record);
    }
  } catch (const Json::exception& error) {
    refuse("the file is damaged: {}", error.what());
  }
  std::erase_if(runs, [](const Record& run) { return !run.config.pretrained_layer.empty(); });
  if (runs.empty()) {
    refuse("it holds no run");
  }
  return runs;
}

}  // namespace cnnbench::record
