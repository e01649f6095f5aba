#include "report/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "analysis/history.h"
#include "analysis/machines.h"
#include "analysis/speed_ratio.h"
#include "report/embedded.h"
#include "report/table_formats.h"
#include "text/json_text.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

using record::Record;

// Splits a card's name into words, without brands and hyphens, because drivers differ in those.
std::set<std::string> card_words(std::string name) {
  std::ranges::replace(name, '-', ' ');
  const std::vector<std::string> all = split(lower_case(name), ' ');
  std::set<std::string> words(all.begin(), all.end());
  for (const char* brand : {"", "nvidia", "geforce", "tesla"}) {
    words.erase(brand);
  }
  return words;
}

std::vector<Published> read_published() {
  std::vector<Published> figures;
  const std::vector<std::string> lines = split(published_tsv(), '\n');
  for (size_t i = 1; i + 1 < lines.size(); ++i) {
    const std::vector<std::string> cells = split(lines[i], '\t');
    figures.push_back({cells.at(0), cells.at(1), cells.at(2), std::stoll(cells.at(3)),
                       std::stod(cells.at(4)), cells.at(5), cells.at(6), cells.at(7)});
  }
  return figures;
}

// The median of one machine's runs hides a change of speed among them.
bool hides_change(const analysis::Series& series, size_t used_runs) {
  const std::vector<Record>& runs = series.finished;
  if (runs.empty() || analysis::day_of(runs.front()) == analysis::day_of(runs.back()) ||
      analysis::runs_by_machine(runs).size() > 1) {
    return false;
  }
  const analysis::Course course = analysis::course_of(runs);
  return !course.changes.empty() && course.changes.back().point.last > runs.size() - used_runs;
}

std::string remark_on(const analysis::Series& series, size_t used_runs) {
  std::vector<std::string> remarks;
  if (const size_t count = series.unfinished.size(); count > 0) {
    const std::string share =
        series.finished.empty() ? "" : fmt::format("{} more run{}: ", count, count == 1 ? "" : "s");
    remarks.push_back(share + analysis::unfinished_reason(series.unfinished.back()));
  }
  if (const size_t older = series.finished.size() - used_runs; older > 0) {
    remarks.push_back(fmt::format("{} earlier run{} with other software not counted", older,
                                  older == 1 ? "" : "s"));
  }
  if (hides_change(series, used_runs)) {
    remarks.emplace_back(
        "the speed changed during these runs, and this is their median; see cnnbench trend");
  }
  std::ranges::move(remarks_on(series), std::back_inserter(remarks));
  return join(remarks, "; ");
}

Summary summarise_one(const analysis::Series& series) {
  Summary row{&series, &series.example(), analysis::device_label(series.example())};
  std::vector<const Record*> runs;
  for (const Record& run : series.finished) {
    if (software_text(run) == software_text(series.example())) {
      runs.push_back(&run);
    }
  }
  std::ranges::sort(runs, {}, &Record::images_per_sec);
  for (const Record* run : runs) {
    row.speeds.push_back(run->images_per_sec);
  }
  if (!runs.empty()) {
    row.middle = runs[runs.size() / 2];
    row.images_per_sec = analysis::typical_speed(row.speeds);
    row.percentiles = analysis::typical_percentiles(runs);
    row.published = published_figures(*row.middle);
    row.efficiency = {row.middle->watts, row.middle->images_per_joule, row.middle->temperature_c,
                      row.middle->peak_share};
  }
  row.remark = remark_on(series, runs.size());
  return row;
}

auto scaling_key(const Record& run) {
  const record::Config& config = run.config;
  return std::make_tuple(work_key(run), config.largest_batch,
                         config.largest_batch ? 0 : config.device_batch_size(), config.precision,
                         run.device.name, key_of(run, {record::Aspect::kHost}));
}

// The index of the row of one device, for each work and kind of device.
using SingleRows = std::map<decltype(scaling_key({})), size_t>;

