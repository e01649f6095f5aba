#include "report/trend/trend_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "report/summary.h"
#include "report/table_formats.h"
#include "report/trend/terminal_chart.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

using analysis::ConfigurationTrend;
using analysis::Trend;

constexpr size_t kChangesShown = 10;
constexpr size_t kRunsForChart = 5;

std::string history_title(const analysis::History& history) {
  const record::Record& run = history.series.example();
  return analysis::work_label(run.config) + ", " + analysis::setup_label(run) +
         (history.machine.empty() ? "" : ", on " + history.machine);
}

std::string when_changed(const analysis::ChangePoint& point,
                         const std::vector<record::Record>& runs) {
  const std::string first = analysis::day_of(runs[point.first]);
  if (!point.is_drift()) {
    return "Step on " + first;
  }
  return point.last + 1 == runs.size()
             ? "Drift since " + first
             : fmt::format("Drift from {} to {}", first, analysis::day_of(runs[point.last]));
}

std::string change_sentences(const analysis::Change& change,
                             const std::vector<record::Record>& runs) {
  const analysis::ChangePoint& point = change.point;
  std::vector<std::string> causes(change.differences.size());
  std::ranges::transform(change.differences, causes.begin(), difference_text);
  for (const analysis::LayerChange& layer : change.layers) {
    causes.push_back(fmt::format("time of {} ({:.3f} -> {:.3f} ms)", layer.name,
                                 1e3 * layer.base_seconds, 1e3 * layer.new_seconds));
  }
  return fmt::format(
      "{}: {:+.1f}%, from {} to {} images/sec. {}.", when_changed(point, runs),
      100 * (point.ratio() - 1), speed_text(point.before_images_per_sec),
      speed_text(point.after_images_per_sec),
      causes.empty() ? "The records show no other change" : "Also changed: " + join(causes, "; "));
}

std::vector<std::string> history_details(const ConfigurationTrend& row) {
  const std::vector<analysis::Change>& changes = row.course.changes;
  const size_t hidden = changes.size() - std::min(changes.size(), kChangesShown);
  std::vector<std::string> details;
  if (hidden > 0) {
    details.push_back(fmt::format("Earlier changes, which --json lists: {}.", hidden));
  }
  for (size_t i = hidden; i < changes.size(); ++i) {
    details.push_back(change_sentences(changes[i], row.history.series.finished));
  }
  if (!row.accepted.empty()) {
    details.push_back(fmt::format("The verdict counts the runs since {}.", row.accepted));
  }
  details.insert(details.end(), row.notes.begin(), row.notes.end());
  return details;
}

Table trend_table(const Trend& trend) {
  Table table{"lrrrrrl", {{"Speed", "Runs", "Changes", "Best", "Newest", "Ratio", "Verdict"}}};
  for (const ConfigurationTrend& row : trend.configurations) {
    const std::optional<analysis::NewestSpeed>& newest = row.newest;
    table.rows.push_back(
        {history_title(row.history), std::to_string(row.history.series.finished.size()),
         std::to_string(row.course.changes.size()),
         newest ? speed_text(newest->best_images_per_sec) : "-",
         newest ? speed_text(newest->images_per_sec) : "-",
         newest ? fmt::format("{:.3f}", newest->ratio()) : "-", to_string(row.verdict)});
  }
  return table;
}

std::string trend_verdict(const Trend& trend) {
  return fmt::format(
      "{}{} (threshold {:g}%)", to_string(trend.verdict()),
      trend.exit_status(false) == Status::kLooksSlower ? ", but it looks slower" : "",
      100 * trend.threshold);
}

std::string history_text(const ConfigurationTrend& row) {
  const std::vector<record::Record>& runs = row.history.series.finished;
  std::string text = runs.size() < kRunsForChart ? "" : terminal_chart(runs, row.course.fit);
  for (const std::string& detail : history_details(row)) {
    text += wrapped("  ", detail);
  }
  return text.empty() ? "" : printable(history_title(row.history)) + "\n" + text + "\n";
}

std::string trend_advice(const Trend& trend) {
  std::string text;
  if (!trend.unreadable.empty()) {
    text += fmt::format("Files that cannot be read, and may be runs that died: {}.\n",
                        trend.unreadable.size());
  }
  if (trend.verdict() == analysis::Verdict::kSlower) {
    text += "To accept a new level, give the date of its first run as --accept=[MODEL@]DATE.\n";
  }
  return text;
}

}  // namespace

std::string trend_text(const Trend& trend) {
  std::string text;
  for (const ConfigurationTrend& row : trend.configurations) {
    text += history_text(row);
  }
  return fmt::format("{}{}\n{}Verdict: {}\n", text, terminal_text(trend_table(trend)),
                     trend_advice(trend), trend_verdict(trend));
}

CiSummary trend_summary(const Trend& trend) {
  CiSummary summary{"trend", trend_verdict(trend), trend_table(trend)};
  for (const ConfigurationTrend& row : trend.configurations) {
    const std::string figures =
        row.newest ? fmt::format("{} images/sec, {:.3f} times the best level",
                                 speed_text(row.newest->images_per_sec), row.newest->ratio())
                   : "";
    summary.cases.push_back(
        {history_title(row.history), row.verdict, row.looks_slower, figures, history_details(row)});
  }
  add_unreadable(summary, trend.unreadable, analysis::Verdict::kFailed);
  return summary;
}

}  // namespace cnnbench::report
