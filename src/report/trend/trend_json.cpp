#include <algorithm>

#include "report/comparison_text.h"
#include "report/summary.h"
#include "report/table_formats.h"
#include "report/trend/trend_text.h"
#include "text/json_text.h"

namespace cnnbench::report {
namespace {

Json history_identity(const analysis::History& history) {
  const record::Record& run = history.series.example();
  return {{"model", run.config.model},           {"work", analysis::model_label(run.config)},
          {"batch_size", run.config.batch_size}, {"forward_only", run.config.forward_only},
          {"latency", run.config.latency},       {"device", analysis::device_label(run)},
          {"precision", run.config.precision},   {"machine", history.machine}};
}

// A run with no result has no level.
Json dated_run_json(const record::Record& run, std::optional<double> level, bool is_stray) {
  Json json = {{"date", run.environment.date},
               {"images_per_sec", level ? Json(run.images_per_sec) : Json()},
               {"level_images_per_sec", json_or_null(level)},
               {"stray", is_stray}};
  json.update(percentiles_json({run.p50_ms, run.p90_ms, run.p99_ms}));
  json["software"] = software_text(run);
  return json;
}

Json finished_runs_json(const analysis::ConfigurationTrend& row) {
  const analysis::SpeedFit& fit = row.course.fit;
  Json runs = Json::array();
  for (const record::Record& run : row.history.series.finished) {
    runs.push_back(dated_run_json(run, fit.levels[runs.size()], fit.is_stray[runs.size()]));
  }
  return runs;
}

Json history_json(const analysis::ConfigurationTrend& row) {
  const std::optional<analysis::NewestSpeed>& newest = row.newest;
  Json unfinished = Json::array();
  for (const record::Record& run : row.history.series.unfinished) {
    unfinished.push_back(
        {{"date", run.environment.date}, {"reason", analysis::unfinished_reason(run)}});
  }
  Json json = history_identity(row.history);
  json.update({{"verdict", to_string(row.verdict)},
               {"looks_slower", row.looks_slower},
               {"ratio", newest ? Json(newest->ratio()) : Json()},
               {"best_images_per_sec", newest ? Json(newest->best_images_per_sec) : Json()},
               {"newest_images_per_sec", newest ? Json(newest->images_per_sec) : Json()},
               {"noise", row.course.noise.spread},
               {"accepted", row.accepted.empty() ? Json() : Json(row.accepted)},
               {"notes", row.notes},
               {"changes", changes_json(row.course.changes, row.history.series.finished)},
               {"runs", finished_runs_json(row)},
               {"unfinished_runs", unfinished}});
  return json;
}

Json csv_row(Json identity, const Json& run, const std::string& remark = "") {
  identity.update(run);
  identity.update({{"change", nullptr}, {"change_ratio", nullptr}, {"remark", remark}});
  return identity;
}

void add_csv_rows(const analysis::ConfigurationTrend& row, Json& rows) {
  const Json identity = history_identity(row.history);
  const size_t start = rows.size();
  for (const Json& run : finished_runs_json(row)) {
    rows.push_back(csv_row(identity, run));
  }
  for (const analysis::ChangePoint& point : row.course.fit.changes) {
    rows[start + point.first].update(
        {{"change", point.is_drift() ? "drift" : "step"}, {"change_ratio", point.ratio()}});
  }
  for (const record::Record& run : row.history.series.unfinished) {
    rows.push_back(
        csv_row(identity, dated_run_json(run, {}, false), analysis::unfinished_reason(run)));
  }
}

}  // namespace

std::string trend_json_text(const analysis::Trend& trend) {
  Json configurations = Json::array();
  std::ranges::transform(trend.configurations, std::back_inserter(configurations), history_json);
  return json_text({{"format", record::kFormat},
                    {"verdict", to_string(trend.verdict())},
                    {"threshold", trend.threshold},
                    {"unreadable", trend.unreadable},
                    {"configurations", configurations}});
}

std::string trend_csv(const analysis::Trend& trend) {
  Json rows = Json::array();
  for (const analysis::ConfigurationTrend& row : trend.configurations) {
    add_csv_rows(row, rows);
  }
  Table table = table_of_objects(rows[0], rows);
  for (const std::string& message : trend.unreadable) {
    table.rows.emplace_back(table.alignment.size()).back() = "left out " + message;
  }
  return csv_text(table);
}

}  // namespace cnnbench::report