void find_scaling(const std::vector<Summary>& rows, const SingleRows& singles, Summary& row) {
  const Record& run = *row.middle;
  const auto single = singles.find(scaling_key(run));
  const bool is_of_one_kind = std::ranges::all_of(
      run.replicas, [&](const record::Replica& one) { return one.device.name == run.device.name; });
  if (run.config.num_devices > 1 && !row.speeds.empty() && is_of_one_kind &&
      single != singles.end()) {
    row.single_row = single->second;
    row.scaling_efficiency =
        row.images_per_sec / rows[single->second].images_per_sec / run.config.num_devices;
  }
}

std::string figure_text(std::optional<double> figure, fmt::format_string<double> format,
                        double scale = 1) {
  return figure ? fmt::format(format, scale * *figure) : "-";
}

Table summary_table(const std::vector<Summary>& rows) {
  constexpr size_t kScalingColumn = 7;
  Table table{"lrllrrrrrrrrrrrl",
              {{"Model", "Batch", "Device", "Precision", "Images/sec", "Range", "Runs", "Scaling",
                "p50 ms", "p90 ms", "p99 ms", "Watts", "Images/J", "Temp C", "Of peak", "Remark"}}};
  for (const Summary& row : rows) {
    const record::Config& config = row.middle->config;
    const std::vector<double>& speeds = row.speeds;
    // A step's time is a latency only in inference, and the table is wide already.
    const auto [p50_ms, p90_ms, p99_ms] =
        config.forward_only ? row.percentiles : analysis::StepPercentiles{};
    table.rows.push_back(
        {analysis::model_label(config), analysis::batch_label(config), row.device, config.precision,
         speeds.empty() ? "-" : speed_text(row.images_per_sec),
         speeds.size() < 2 ? "-" : speed_text(speeds.front()) + " to " + speed_text(speeds.back()),
         std::to_string(speeds.size()), figure_text(row.scaling_efficiency, "{:.1f}%", 100),
         milliseconds_text(p50_ms), milliseconds_text(p90_ms), milliseconds_text(p99_ms),
         figure_text(row.efficiency.watts, "{:.0f}"),
         figure_text(row.efficiency.images_per_joule, "{:.2f}"),
         figure_text(row.efficiency.temperature_c, "{:.0f}"),
         figure_text(row.efficiency.peak_share, "{:.0f}%", 100), row.remark});
  }
  drop_empty_columns(table, kScalingColumn);
  return table;
}

// Returns an empty string if no row has published figures.
std::string published_text(const std::vector<Summary>& rows, std::string (*print)(const Table&)) {
  Table table{
      "lllrrlll",
      {{"Card", "Model", "Precision", "Batch", "Images/sec", "Software", "Caveat", "Source"}}};
  for (const Summary& row : rows) {
    for (const Published& figure : row.published) {
      const std::vector<std::string> cells = {
          figure.card,
          figure.model,
          figure.precision,
          figure.batch_size == 0 ? "?" : std::to_string(figure.batch_size),
          fmt::format("{}", figure.images_per_sec),
          figure.software,
          figure.caveat,
          figure.source};
      if (std::ranges::count(table.rows, cells) == 0) {
        table.rows.push_back(cells);
      }
    }
  }
  return table.rows.size() == 1 ? ""
                                : "\nPublished by others, with other software:\n\n" + print(table);
}

}  // namespace

std::vector<Published> published_figures(const Record& run) {
  static const std::vector<Published> all = read_published();
  std::vector<Published> figures;
  const record::Config& config = run.config;
  std::ranges::copy_if(all, std::back_inserter(figures), [&](const Published& figure) {
    return !config.forward_only && config.device_count() == 1 && figure.model == config.model &&
           !config.image_size && config.data_name != "custom" && config.data_name != "cifar10" &&
           figure.precision == config.precision &&
           card_words(figure.card) == card_words(run.device.name);
  });
  return figures;
}

