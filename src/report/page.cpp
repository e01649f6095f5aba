#include <algorithm>

#include "analysis/history.h"
#include "analysis/statistics.h"
#include "record/record_json.h"
#include "report/comparison_text.h"
#include "report/embedded.h"
#include "report/report.h"
#include "text/json_text.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

constexpr size_t kMaxChartPoints = 500;

// Returns [seconds since the start, mean, minimum, maximum] for each range of steps.
Json step_points(const std::vector<double>& steps) {
  Json points = Json::array();
  const size_t count = std::min(steps.size(), kMaxChartPoints);
  double elapsed = 0;
  for (size_t i = 0; i < count; ++i) {
    const std::vector<double> stretch(steps.begin() + i * steps.size() / count,
                                      steps.begin() + (i + 1) * steps.size() / count);
    const auto [least, most] = std::ranges::minmax(stretch);
    elapsed += mean(stretch) * stretch.size();
    points.push_back({elapsed, mean(stretch), least, most});
  }
  return points;
}

Json charted_run(record::Record run) {
  const Json steps = step_points(run.step_seconds);
  const Json median = steps.empty() ? Json() : Json(percentile(run.step_seconds, 0.5));
  run.step_seconds.clear();
  run.loss.clear();
  Json json = record::as_json(run);
  json["steps"] = steps;
  json["median_step_seconds"] = median;
  return json;
}

void add_history(const std::vector<record::Record>& runs, Json& row) {
  const analysis::Course course = analysis::course_of(runs);
  Json history = Json::array();
  for (size_t i = 0; i < runs.size(); ++i) {
    history.push_back({{"date", runs[i].environment.date},
                       {"images_per_sec", runs[i].images_per_sec},
                       {"level", course.fit.levels[i]},
                       {"stray", static_cast<bool>(course.fit.is_stray[i])},
                       {"machine", runs[i].environment.host},
                       {"software", software_text(runs[i])}});
  }
  row["history"] = history;
  row["changes"] = changes_json(course.changes, runs);
}

Json card_pairs_json(const CardPairs& paired) {
  const auto side = [](const PairedSide& one) {
    return Json{{"precision", one.precision},
                {"images_per_sec", one.images_per_sec},
                {"peak_memory_bytes", json_or_null(one.peak_memory_bytes)},
                {"watts", json_or_null(one.watts)}};
  };
  Json pairs = Json::array();
  for (const CardPair& pair : paired.pairs) {
    pairs.push_back({{"work", pair.work},
                     {"ratio", pair.ratio()},
                     {"card", side(pair.card)},
                     {"reference", side(pair.reference)}});
  }
  return {{"modes", paired.modes}, {"pairs", pairs}};
}

Json page_row(const Summary& row) {
  Json json = summary_json(row);
  const record::Config& config = row.middle->config;
  json["batch"] = analysis::batch_label(
      {.batch_size = config.device_batch_size(), .largest_batch = config.largest_batch});
  json["single_row"] = json_or_null(row.single_row);
  json["card"] = analysis::card_label(*row.middle);
  json["unfinished_runs"] = row.series->unfinished.size();
  json["run"] = charted_run(*row.middle);
  add_history(row.series->finished, json);
  json["published"] = Json::array();
  for (const Published& figure : row.published) {
    json["published"].push_back({{"card", figure.card},
                                 {"batch_size", figure.batch_size},
                                 {"images_per_sec", figure.images_per_sec},
                                 {"software", figure.software},
                                 {"caveat", figure.caveat},
                                 {"source", figure.source}});
  }
  return json;
}

void fill_slot(std::string& page, std::string_view slot, const std::string& content) {
  page.replace(page.find(slot), slot.size(), content);
}

}  // namespace

std::string page_text(const Report& report) {
  Json data = {{"rows", Json::array()},
               {"unreadable", report.unreadable},
               {"cards", cards_json(report.standings)},
               {"paired", card_pairs_json(pair_cards(report))},
               {"method", report.standings.method},
               {"machines", report.shows_machines() ? machines_json(report) : Json::array()}};
  for (const Summary& row : report.rows) {
    data["rows"].push_back(page_row(row));
  }
  const std::string json = data.dump(-1, ' ', true, Json::error_handler_t::replace);
  std::string page = page_html();
  fill_slot(page, "/* style */", page_css());
  fill_slot(page, "/* script */", std::string(charts_js()) + overview_js() + page_js());
  // The data is inserted last, so that a name in it is never mistaken for a slot. Each '<' is
  // escaped, so that no name can end the script element.
  fill_slot(page, "\"data goes here\"", join(split(json, '<'), "\\u003c"));
  return page;
}

}  // namespace cnnbench::report
