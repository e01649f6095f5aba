#include "report/comparison_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "analysis/statistics.h"
#include "report/summary.h"
#include "report/table_formats.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

using analysis::ComparedConfiguration;
using analysis::ComparedSide;
using analysis::Comparison;
using analysis::Verdict;

constexpr size_t kLayersShown = 5;

constexpr size_t kMachinesShown = 50;

using SideOfRow = ComparedSide ComparedConfiguration::*;
constexpr std::array<SideOfRow, 2> kSides = {&ComparedConfiguration::base,
                                             &ComparedConfiguration::now};

// Returns "a" if the two are equal or one is empty, and otherwise "a -> b".
std::string change_text(const std::string& base, const std::string& now) {
  return base.empty() || now.empty() || base == now ? std::max(base, now) : base + " -> " + now;
}

// Names each device once, in the heading. Where a side has several, the rows refer to them by
// number. A precision goes into the heading too, unless a side has several.
class Naming {
 public:
  explicit Naming(const Comparison& comparison) {
    for (const size_t side : {0, 1}) {
      for (const ComparedConfiguration& row : comparison.configurations) {
        if (const ComparedSide& one = row.*kSides[side]; !one.setup.empty()) {
          devices_[side].insert(one.device);
          precisions_[side].insert(one.precision);
          numbers_.emplace(one.device, std::to_string(numbers_.size() + 1));
        }
      }
    }
  }

  bool numbers_devices() const { return devices_[0].size() > 1 || devices_[1].size() > 1; }
  bool lists_precisions() const { return precisions_[0].size() > 1 || precisions_[1].size() > 1; }

  std::string heading() const {
    std::string text;
    for (const size_t side : {0, 1}) {
      const char* title = side == 0 ? "Base:" : "New:";
      for (const std::string& device : devices_[side]) {
        const std::string precision = precision_text(*precisions_[side].begin());
        text +=
            fmt::format("{:<10}{}{}{}\n", std::exchange(title, ""),
                        numbers_devices() ? "#" + numbers_.at(device) + " " : "", printable(device),
                        lists_precisions() ? "" : ", " + printable(precision));
      }
    }
    return text;
  }

  std::string devices_of(const ComparedConfiguration& row) const {
    const auto number = [&](const ComparedSide& side) {
      return side.setup.empty() ? "" : "#" + numbers_.at(side.device);
    };
    return change_text(number(row.base), number(row.now));
  }

  static std::string precisions_of(const ComparedConfiguration& row) {
    const auto name = [](const ComparedSide& side) {
      return side.setup.empty() ? "" : (side.precision.empty() ? "?" : side.precision);
    };
    return change_text(name(row.base), name(row.now));
  }

  std::string title(const ComparedConfiguration& row) const {
    return analysis::work_label(row.config) +
           (lists_precisions() ? ", " + precisions_of(row) : "") +
           (numbers_devices() ? ", " + devices_of(row) : "");
  }

 private:
  static std::string precision_text(const std::string& precision) {
    return precision.empty() ? "precision not stated" : precision;
  }

  std::array<std::set<std::string>, 2> devices_;
  std::array<std::set<std::string>, 2> precisions_;
  std::map<std::string, std::string> numbers_;
};

std::string overall_text(const Comparison& comparison) {
  std::map<std::string, std::vector<double>, std::greater<>> by_precision;
  std::vector<double> per_joule;
  size_t count = 0;
  for (const ComparedConfiguration& row : comparison.configurations) {
    if (row.ratio) {
      by_precision[Naming::precisions_of(row)].push_back(row.ratio->value);
      ++count;
    }
    const std::optional<double> base = row.base.efficiency.images_per_joule;
    if (const std::optional<double> now = row.now.efficiency.images_per_joule; base && now) {
      per_joule.push_back(*now / *base);
    }
  }
  if (count == 0) {
    return "";
  }
  std::string text = fmt::format(
      "Overall:  {:.3f} times the speed of the base{}\n", comparison.overall_ratio().value_or(1),
      count > 1 ? fmt::format(" (the geometric mean of {} configurations)", count) : "");
  for (const auto& [precision, ratios] : by_precision) {
    const auto [least, most] = std::ranges::minmax(ratios);
    if (by_precision.size() > 1) {
      text +=
          fmt::format("{:<10}{:.3f} in {}{}\n", "", geometric_mean(ratios), printable(precision),
                      ratios.size() > 1 ? fmt::format(", from {:.2f} to {:.2f}", least, most) : "");
    }
  }
  if (!per_joule.empty()) {
    text += fmt::format("Energy:   {:.3f} times the images per joule\n", geometric_mean(per_joule));
  }
  return text;
}

