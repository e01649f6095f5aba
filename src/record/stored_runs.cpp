#include "record/stored_runs.h"

#include <algorithm>

#include "error/error.h"
#include "record/log_text.h"
#include "record/record_json.h"
#include "text/json_text.h"
#include "text/words.h"

namespace cnnbench::record {
namespace {

// Released verdicts have their facts only in sentences, such as "resnet50 at batch 64 in fp32:
// 190.2 images/sec" and "the slowest, gpu:1, ran at 80% of gpu:0".
std::string fact_of(const Json& check, const std::string& key) {
  if (check.contains("facts")) {
    return check["facts"].value(key, "");
  }
  const std::string detail = check.at("detail");
  if (key == "model") {
    return std::string(before(detail, " at batch "));
  }
  return std::string(
      key == "precision"
          ? before(after(after(detail, "at batch ").value_or(""), "in ").value_or(""), ":")
          : before(after(detail, "slowest, ").value_or(""), ","));
}

// `all` is the whole file, which may have failed a device by a check that compares the devices.
Judgement judgement_of(const Json& own, const Json& all) {
  const Json devices = all.value("devices", Json::array());
  const bool only_together =
      all.at("verdict") != "pass" && std::ranges::all_of(devices, [](const Json& device) {
        return device.at("verdict") == "pass";
      });
  const Json& verdict = only_together ? all : own;
  Judgement stored{verdict.at("verdict"), "", "", all.value("quick", false)};
  if (stored.verdict != "pass") {
    stored.cause = verdict.at("summary");
  }
  Json checks = verdict.at("checks");
  if (!only_together && !devices.empty()) {
    const std::string name = fmt::format("gpu:{}", own.at("device").value("index", 0));
    std::ranges::copy_if(all.at("checks"), std::back_inserter(checks), [&](const Json& check) {
      return check.at("name") == "alike" && fact_of(check, "slowest") == name;
    });
  }
  for (const char* status : {"fail", "warn"}) {
    std::vector<std::string> names;
    for (const Json& check : checks) {
      if (check.at("status") == status) {
        names.push_back(check.at("name"));
        if (stored.cause.empty()) {
          stored.cause = names[0] + ": " + check.at("detail").get<std::string>();
        }
      }
    }
    stored.checks = stored.checks.empty() ? join(names, ", ") : stored.checks;
  }
  return stored;
}

// A machine without a name has no row among the machines, so its verdict goes with its run.
void add_verdict(const Json& verdict, const Json& all, StoredRuns& stored) {
  Json json = {
      {"format", kFormat},
      {"complete", false},
      {"config", {{"model", kUnknownModel}, {"batch_size", 1}}},
      {"device", verdict.at("device").is_null() ? Json{{"kind", "device"}} : verdict["device"]},
      {"environment", all.value("environment", Json::object())},
      {"images_per_sec", 0}};
  for (const Json& check : verdict.at("checks")) {
    const Json figures = check.value("figures", Json::object());
    if (check.at("name") == "model_speed" && !figures.empty()) {
      json["config"] = {{"model", fact_of(check, "model")},
                        {"batch_size", figures.at("batch_size")},
                        {"precision", fact_of(check, "precision")}};
      json["images_per_sec"] = figures.at("images_per_sec");
      json["complete"] = true;
    } else if (check.at("name") == "heat" && figures.contains("temperature_c")) {
      json["temperature_c"] = figures["temperature_c"];
    }
  }
  Record run = read_record(json);
  const std::string summary = verdict.at("summary");
  if (!run.environment.host.empty()) {
    stored.verdicts.push_back(
        {run.device, run.environment, judgement_of(verdict, all), run.temperature_c});
  } else if (run.complete) {
    run.remarks.push_back("from a verdict, " + summary);
  } else if (verdict.at("verdict") == "pass") {
    refuse("this verdict timed no model, and names no machine");
  } else {
    run.failure = {static_cast<int>(Status::kDevice), summary};
  }
  if (run.complete || run.failure) {
    stored.runs.push_back(std::move(run));
  }
}

}  // namespace

StoredRuns stored_runs(const Json& json) {
  if (!json.contains("checks") && !json.contains("baseline_runs")) {
    return {{read_record(json)}};
  }
  require_known_format(json);
  StoredRuns stored;
  try {
    if (json.contains("checks")) {
      for (const Json& device : json.value("devices", Json::array({json}))) {
        add_verdict(device, json, stored);
      }
    } else {
      std::ranges::transform(json.at("baseline_runs"), std::back_inserter(stored.runs),
                             read_record);
      std::ranges::transform(json.at("device_runs"), std::back_inserter(stored.runs), read_record);
    }
  } catch (const Json::exception& error) {
    refuse("the file is damaged: {}", error.what());
  }
  std::erase_if(stored.runs,
                [](const Record& run) { return !run.config.pretrained_layer.empty(); });
  if (stored.runs.empty() && stored.verdicts.empty()) {
    refuse("it holds no run");
  }
  return stored;
}

}  // namespace cnnbench::record
