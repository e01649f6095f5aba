#include "report/speedup_text.h"

#include <fmt/core.h>

#include "record/without_paths.h"
#include "report/run_text.h"
#include "report/table_formats.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

using analysis::kBaseline;
using analysis::kDevice;
using analysis::Side;
using analysis::Speedup;
using analysis::SpeedupRow;

std::string side_processor(const Side& side) {
  return side.empty() ? "" : processor_text(side[0].device, side[0].config.num_intra_threads);
}

std::string side_precision(const Side& side) {
  return side.empty() ? "" : side[0].config.precision;
}

std::string side_text(const Side& side) {
  if (side.empty()) {
    return "not measured";
  }
  const std::string power = power_text(side.back());
  return side_processor(side) + "; " + side_precision(side) + (power.empty() ? "" : "; " + power);
}

std::string speedup_work_text(const Speedup& speedup) {
  const record::Config& config = speedup.any_side()[0].config;
  const std::string length =
      speedup.by_stage ? fmt::format("{} steps a stage ({:.3g} epochs)",
                                     with_commas(config.num_batches), config.num_epochs)
                       : (config.forward_only ? "one step of inference" : "one training step");
  return fmt::format("{} at batch {} on {} data; {}", config.model, config.batch_size,
                     config.data_dir.empty() ? "synthetic" : "real", length);
}

// Returns "CPU" and "GPU", unless both sides are of one kind. A side that was not measured is taken
// to be the usual one.
std::array<std::string, 2> side_titles(const Speedup& speedup) {
  const auto title = [&](size_t side, const char* usual) -> std::string {
    if (speedup.sides[side].empty()) {
      return usual;
    }
    const record::Device& device = speedup.sides[side][0].device;
    return device.is_gpu() ? "GPU" : (device.kind == "cpu" ? "CPU" : "Reference");
  };
  const std::array titles = {title(kBaseline, "CPU"), title(kDevice, "GPU")};
  return titles[0] != titles[1] ? titles : std::array<std::string, 2>{"Baseline", "Device"};
}

std::vector<std::string> speedup_heading(const Speedup& speedup) {
  std::vector<std::string> lines = {"Work:     " + speedup_work_text(speedup)};
  for (const size_t side : {kBaseline, kDevice}) {
    lines.push_back(
        fmt::format("{:<9} {}", side_titles(speedup)[side] + ":", side_text(speedup.sides[side])));
  }
  return lines;
}

struct TimeUnit {
  const char* name;
  double seconds;
};

TimeUnit unit_of(const Speedup& speedup) {
  constexpr double kLongSeconds = 600;
  if (!speedup.by_stage) {
    return {"ms", 1e-3};
  }
  const auto& [baseline, device] = speedup.total.seconds;
  return baseline > kLongSeconds || device > kLongSeconds ? TimeUnit{"min", 60} : TimeUnit{"s", 1};
}

SpeedupRow sum_of_rows(const Speedup& speedup) {
  SpeedupRow sum{"sum of the layers"};
  for (const SpeedupRow& row : speedup.rows) {
    for (const size_t side : {kBaseline, kDevice}) {
      if (row.seconds[side]) {
        sum.seconds[side] = sum.seconds[side].value_or(0) + *row.seconds[side];
      }
    }
  }
  return sum;
}

Table time_table(const Speedup& speedup) {
  const TimeUnit unit = unit_of(speedup);
  Table table{"lrrr",
              {{speedup.by_stage ? "Stage" : "Layer",
                fmt::format("{} ({})", side_titles(speedup)[kBaseline], unit.name),
                fmt::format("{} ({})", side_titles(speedup)[kDevice], unit.name), "Ratio"}}};
  std::vector<SpeedupRow> rows = speedup.rows;
  if (!speedup.by_stage && !rows.empty()) {
    rows.push_back(sum_of_rows(speedup));
  }
  rows.push_back(speedup.total);
  const auto time = [&](std::optional<double> seconds) {
    return seconds ? fmt::format("{:.3f}", *seconds / unit.seconds) : "";
  };
  for (const SpeedupRow& row : rows) {
    table.rows.push_back({row.name, time(row.seconds[kBaseline]), time(row.seconds[kDevice]),
                          row.ratio() ? fmt::format("{:.2f}", *row.ratio()) : ""});
  }
  return table;
}