std::vector<std::string> verdict_cells(const ComparedConfiguration& row, const Naming& naming) {
  const auto speed = [](const ComparedSide& side) {
    return side.runs == 0 ? "-" : fmt::format("{:.2f}", side.images_per_sec);
  };
  return {
      naming.title(row),
      speed(row.base),
      speed(row.now),
      fmt::format("{}, {}", row.base.runs, row.now.runs),
      row.ratio ? fmt::format("{}{:.3f}", row.by_quick_steps ? "*" : "", row.ratio->value) : "-",
      row.ratio ? fmt::format("{:.3f} to {:.3f}", row.ratio->low, row.ratio->high) : "-",
      to_string(row.verdict)};
}

std::string machines_text(const std::vector<analysis::SlowMachine>& machines) {
  Table table{"lrrrll", {{"  Machine", "Images/sec", "Runs", "Ratio", "Against", "Verdict"}}};
  for (const analysis::SlowMachine& machine : machines) {
    if (table.rows.size() <= kMachinesShown) {
      table.rows.push_back({"  " + machine.name, fmt::format("{:.2f}", machine.images_per_sec),
                            std::to_string(machine.runs), fmt::format("{:.3f}", machine.ratio),
                            machine.against_itself ? "its own base" : "the whole base",
                            to_string(machine.verdict)});
    }
  }
  std::string text = machines.empty() ? "" : terminal_text(table);
  if (machines.size() > kMachinesShown) {
    text += fmt::format("  --json lists {} more.\n", machines.size() - kMachinesShown);
  }
  if (std::ranges::count(machines, Verdict::kUndecided, &analysis::SlowMachine::verdict) > 0) {
    text += "  An undecided machine is slow, but no more than chance allows among this many.\n";
  }
  return text;
}