std::vector<Summary> summarise(const std::vector<analysis::Series>& all) {
  std::vector<Summary> rows;
  std::map<std::string, std::set<std::string>> hosts;
  SingleRows singles;
  for (const analysis::Series& series : all) {
    const Summary& row = rows.emplace_back(summarise_one(series));
    if (const std::string& host = row.middle->environment.host_cpu; !host.empty()) {
      hosts[row.device].insert(host);
    }
    if (row.middle->config.device_count() == 1 && !row.speeds.empty()) {
      singles.emplace(scaling_key(*row.middle), rows.size() - 1);
    }
  }
  for (Summary& row : rows) {
    const Record& run = *row.middle;
    if (hosts[row.device].size() > 1 && !run.environment.host_cpu.empty()) {
      row.device += " with " + run.environment.host_cpu;
    }
    find_scaling(rows, singles, row);
  }
  return rows;
}

std::string software_text(const Record& run) {
  std::vector<std::string> parts;
  for (const auto& [name, version] : run.environment.libraries) {
    parts.push_back(fmt::format("{} {}", name, version));
  }
  if (!run.environment.cnnbench.empty()) {
    parts.push_back("cnnbench " + run.environment.cnnbench);
  }
  return join(parts, ", ");
}

std::string summary_table_text(const std::vector<Summary>& rows) {
  return terminal_text(summary_table(rows)) + published_text(rows, aligned_text);
}

std::string summary_markdown(const std::vector<Summary>& rows) {
  return markdown_text(summary_table(rows)) + published_text(rows, markdown_text);
}

std::string speed_text(double images_per_sec) {
  return fmt::format("{:.{}f}", images_per_sec, images_per_sec < 100 ? 2 : 1);
}

std::string milliseconds_text(std::optional<double> milliseconds) {
  return milliseconds ? fmt::format("{:.{}f}", *milliseconds, *milliseconds < 10 ? 3 : 2) : "-";
}

Json percentiles_json(const analysis::StepPercentiles& percentiles) {
  return {{"p50_ms", json_or_null(percentiles.p50_ms)},
          {"p90_ms", json_or_null(percentiles.p90_ms)},
          {"p99_ms", json_or_null(percentiles.p99_ms)}};
}

Json efficiency_json(const analysis::Efficiency& efficiency) {
  return {{"watts", json_or_null(efficiency.watts)},
          {"images_per_joule", json_or_null(efficiency.images_per_joule)},
          {"temperature_c", json_or_null(efficiency.temperature_c)},
          {"peak_share", json_or_null(efficiency.peak_share)}};
}

Json summary_json(const Summary& row) {
  const Record& run = *row.middle;
  const auto figure = [&](const Json& value) { return row.speeds.empty() ? Json() : value; };
  const std::vector<double> speeds = row.speeds.empty() ? std::vector{0.0} : row.speeds;
  Json json = {
      {"model", run.config.model},
      {"data_name", run.config.data_name},
      {"real_data", !run.config.data_dir.empty()},
      {"batch_size", run.config.batch_size},
      {"largest_batch", run.config.largest_batch},
      {"forward_only", run.config.forward_only},
      {"optimizer", run.config.optimizer},
      {"device", row.device},
      {"precision", run.config.precision},
      {"runs", row.speeds.size()},
      {"images_per_sec", figure(row.images_per_sec)},
      {"least_images_per_sec", figure(speeds.front())},
      {"most_images_per_sec", figure(speeds.back())},
      {"peak_memory_bytes", run.peak_memory_bytes > 0 ? Json(run.peak_memory_bytes) : Json()},
      {"date", row.series->example().environment.date},
      {"software", software_text(run)},
      {"remark", row.remark},
      {"num_devices", run.config.device_count()},
      {"batch_size_per_device", run.config.device_batch_size()},
      {"scaling_efficiency", json_or_null(row.scaling_efficiency)}};
  json.update(efficiency_json(row.efficiency));
  json["work"] = analysis::model_label(run.config);
  json["input"] = fmt::format("{}", fmt::join(run.model.input, "x"));
  json["hash"] = run.model.hash;
  json["latency"] = run.config.latency;
  json.update(percentiles_json(row.percentiles));
  json["copy_in_seconds"] = json_or_null(run.copy_in_seconds);
  json["copy_out_seconds"] = json_or_null(run.copy_out_seconds);
  return json;
}

Json summaries_json(const std::vector<Summary>& rows) {
  Json list = Json::array();
  std::ranges::transform(rows, std::back_inserter(list), summary_json);
  return list;
}

}  // namespace cnnbench::report
