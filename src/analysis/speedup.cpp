#include "analysis/speedup.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/fused_layers.h"
#include "error/error.h"
#include "os/text_file.h"
#include "record/facets.h"
#include "record/record_json.h"
#include "text/json_text.h"
#include "text/words.h"

namespace cnnbench::analysis {
namespace {

// Only the first steps are compared: later, rounding alone can make two correct runs diverge.
constexpr int kComparedSteps = 5;
constexpr double kShareOfMovement = 0.25;
// The relative limit for losses that follow earlier training, in which rounding has accumulated.
constexpr double kDriftLimit = 0.02;
constexpr double kFullRunEpochs = 150;

double seconds_per_step(const Record& run) {
  return run.config.batch_size / run.images_per_sec;
}

std::string stage_name(const Record& run) {
  return run.config.pretrained_layer.empty()
             ? "fine-tuning"
             : fmt::format("pre-training {} ({} units)", run.config.pretrained_layer,
                           run.config.pretrained_units);
}

void add_stage_rows(Speedup& speedup) {
  for (const Record& run : speedup.any_side()) {
    speedup.rows.push_back({stage_name(run)});
  }
  for (const size_t side : {kBaseline, kDevice}) {
    for (size_t stage = 0; stage < speedup.sides[side].size(); ++stage) {
      const Record& run = speedup.sides[side][stage];
      const double seconds = run.config.num_batches * seconds_per_step(run);
      speedup.rows[stage].seconds[side] = seconds;
      speedup.total.seconds[side] = speedup.total.seconds[side].value_or(0) + seconds;
    }
  }
}

void add_layer_rows(Speedup& speedup) {
  FusedLayers sets;
  sets.add(speedup.sides[kBaseline]);
  sets.add(speedup.sides[kDevice]);
  std::map<size_t, SpeedupRow> rows;
  for (const auto& [set, name] : sets.names()) {
    rows[set].name = name;
  }
  for (const size_t side : {kBaseline, kDevice}) {
    for (const Record& run : speedup.sides[side]) {
      for (const record::Layer& layer : run.layers) {
        auto& seconds = rows[sets.set_of(layer)].seconds[side];
        seconds = seconds.value_or(0) + layer.seconds();
      }
      speedup.total.seconds[side] = seconds_per_step(run);
    }
  }
  for (const auto& [leader, row] : rows) {
    speedup.rows.push_back(row);
  }
}

// The relative difference that rounding can cause between two losses from the same weights.
double rounding_limit(const Record& run) {
  const std::string& precision = run.config.precision;
  if (precision == "fp32" || precision == "fp64") {
    return 1e-3;
  }
  return precision == "bf16" ? 0.05 : 0.02;
}

struct LossPair {
  size_t step;
  double baseline, device;

