#include "report/printout.h"

#include <fmt/core.h>

#include "text/table.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

std::string fused_ops_text(const Json& plan) {
  Table table{"lllrrrrl", {{"Layers", "Steps", "Engine", "GFLOP", "Moves", "Workspace"}}};
  if (plan.contains("bound")) {
    table.rows[0].insert(table.rows[0].end(), {"Bound us", "by"});
  }
  for (const Json& row : plan["operations"]) {
    const double gigaflops = row["flops"].get<double>() / 1e9;
    table.rows.push_back({row["layers"], row["steps"], row["engine"],
                          gigaflops > 0 ? fmt::format("{:.3f}", gigaflops) : "-",
                          binary_size(row["bytes"]),
                          row["workspace_bytes"] > 0 ? binary_size(row["workspace_bytes"]) : "-"});
    if (plan.contains("bound")) {
      table.rows.back().push_back(fmt::format("{:.1f}", 1e6 * row["bound_seconds"].get<double>()));
      table.rows.back().push_back(row["bound_by"]);
    }
  }
  return aligned_text(table);
}

std::string bound_text(const Json& bound) {
  const auto milliseconds = [](const Json& seconds) { return 1e3 * seconds.get<double>(); };
  const Json& parts = bound["seconds_by_limit"];
  return fmt::format(
      "\nRoofline bound, not a measurement: at least {:.3f} ms a step, at most {:.0f} images/sec.\n"
      "Of that, {:.3f} ms are bound by arithmetic at {:.1f} TFLOP/s, {:.3f} ms by memory at "
      "{:.0f} GB/s\nand {:.3f} ms by launches at {:g} us each. It takes operations to run in turn "
      "with nothing cached.\n",
      milliseconds(bound["seconds"]), bound["images_per_sec"].get<double>(),
      milliseconds(parts["arithmetic"]), bound["peak_flops_per_sec"].get<double>() / 1e12,
      milliseconds(parts["memory"]), bound["peak_bytes_per_sec"].get<double>() / 1e9,
      milliseconds(parts["launches"]), 1e6 * bound["launch_seconds"].get<double>());
}

}  // namespace

std::string notes_text(const std::vector<std::string>& notes) {
  std::string text;
  for (const std::string& note : notes) {
    text += note.empty() ? "" : "Note: " + note + "\n";
  }
  return text;
}

Printout models_printout(const std::vector<Model>& models) {
  Table table{"lllrrr", {{"Model", "Data", "Input", "Batch", "Parameters", "Forward MACs"}}};
  Json list = Json::array();
  for (const Model& model : models) {
    const Graph& graph = model.graph;
    table.rows.push_back({model.name, model.data_name, to_string(graph[kInputLayer].output),
                          std::to_string(model.default_batch_size), with_commas(graph.parameters()),
                          with_commas(graph.forward_macs())});
    list.push_back({{"name", model.name},
                    {"data_name", model.data_name},
                    {"parameters", graph.parameters()},
                    {"forward_macs", graph.forward_macs()},
                    {"default_batch_size", model.default_batch_size}});
  }
  return {aligned_text(table), list};
}

Printout check_printout(const Json& check, const std::string& processor,
                        const std::string& arithmetic, int checked_tensors) {
  constexpr size_t kMaxFailuresShown = 10;
  Table table{"lllrrl", {{"Layer", "Type", "Nearest its limit", "Error", "Limit", ""}}};
  for (const Json& layer : check["layers"]) {
    table.rows.push_back({layer["name"], layer["type"], layer["tensor"],
                          fmt::format("{:.1e}", layer["error"].get<double>()),
                          fmt::format("{:.0e}", layer["limit"].get<double>()),
                          layer["status"] == "pass" ? "ok" : "FAIL"});
  }
  std::string text = aligned_text(table) + "\n";
  const std::vector<std::string> failures = check["failures"];
  for (size_t i = 0; i < std::min(failures.size(), kMaxFailuresShown); ++i) {
    text += "Failure: " + failures[i] + "\n";
  }
  const Json& config = check["config"];
  const std::string verdict =
      failures.empty()
          ? fmt::format("PASS: {} tensors agree with the fp64 reference", checked_tensors)
          : fmt::format("FAIL: {} in all, and the first is {}", failures.size(), failures[0]);
  text += notes_text(check["notes"]) +
          fmt::format("{} at batch {} on {}; {}; {}\n{}\n", config["model"].get<std::string>(),
                      config["batch_size"].dump(), processor, arithmetic,
                      config["data_format"].get<std::string>(), verdict);
  return {text, check};
}

Printout plan_printout(const Json& plan, const std::string& processor,
                       const std::string& arithmetic) {
  const Json& config = plan["config"];
  const Table summary{
      "ll",
      {{"Model:", config["model"].get<std::string>() + " at batch " + config["batch_size"].dump()},
       {"Processor:", processor},
       {"Precision:", arithmetic},
       {"Data format:", config["data_format"].get<std::string>()},
       {"Steps:",
        fmt::format("{}, fused into {} operations with {} launches", plan["steps"].get<int>(),
                    plan["operations"].size(), plan["launches"].get<int>())},
       {"Work:", fmt::format("{:.3f} GFLOP, moving {}", plan["flops"].get<double>() / 1e9,
                             binary_size(plan["bytes"]))},
       {"Memory:", fmt::format("{} of {} usable", binary_size(plan["memory_bytes"]),
                               binary_size(plan["usable_bytes"]))},
       {"Largest batch:", plan["largest_batch_size"].dump()}}};
  const std::string bound = plan.contains("bound") ? bound_text(plan["bound"]) : "";
  return {fused_ops_text(plan) + "\n" + aligned_text(summary) + bound + notes_text(plan["notes"]),
          plan};
}

}  // namespace cnnbench::report
