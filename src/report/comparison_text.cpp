#include "report/comparison_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "report/table_formats.h"
#include "text/json_text.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

using analysis::ComparedConfiguration;
using analysis::ComparedSide;
using analysis::Comparison;
using analysis::Verdict;

constexpr size_t kLayersShown = 5;

// Returns the setup that all of a side's configurations share, or an empty string.
std::string shared_setup(const Comparison& comparison, ComparedSide ComparedConfiguration::*side) {
  std::string shared;
  for (const ComparedConfiguration& row : comparison.configurations) {
    const std::string& setup = (row.*side).setup;
    if (!shared.empty() && !setup.empty() && setup != shared) {
      return "";
    }
    shared = setup.empty() ? shared : setup;
  }
  return shared;
}

std::string row_title(const ComparedConfiguration& row, bool with_setup) {
  const std::string& base = row.base.setup;
  const std::string& now = row.now.setup;
  const bool differ = !base.empty() && !now.empty() && base != now;
  const std::string setup = differ ? base + " -> " + now : std::max(base, now);
  return analysis::work_label(row.config) + (with_setup ? ", " + setup : "");
}

std::vector<std::string> verdict_cells(const ComparedConfiguration& row, bool with_setup) {
  const auto speed = [](const ComparedSide& side) {
    return side.runs == 0 ? "-" : fmt::format("{:.2f}", side.images_per_sec);
  };
  return {
      row_title(row, with_setup),
      speed(row.base),
      speed(row.now),
      fmt::format("{}, {}", row.base.runs, row.now.runs),
      row.ratio ? fmt::format("{}{:.3f}", row.by_quick_steps ? "*" : "", row.ratio->value) : "-",
      row.ratio ? fmt::format("{:.3f} to {:.3f}", row.ratio->low, row.ratio->high) : "-",
      to_string(row.verdict)};
}

std::string differences_text(const std::vector<analysis::Difference>& differences) {
  Table table{"llll", {}};
  for (const analysis::Difference& difference : differences) {
    table.rows.push_back({"  " + difference.what + ":", difference.base, "->", difference.now});
  }
  return terminal_text(table);
}

std::string layer_changes_text(const std::vector<analysis::LayerChange>& layers) {
  double total = 0;
  for (const analysis::LayerChange& layer : layers) {
    total += layer.added_seconds();
  }
  Table table{"lrrrrl", {{"  Layer", "Base ms", "New ms", "Change ms", "Share", "Engine"}}};
  for (const analysis::LayerChange& layer : layers) {
    const double share = layer.added_seconds() / total;
    if (table.rows.size() > kLayersShown || total == 0 || std::abs(share) < 0.01) {
      break;
    }
    table.rows.push_back({"  " + layer.name, fmt::format("{:.3f}", 1e3 * layer.base_seconds),
                          fmt::format("{:.3f}", 1e3 * layer.new_seconds),
                          fmt::format("{:+.3f}", 1e3 * layer.added_seconds()),
                          fmt::format("{:.0f}%", 100 * share),
                          layer.base_engines == layer.new_engines
                              ? "same"
                              : layer.base_engines + " -> " + layer.new_engines});
  }
  const auto changed = std::ranges::count_if(
      layers, [](const auto& layer) { return layer.base_engines != layer.new_engines; });
  return (table.rows.size() > 1 ? terminal_text(table) : "") +
         fmt::format("  All {} layers together changed by {:+.3f} ms; {} changed engine.\n",
                     layers.size(), 1e3 * total, changed);
}

// Returns the differences that all measured configurations share, so that they are printed once.
std::vector<analysis::Difference> shared_differences(const Comparison& comparison) {
  std::optional<std::vector<analysis::Difference>> shared;
  for (const ComparedConfiguration& row : comparison.configurations) {
    if (row.ratio) {
      shared = shared.value_or(row.differences);
      std::erase_if(*shared, [&](const analysis::Difference& difference) {
        return std::ranges::count(row.differences, difference) == 0;
      });
    }
  }
  return shared.value_or(std::vector<analysis::Difference>());
}