std::string loss_course(const Side& side, size_t stage) {
  const std::vector<double> losses =
      side.empty() ? std::vector<double>() : analysis::all_losses(side[stage]);
  return losses.empty() ? "" : fmt::format("{:.4f} to {:.4f}", losses.front(), losses.back());
}

std::string side_accuracy(const Side& side) {
  return side.empty() || !side.back().test_accuracy
             ? ""
             : fmt::format("{:.4f}", *side.back().test_accuracy);
}

Table learning_table(const Speedup& speedup) {
  const auto& [baseline, device] = speedup.sides;
  Table table{
      "lrr",
      {{"First step to last", side_titles(speedup)[kBaseline], side_titles(speedup)[kDevice]}}};
  for (size_t stage = 0; stage < speedup.any_side().size(); ++stage) {
    const std::string& layer = speedup.any_side()[stage].config.pretrained_layer;
    table.rows.push_back({layer.empty() ? "loss" : "reconstruction error of " + layer,
                          loss_course(baseline, stage), loss_course(device, stage)});
  }
  if (!(side_accuracy(baseline) + side_accuracy(device)).empty()) {
    table.rows.push_back({"test accuracy", side_accuracy(baseline), side_accuracy(device)});
  }
  return table;
}

std::vector<std::string> speedup_ending(const Speedup& speedup) {
  std::vector<std::string> lines;
  for (const std::string& note : speedup.notes) {
    lines.push_back("Note: " + note);
  }
  const auto& [verdict, detail] = speedup.agreement;
  const char* word = verdict == "pass" ? "PASS" : (verdict == "fail" ? "FAIL" : "Not checked");
  lines.push_back(fmt::format("{}: {}", word, detail));
  return lines;
}

template <class Line, class Grid>
std::string speedup_page(const Speedup& speedup, const Line& line, const Grid& grid) {
  const auto lines = [&](const std::vector<std::string>& texts) {
    std::string all;
    for (const std::string& text : texts) {
      all += line(text) + "\n";
    }
    return all;
  };
  return join({lines(speedup_heading(speedup)), grid(time_table(speedup)),
               grid(learning_table(speedup)), lines(speedup_ending(speedup))},
              "\n");
}

}  // namespace

std::string speedup_text(const Speedup& speedup) {
  return speedup_page(speedup, printable, terminal_text);
}

std::string speedup_markdown(const Speedup& speedup) {
  const auto item = [](const std::string& text) {
    return "- " + markdown_escaped(record::without_paths(text));
  };
  return speedup_page(speedup, item, markdown_text);
}

std::string speedup_csv(const Speedup& speedup) {
  const auto& [baseline, device] = speedup.sides;
  Table table{"lrrrlllll",
              {{"name", "baseline_seconds", "device_seconds", "ratio", "baseline_processor",
                "baseline_precision", "device_processor", "device_precision", "verdict"}}};
  std::vector<SpeedupRow> rows = speedup.rows;
  rows.push_back(speedup.total);
  const auto cell = [](std::optional<double> number) {
    return number ? fmt::format("{:.6g}", *number) : "";
  };
  for (const SpeedupRow& row : rows) {
    table.rows.push_back({row.name, cell(row.seconds[kBaseline]), cell(row.seconds[kDevice]),
                          cell(row.ratio()), side_processor(baseline), side_precision(baseline),
                          side_processor(device), side_precision(device),
                          speedup.agreement.verdict});
  }
  return csv_text(table);
}

}  // namespace cnnbench::report
