#include "report/trend/terminal_chart.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "record/percentiles.h"
#include "report/summary.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

constexpr size_t kPlotColumns = 80;
constexpr int kPlotRows = 7;
constexpr int kAxisIndent = 10;

// An axis spans at least this share of the speed, so that a flat history looks flat.
constexpr double kLeastAxisSpan = 0.06;

struct SpeedAxis {
  double low, high;

  int row_of(double speed) const {
    const double place = (high - speed) / (high - low) * (kPlotRows - 1);
    return static_cast<int>(std::lround(std::clamp(place, -1.0, double{kPlotRows})));
  }
};

SpeedAxis axis_of(const std::vector<double>& speeds, const analysis::SpeedFit& fit) {
  std::vector<double> shown = fit.levels;
  for (size_t i = 0; i < speeds.size(); ++i) {
    if (!fit.is_stray[i]) {
      shown.push_back(speeds[i]);
    }
  }
  const auto [low, high] = std::ranges::minmax(shown);
  const double margin = std::max(kLeastAxisSpan * high - (high - low), 0.0) / 2;
  return {low - margin, high + margin};
}

std::vector<std::string> plot_rows(const std::vector<double>& speeds, const SpeedAxis& axis,
                                   size_t columns) {
  std::vector<std::string> rows(kPlotRows, std::string(columns, ' '));
  const auto start_of = [&](size_t column) {
    return speeds.begin() + static_cast<std::ptrdiff_t>(column * speeds.size() / columns);
  };
  for (size_t column = 0; column < columns; ++column) {
    const int row = axis.row_of(percentile({start_of(column), start_of(column + 1)}, 0.5));
    const int shown_row = std::clamp(row, 0, kPlotRows - 1);
    rows[shown_row][column] = row == shown_row ? '*' : 'x';
  }
  return rows;
}

std::string time_axis(const analysis::SpeedFit& fit, size_t columns) {
  const auto column_of = [&](size_t run) { return ((run + 1) * columns - 1) / fit.levels.size(); };
  std::string line(columns, '-');
  for (const analysis::ChangePoint& change : fit.changes) {
    for (size_t column = column_of(change.first); column <= column_of(change.last); ++column) {
      line[column] = column == column_of(change.first) ? '^' : '~';
    }
  }
  return line;
}

}  // namespace

std::string terminal_chart(const std::vector<record::Record>& runs, const analysis::SpeedFit& fit) {
  const std::vector<double> speeds = analysis::speeds_of(runs);
  const SpeedAxis axis = axis_of(speeds, fit);
  const size_t columns = std::min(speeds.size(), kPlotColumns);
  std::vector<std::string> labels(kPlotRows);
  labels.front() = speed_text(axis.high);
  labels.back() = speed_text(axis.low);
  const std::vector<std::string> rows = plot_rows(speeds, axis, columns);
  std::string text;
  for (int row = 0; row < kPlotRows; ++row) {
    text += fmt::format("{:>{}} |{}\n", labels[row], kAxisIndent,
                        rows[row].substr(0, rows[row].find_last_not_of(' ') + 1));
  }
  constexpr size_t kDayWidth = 10;
  return text + fmt::format("{:>{}} +{}\n", "", kAxisIndent, time_axis(fit, columns)) +
         fmt::format("{:>{}}  {:<{}} {}\n", "", kAxisIndent, printable(analysis::day_of(runs[0])),
                     std::max(columns, 2 * kDayWidth + 1) - kDayWidth - 1,
                     printable(analysis::day_of(runs.back())));
}

}  // namespace cnnbench::report