  double difference() const { return std::abs(baseline - device); }
};

bool knows_step(const Record& run, size_t step) {
  return step < run.warmup_loss.size() ||
         std::cmp_greater_equal(step, run.config.num_warmup_batches);
}

std::vector<LossPair> first_common_losses(const Record& baseline, const Record& device) {
  const std::vector<double> a = all_losses(baseline);
  const std::vector<double> b = all_losses(device);
  std::vector<LossPair> pairs;
  for (size_t step = 0; step < std::min(a.size(), b.size()) && pairs.size() < kComparedSteps;
       ++step) {
    if (knows_step(baseline, step) && knows_step(device, step)) {
      pairs.push_back({step, a[step], b[step]});
    }
  }
  return pairs;
}

// Updates magnify rounding errors, so the limit grows with the change of the loss since the start.
const LossPair* first_mismatch(const std::vector<LossPair>& pairs, double limit) {
  double movement = 0;
  for (const LossPair& pair : pairs) {
    movement = std::max(movement, std::abs(pair.baseline - pairs[0].baseline));
    if (!(pair.difference() <=
          limit * std::abs(pair.baseline) + kShareOfMovement * movement + 1e-6)) {
      return &pair;
    }
  }
  return nullptr;
}

Agreement agreement_of(const Speedup& speedup) {
  const auto& [baseline, device] = speedup.sides;
  if (baseline.empty() || device.empty()) {
    return {"skip", "there is only one side"};
  }
  size_t steps = 0;
  double largest = 0;
  for (size_t stage = 0; stage < baseline.size(); ++stage) {
    const std::vector<LossPair> pairs = first_common_losses(baseline[stage], device[stage]);
    if (pairs.empty()) {
      return {"skip", "the two records hold the loss of no common step"};
    }
    const double limit = std::max({rounding_limit(baseline[stage]), rounding_limit(device[stage]),
                                   stage == 0 && pairs[0].step == 0 ? 0 : kDriftLimit});
    if (const LossPair* pair = first_mismatch(pairs, limit)) {
      return {
          "fail",
          fmt::format("at step {}{} the loss is {:.6g} on the baseline and {:.6g} on the "
                      "device; 'cnnbench check' tests each layer by layer",
                      pair->step + 1, speedup.by_stage ? " of " + stage_name(baseline[stage]) : "",
                      pair->baseline, pair->device)};
    }
    for (const LossPair& pair : pairs) {
      largest = std::max(largest, pair.difference() / std::max(std::abs(pair.baseline), 1e-6));
    }
    steps += pairs.size();
  }
  return {"pass", fmt::format("the two sides' losses agree to {:.1e} of their size over {} steps",
                              largest, steps)};
}

// Several stages give the same note with different figures, so notes are matched by their start.
void add_notes_of_runs(Speedup& speedup, size_t side) {
  constexpr size_t kStartLetters = 20;
  std::set<std::string> starts;
  for (const Record& run : speedup.sides[side]) {
    for (const std::string& note : run.notes) {
      if (starts.insert(note.substr(0, kStartLetters)).second) {
        speedup.notes.push_back(fmt::format("On the {}: {}", kSideNames[side], note));
      }
    }
    if (!speedup.by_stage && run.layers.empty()) {
      speedup.notes.push_back(
          fmt::format("The {}'s run was made without --layers.", kSideNames[side]));
    }
  }
}

void add_projection(Speedup& speedup) {
  const double epochs = speedup.any_side()[0].config.num_epochs;
  std::vector<std::string> parts;
  for (const size_t side : {kBaseline, kDevice}) {
    if (const std::optional<double> seconds = speedup.total.seconds[side]) {
      parts.push_back(fmt::format("{:.1f} minutes on the {}",
                                  *seconds / epochs * kFullRunEpochs / 60, kSideNames[side]));
    }
  }
  if (epochs > 0 && epochs < kFullRunEpochs) {
    speedup.notes.push_back(
        fmt::format("A projection, not a measurement: --num_epochs={} would take {}.",
                    kFullRunEpochs, join(parts, " and ")));
  }
}

Json number_or_null(std::optional<double> number) {
  return number ? Json(*number) : Json();
}

Json speedup_row_json(const SpeedupRow& row) {
  return {{"name", row.name},
          {"baseline_seconds", number_or_null(row.seconds[kBaseline])},
          {"device_seconds", number_or_null(row.seconds[kDevice])},
          {"ratio", number_or_null(row.ratio())}};
}

Json side_json(const Side& side) {
  if (side.empty()) {
    return {};
  }
  Json json = record::as_json(side[0].device);
  json["precision"] = side[0].config.precision;
  return json;
}

std::string runs_key(size_t side) {
  return fmt::format("{}_runs", kSideNames[side]);
}

Side side_in(const Json& json, size_t wanted) {
  if (!json.contains(runs_key(wanted))) {
    return {record::read_record(json)};
  }
  Side side;
  for (const std::string& key : {runs_key(wanted), runs_key(1 - wanted)}) {
    if (side.empty() && json.contains(key) && json[key].is_array()) {
      std::ranges::transform(json[key], std::back_inserter(side), record::read_record);
    }
  }
  return side;
}

void require_whole_side(const Side& side) {
  constexpr int64_t kMaxWarmupSteps = 10'000'000;
  if (side.empty()) {
    refuse("it holds no run");
  }
  for (const Record& run : side) {
    if (!run.complete) {
      refuse("its run is not complete");
    }
    if (run.config.pretrained_layer.empty() != (&run == &side.back())) {
      refuse("its runs are not stages of pre-training and then one of fine-tuning");
    }
    if (run.config.num_warmup_batches > kMaxWarmupSteps) {
      refuse("'config.num_warmup_batches' is past the limit of {}", with_commas(kMaxWarmupSteps));
    }
    if (std::ranges::any_of(run.layers,
                            [](const record::Layer& layer) { return layer.name.empty(); })) {
      refuse("one of its layers has no name");
    }
  }
}

}  // namespace

std::optional<double> SpeedupRow::ratio() const {
  const auto& [baseline, device] = seconds;
  return baseline && device > 0 ? std::optional(*baseline / *device) : std::nullopt;
}

bool is_by_stage(const Side& side) {
  return side.size() > 1;
}

void require_same_work(const Record& baseline, const Record& device) {
  using enum record::Aspect;
  // The time of one step does not depend on the run's length, but the time of a stage does.
  record::Aspects aspects = {kWork, kInput, kBatch, kGraph, kTraining};
  if (!baseline.config.pretrained_layer.empty()) {
    aspects.push_back(kLength);
  }
  for (const auto& [key, name, first, second] : differences(baseline, device, aspects)) {
    refuse("the two sides are not the same work: {} is {} on the baseline and {} on the device",
           key, first, second);
  }
}

Speedup compare_sides(const std::array<Side, 2>& sides) {
  const auto& [baseline, device] = sides;
  for (size_t stage = 0; stage < std::min(baseline.size(), device.size()); ++stage) {
    require_same_work(baseline[stage], device[stage]);
  }
  Speedup speedup{.sides = sides, .total = {"total"}};
  speedup.by_stage = is_by_stage(speedup.any_side());
  add_notes_of_runs(speedup, kBaseline);
  add_notes_of_runs(speedup, kDevice);
  if (speedup.by_stage) {
    add_stage_rows(speedup);
    add_projection(speedup);
  } else {
    add_layer_rows(speedup);
  }
  speedup.agreement = agreement_of(speedup);
  return speedup;
}

std::vector<double> all_losses(const Record& run) {
  std::vector<double> losses = run.warmup_loss;
  losses.resize(run.config.num_warmup_batches, NAN);
  losses.insert(losses.end(), run.loss.begin(), run.loss.end());
  return losses;
}

std::string speedup_json_text(const Speedup& speedup) {
  Json json = {{"format", record::kFormat},
               {"table", speedup.by_stage ? "stages" : "layers"},
               {"baseline", side_json(speedup.sides[kBaseline])},
               {"device", side_json(speedup.sides[kDevice])},
               {"verdict", speedup.agreement.verdict},
               {"detail", speedup.agreement.detail},
               {"rows", Json::array()},
               {"total", speedup_row_json(speedup.total)},
               {"notes", speedup.notes}};
  for (const SpeedupRow& row : speedup.rows) {
    json["rows"].push_back(speedup_row_json(row));
  }
  for (const size_t side : {kBaseline, kDevice}) {
    Json& runs = json[runs_key(side)] = Json::array();
    for (const Record& run : speedup.sides[side]) {
      runs.push_back(record::as_json(run));
    }
  }
  return json_text(json);
}

Side read_side(const std::string& path, size_t wanted) {
  const std::string text = read_text_file(path, record::kMaxRecordBytes);
  try {
    Side side = side_in(parse_json(text), wanted);
    require_whole_side(side);
    return side;
  } catch (const Error& error) {
    refuse("{}: {}", quote(path), error.what());
  }
}

}  // namespace cnnbench::analysis
