#include "micro/figures.h"

#include <fmt/core.h>

#include "analysis/statistics.h"
#include "text/table.h"

namespace cnnbench::micro {
namespace {

TimeBound bound_of(const Case& c, const Roofline& limits) {
  return time_bound(limits, c.flops, c.fused_op.bytes, 0);
}

Json case_figures(const Case& c, const Roofline& limits) {
  const double seconds = std::ranges::min(c.seconds);
  return {{"steps", c.ops},
          {"shape", c.shape},
          {"layers", c.layers},
          {"engine", c.fused_op.engine},
          {"count", c.count},
          {"launches", c.fused_op.launches},
          {"flops", c.flops},
          {"bytes", c.fused_op.bytes},
          {"seconds", seconds},
          {"median_seconds", percentile(c.seconds, 0.5)},
          {"flops_per_sec", c.flops / seconds},
          {"bytes_per_sec", c.fused_op.bytes / seconds},
          {"limit", bound_of(c, limits).limit},
          {"share_of_limit", bound_of(c, limits).seconds / seconds}};
}

// Sums the cases that `counts` selects. Returns null if one of them was not timed.
template <class Counts>
Json sum_of(const Measurement& measurement, const Roofline& limits, const Counts& counts) {
  int count = 0;
  double seconds = 0;
  double bound_seconds = 0;
  for (const Case& c : measurement.cases) {
    if (!counts(c)) {
      continue;
    }
    if (c.seconds.empty()) {
      return {};
    }
    count += c.count;
    seconds += c.count * std::ranges::min(c.seconds);
    bound_seconds += c.count * bound_of(c, limits).seconds;
  }
  return count == 0 ? Json()
                    : Json{{"count", count},
                           {"seconds", seconds},
                           {"images_per_sec", measurement.batch_size / seconds},
                           {"share_of_limit", bound_seconds / seconds}};
}

Json step_figures(const Measurement& measurement) {
  if (measurement.step_seconds.empty()) {
    return {};
  }
  const double seconds = std::ranges::min(measurement.step_seconds);
  return {{"seconds", seconds},
          {"median_seconds", percentile(measurement.step_seconds, 0.5)},
          {"images_per_sec", measurement.batch_size / seconds}};
}

std::string scaled(const Json& value, double factor, int decimals) {
  return fmt::format("{:.{}f}", value.get<double>() * factor, decimals);
}

std::string share_text(const Json& row) {
  return scaled(row["share_of_limit"], 100, 0) + "%";
}

std::string cases_text(const Json& cases) {
  Table table{"lllrrrrrrl",
              {{"Steps", "Shape", "Engine", "Count", "Fastest us", "Median us", "TFLOP/s", "GB/s",
                "Share", "of limit"}}};
  for (const Json& row : cases) {
    table.rows.push_back({row["steps"], row["shape"], row["engine"], row["count"].dump(),
                          scaled(row["seconds"], 1e6, 1), scaled(row["median_seconds"], 1e6, 1),
                          row["flops"] > 0 ? scaled(row["flops_per_sec"], 1e-12, 3) : "-",
                          scaled(row["bytes_per_sec"], 1e-9, 1), share_text(row), row["limit"]});
  }
  return cases.empty() ? "" : "\n" + aligned_text(table);
}

std::string kinds_text(const Json& kinds) {
  Table table{"lrrr", {{"In one step", "Count", "ms", "Share of limit"}}};
  for (const auto& [steps, sum] : kinds.items()) {
    table.rows.push_back(
        {steps, sum["count"].dump(), scaled(sum["seconds"], 1e3, 3), share_text(sum)});
  }
  return kinds.empty() ? "" : "\n" + aligned_text(table);
}

std::string totals_text(const Json& figures) {
  Table table{"lrr", {}};
  for (const auto& [key, label] : {std::pair{"products", "Convolutions and GEMMs alone:"},
                                   {"operations", "All operations alone:"},
                                   {"step", "The whole step:"}}) {
    if (figures.contains(key)) {
      table.rows.push_back({label, scaled(figures[key]["seconds"], 1e3, 3) + " ms",
                            scaled(figures[key]["images_per_sec"], 1, 2) + " images/sec"});
    }
  }
  std::string text = table.rows.empty() ? "" : "\n" + aligned_text(table);
  if (figures.contains("step_share_of_products")) {
    text += fmt::format("The step runs at {}% of the rate of its convolutions and GEMMs alone.\n",
                        scaled(figures["step_share_of_products"], 100, 1));
  }
  return text;
}

}  // namespace

Json figures_of(const Measurement& measurement, const Roofline& limits) {
  Json figures = {{"model", measurement.model}, {"batch_size", measurement.batch_size}};
  const auto keep = [](Json& object, const std::string& key, const Json& value) {
    if (!value.is_null()) {
      object[key] = value;
    }
  };
  keep(figures, "step", step_figures(measurement));
  keep(figures, "products", sum_of(measurement, limits, [](const Case& c) { return c.flops > 0; }));
  keep(figures, "operations", sum_of(measurement, limits, [](const Case&) { return true; }));
  if (figures.contains("step") && figures.contains("products")) {
    const double share =
        figures["products"]["seconds"].get<double>() / figures["step"]["seconds"].get<double>();
    figures["step_share_of_products"] = share;
  }
  Json kinds = Json::object();
  Json cases = Json::array();
  for (const Case& timed : measurement.cases) {
    if (!timed.seconds.empty()) {
      cases.push_back(case_figures(timed, limits));
      keep(kinds, timed.ops,
           sum_of(measurement, limits, [&](const Case& c) { return c.ops == timed.ops; }));
    }
  }
  figures["kinds"] = kinds;
  figures["cases"] = cases;
  return figures;
}

std::string figures_text(const Json& figures) {
  return fmt::format("\n{} at batch {}\n", figures["model"].get<std::string>(),
                     figures["batch_size"].get<int64_t>()) +
         cases_text(figures["cases"]) + kinds_text(figures["kinds"]) + totals_text(figures);
}

}  // namespace cnnbench::micro
