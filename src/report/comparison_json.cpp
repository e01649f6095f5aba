#include "report/comparison_text.h"
#include "report/summary.h"
#include "text/json_text.h"

namespace cnnbench::report {
namespace {

Json side_json(const analysis::ComparedSide& side) {
  if (side.setup.empty()) {
    return {};
  }
  Json json = {{"setup", side.setup},
               {"runs", side.runs},
               {"images_per_sec", side.runs > 0 ? Json(side.images_per_sec) : Json()},
               {"device", side.device},
               {"precision", side.precision}};
  json.update(efficiency_json(side.efficiency));
  json.update(percentiles_json(side.percentiles));
  return json;
}

Json differences_json(const std::vector<analysis::Difference>& differences) {
  Json list = Json::array();
  for (const analysis::Difference& difference : differences) {
    list.push_back({{"what", difference.what}, {"base", difference.base}, {"new", difference.now}});
  }
  return list;
}

Json layer_changes_json(const std::vector<analysis::LayerChange>& layers) {
  Json list = Json::array();
  for (const analysis::LayerChange& layer : layers) {
    list.push_back({{"name", layer.name},
                    {"base_seconds", layer.base_seconds},
                    {"new_seconds", layer.new_seconds},
                    {"base_engines", layer.base_engines},
                    {"new_engines", layer.new_engines}});
  }
  return list;
}

Json configuration_json(const analysis::ComparedConfiguration& row) {
  Json machines = Json::array();
  for (const analysis::SlowMachine& machine : row.machines) {
    machines.push_back({{"name", machine.name},
                        {"verdict", to_string(machine.verdict)},
                        {"runs", machine.runs},
                        {"images_per_sec", machine.images_per_sec},
                        {"ratio", machine.ratio}});
  }
  return {{"model", row.config.model},
          {"work", analysis::model_label(row.config)},
          {"batch_size", row.config.batch_size},
          {"forward_only", row.config.forward_only},
          {"latency", row.config.latency},
          {"verdict", to_string(row.verdict)},
          {"ratio", row.ratio ? Json(row.ratio->value) : Json()},
          {"interval", row.ratio ? Json{row.ratio->low, row.ratio->high} : Json()},
          {"looks_slower", row.looks_slower},
          {"p99_grew", row.p99_grew},
          {"by_quick_steps", row.by_quick_steps},
          {"base", side_json(row.base)},
          {"new", side_json(row.now)},
          {"notes", row.notes},
          {"slow_machines", machines},
          {"differences", differences_json(row.differences)},
          {"layers", layer_changes_json(row.layers)}};
}

}  // namespace

std::string comparison_json_text(const analysis::Comparison& comparison,
                                 const std::vector<std::string>& unreadable) {
  Json configurations = Json::array();
  for (const analysis::ComparedConfiguration& row : comparison.configurations) {
    configurations.push_back(configuration_json(row));
  }
  return json_text({{"format", record::kFormat},
                    {"verdict", to_string(comparison.verdict())},
                    {"overall_ratio", json_or_null(comparison.overall_ratio())},
                    {"threshold", comparison.threshold},
                    {"unreadable", unreadable},
                    {"configurations", configurations}});
}

Json changes_json(const std::vector<analysis::Change>& changes,
                  const std::vector<record::Record>& runs) {
  Json list = Json::array();
  for (const auto& [point, differences, layers] : changes) {
    list.push_back({{"date", runs[point.first].environment.date},
                    {"end_date", runs[point.last].environment.date},
                    {"kind", point.is_drift() ? "drift" : "step"},
                    {"ratio", point.ratio()},
                    {"before_images_per_sec", point.before_images_per_sec},
                    {"after_images_per_sec", point.after_images_per_sec},
                    {"differences", differences_json(differences)},
                    {"layers", layer_changes_json(layers)}});
  }
  return list;
}

}  // namespace cnnbench::report