// Names the machines that are slower by themselves.
std::string slow_machines_text(const Comparison& comparison) {
  std::set<std::string> names;
  for (const ComparedConfiguration& row : comparison.configurations) {
    for (const analysis::SlowMachine& machine : row.machines) {
      if (machine.verdict == Verdict::kSlower && names.size() < kMachinesShown) {
        names.insert(machine.name);
      }
    }
  }
  return names.empty()
             ? ""
             : "\n" + wrapped(
                          "",
                          "Slower by itself: " + join({names.begin(), names.end()}, ", ") +
                              ". Each machine is judged alone, so if short-lived hosts are "
                              "meant as repeats of one machine, give their runs the same --label.");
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

// Returns the items that all measured configurations share, so that they are printed once.
template <class Item>
std::vector<Item> shared_items(const Comparison& comparison,
                               std::vector<Item> ComparedConfiguration::*items) {
  std::optional<std::vector<Item>> shared;
  for (const ComparedConfiguration& row : comparison.configurations) {
    if (row.ratio) {
      shared = shared.value_or(row.*items);
      std::erase_if(*shared,
                    [&](const Item& item) { return std::ranges::count(row.*items, item) == 0; });
    }
  }
  return shared.value_or(std::vector<Item>());
}

// The heading and the rows already say which devices and precisions were compared.
std::vector<analysis::Difference> unsaid(std::vector<analysis::Difference> differences,
                                         const std::vector<analysis::Difference>& said = {}) {
  std::erase_if(differences, [&](const analysis::Difference& one) {
    return one.what == "device" || one.what == "precision" || std::ranges::count(said, one) > 0;
  });
  return differences;
}

std::string grown_p99_text(const ComparedConfiguration& row) {
  const analysis::StepPercentiles& base = row.base.percentiles;
  const analysis::StepPercentiles& now = row.now.percentiles;
  return fmt::format("The p99 of a step grew from {} to {} ms, and the p50 went from {} to {} ms.",
                     milliseconds_text(base.p99_ms), milliseconds_text(now.p99_ms),
                     milliseconds_text(base.p50_ms), milliseconds_text(now.p50_ms));
}

struct Shared {
  std::vector<analysis::Difference> differences;
  std::vector<std::string> notes;
};

// Between two kinds of card every sensor and layer differs, so those show only on request.
std::string details_text(const ComparedConfiguration& row, const Shared& shared, Layers layers) {
  const bool is_same_card =
      row.base.card == row.now.card || row.base.card.empty() || row.now.card.empty();
  const bool is_asked = layers == Layers::kAll;
  std::string text = machines_text(row.machines);
  text += row.p99_grew ? wrapped("  ", grown_p99_text(row)) : "";
  if (is_same_card || is_asked) {
    text += differences_text(unsaid(row.differences, shared.differences));
  }
  const bool has_changed = is_same_card && row.ratio && row.machines.empty() &&
                           row.verdict != Verdict::kSame && row.verdict != Verdict::kMissing;
  if ((is_asked || has_changed) && !row.layers.empty()) {
    text += layer_changes_text(row.layers);
  } else if (has_changed && row.verdict == Verdict::kSlower) {
    text += "  Records made with --layers on both sides would show where the time went.\n";
  } else if (row.now.setup.empty() && row.verdict == Verdict::kMissing) {
    text += "  The new side has no such run.\n";
  }
  for (const std::string& note : row.notes) {
    text += std::ranges::count(shared.notes, note) == 0 ? wrapped("  ", note) : "";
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

std::string verdict_text(const Comparison& comparison) {
  return fmt::format(
      "{}{} ({}threshold {:g}%)", to_string(comparison.verdict()),
      comparison.exit_status(false) == Status::kLooksSlower ? ", but it looks slower" : "",
      tally_text(comparison), 100 * comparison.threshold);
}

Table verdicts_heading() {
  return {"lrrrrrl", {{"Speed", "Base", "New", "Runs", "Ratio", "Interval", "Verdict"}}};
}

std::vector<std::string> case_details(const ComparedConfiguration& row) {
  std::vector<std::string> details;
  for (const analysis::SlowMachine& machine : row.machines) {
    if (details.size() < kMachinesShown) {
      details.push_back(fmt::format("Machine {} is {}, at a ratio of {:.3f}.", machine.name,
                                    to_string(machine.verdict), machine.ratio));
    }
  }
  for (const analysis::Difference& difference : unsaid(row.differences)) {
    details.push_back("Changed: " + difference_text(difference));
  }
  if (row.verdict == Verdict::kSlower && !row.layers.empty()) {
    const analysis::LayerChange& layer = row.layers[0];
    details.push_back(fmt::format("Layer {} lost the most, {:.3f} ms, on {}.", layer.name,
                                  1e3 * layer.added_seconds(),
                                  change_text(layer.base_engines, layer.new_engines)));
  }
  if (row.p99_grew) {
    details.push_back(grown_p99_text(row));
  }
  for (const std::string& note : row.notes) {
    details.push_back("Note: " + note);
  }
  return details;
}

}  // namespace

std::string comparison_text(const Comparison& comparison, Layers layers) {
  const Naming naming(comparison);
  Shared shared{unsaid(shared_items(comparison, &ComparedConfiguration::differences))};
  if (std::ranges::count_if(comparison.configurations,
                            [](const auto& row) { return row.ratio.has_value(); }) > 1) {
    shared.notes = shared_items(comparison, &ComparedConfiguration::notes);
  }
  Table table = verdicts_heading();
  std::string details;
  for (const std::string& note : shared.notes) {
    details += (details.empty() ? "\n" : "") + wrapped("", note);
  }
  for (const ComparedConfiguration& row : comparison.configurations) {
    table.rows.push_back(verdict_cells(row, naming));
    if (const std::string text = details_text(row, shared, layers); !text.empty()) {
      details +=
          fmt::format("\n{}: {}\n{}", printable(naming.title(row)), to_string(row.verdict), text);
    }
  }
  return overall_text(comparison) + naming.heading() + "\n" + terminal_text(table) +
         (shared.differences.empty() ? ""
                                     : "\nWhat differed\n" + differences_text(shared.differences)) +
         details + slow_machines_text(comparison) + "\nVerdict: " + verdict_text(comparison) + "\n";
}

// A test keeps its name whatever else was run, so each one names its own set-up.
CiSummary comparison_summary(const Comparison& comparison, const std::string& command) {
  const Naming naming(comparison);
  CiSummary summary{command, verdict_text(comparison), verdicts_heading()};
  for (const ComparedConfiguration& row : comparison.configurations) {
    const std::string name =
        analysis::work_label(row.config) + ", " + change_text(row.base.setup, row.now.setup);
    const std::string figures = row.ratio ? fmt::format("{:.2f} images/sec, {:.3f} times the base",
                                                        row.now.images_per_sec, row.ratio->value)
                                          : "";
    summary.table.rows.emplace_back(verdict_cells(row, naming))[0] = name;
    summary.cases.push_back({name, row.verdict, row.looks_slower, figures, case_details(row)});
  }
  return summary;
}

}  // namespace cnnbench::report