std::string details_text(const ComparedConfiguration& row,
                         const std::vector<analysis::Difference>& shared) {
  std::vector<analysis::Difference> own = row.differences;
  std::erase_if(own, [&](const auto& one) { return std::ranges::count(shared, one) > 0; });
  std::string text = differences_text(own);
  if (row.ratio && row.verdict != Verdict::kSame && !row.layers.empty()) {
    text += layer_changes_text(row.layers);
  } else if (row.verdict == Verdict::kSlower) {
    text += "  Records made with --layers on both sides would show where the time went.\n";
  } else if (row.verdict == Verdict::kMissing) {
    text += "  The new side has no such run.\n";
  }
  for (const std::string& note : row.notes) {
    text += "  " + printable(note) + "\n";
  }
  return text;
}

std::string tally_text(const Comparison& comparison) {
  std::map<Verdict, int> counts;
  for (const ComparedConfiguration& row : comparison.configurations) {
    ++counts[row.verdict];
  }
  std::vector<std::string> parts;
  parts.reserve(counts.size());
  for (const auto& [verdict, count] : counts) {
    parts.push_back(fmt::format("{} {}", count, to_string(verdict)));
  }
  return comparison.configurations.size() > 1 ? join(parts, ", ") + "; " : "";
}

Json side_json(const ComparedSide& side) {
  if (side.setup.empty()) {
    return {};
  }
  return {{"setup", side.setup},
          {"runs", side.runs},
          {"images_per_sec", side.runs > 0 ? Json(side.images_per_sec) : Json()}};
}

Json configuration_json(const ComparedConfiguration& row) {
  Json differences = Json::array();
  for (const analysis::Difference& difference : row.differences) {
    differences.push_back(
        {{"what", difference.what}, {"base", difference.base}, {"new", difference.now}});
  }
  Json layers = Json::array();
  for (const analysis::LayerChange& layer : row.layers) {
    layers.push_back({{"name", layer.name},
                      {"base_seconds", layer.base_seconds},
                      {"new_seconds", layer.new_seconds},
                      {"base_engines", layer.base_engines},
                      {"new_engines", layer.new_engines}});
  }
  return {{"model", row.config.model},
          {"batch_size", row.config.batch_size},
          {"forward_only", row.config.forward_only},
          {"verdict", to_string(row.verdict)},
          {"ratio", row.ratio ? Json(row.ratio->value) : Json()},
          {"interval", row.ratio ? Json{row.ratio->low, row.ratio->high} : Json()},
          {"by_quick_steps", row.by_quick_steps},
          {"base", side_json(row.base)},
          {"new", side_json(row.now)},
          {"notes", row.notes},
          {"differences", differences},
          {"layers", layers}};
}

}  // namespace

std::string comparison_text(const Comparison& comparison) {
  const std::string base = shared_setup(comparison, &ComparedConfiguration::base);
  const std::string now = shared_setup(comparison, &ComparedConfiguration::now);
  const bool with_setup = base.empty() || now.empty();
  const std::vector<analysis::Difference> shared = shared_differences(comparison);
  Table table{"lrrrrrl", {{"Speed", "Base", "New", "Runs", "Ratio", "Interval", "Verdict"}}};
  std::string details;
  for (const ComparedConfiguration& row : comparison.configurations) {
    table.rows.push_back(verdict_cells(row, with_setup));
    if (const std::string text = details_text(row, shared); !text.empty()) {
      details += fmt::format("\n{}: {}\n{}", printable(row_title(row, with_setup)),
                             to_string(row.verdict), text);
    }
  }
  return (with_setup ? "" : terminal_text({"ll", {{"Base:", base}, {"New:", now}, {}}})) +
         terminal_text(table) +
         (shared.empty() ? "" : "\nWhat differed\n" + differences_text(shared)) + details +
         fmt::format("\nVerdict: {} ({}threshold {:g}%)\n", to_string(comparison.verdict()),
                     tally_text(comparison), 100 * comparison.threshold);
}

std::string comparison_json_text(const Comparison& comparison,
                                 const std::vector<std::string>& unreadable) {
  Json configurations = Json::array();
  for (const ComparedConfiguration& row : comparison.configurations) {
    configurations.push_back(configuration_json(row));
  }
  return json_text({{"format", record::kFormat},
                    {"verdict", to_string(comparison.verdict())},
                    {"threshold", comparison.threshold},
                    {"unreadable", unreadable},
                    {"configurations", configurations}});
}

}  // namespace cnnbench::report
