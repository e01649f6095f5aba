#include <fmt/format.h>

#include "report/printout.h"
#include "report/summary.h"
#include "report/table_formats.h"

namespace cnnbench::report {
namespace {

std::string quick_cell(const Json& value, fmt::format_string<double> format, double factor = 1) {
  return value.is_null() ? "-" : fmt::format(format, factor * value.get<double>());
}

std::string quick_table_text(const Json& rows) {
  Table table{"llrrrrrrr",
              {{"Model", "Precision", "Batch", "Images/sec", "TFLOP/s", "Of peak", "Watts",
                "Times CPU", "Published"}}};
  for (const Json& row : rows) {
    const Json& published = row["published"];
    table.rows.push_back(
        {row["model"], row["precision"], row["batch_size"].dump(),
         speed_text(row["images_per_sec"]), quick_cell(row["flops_per_sec"], "{:.2f}", 1e-12),
         quick_cell(row["peak_share"], "{:.0f}%", 100), quick_cell(row["watts"], "{:.0f}"),
         quick_cell(row["times_cpu"], "{:.1f}"),
         published.is_null() ? "-" : quick_cell(published["images_per_sec"], "{:.0f}")});
  }
  drop_empty_columns(table, 2);
  return "\n" + terminal_text(table);
}

std::string quick_cpu_text(const Json& rows, const std::string& cpu) {
  std::vector<std::string> speeds;
  for (const Json& row : rows) {
    speeds.push_back(fmt::format("{} {} at batch {}", row["model"].get<std::string>(),
                                 speed_text(row["images_per_sec"]), row["batch_size"].dump()));
  }
  return speeds.empty() ? ""
                        : wrapped("CPU:       ", fmt::format("{}. Its images/sec in fp32: {}.", cpu,
                                                             join(speeds, ", ")));
}

std::string quick_sources_text(const Json& rows) {
  std::string text;
  for (const Json& row : rows) {
    if (const Json& figure = row["published"]; !figure.is_null()) {
      const std::string caveat = figure["caveat"];
      text += wrapped(
          "Published: ",
          fmt::format(
              "{} in {}{}, with {}{}: {}", row["model"].get<std::string>(),
              row["precision"].get<std::string>(),
              figure["batch_size"].is_null() ? "" : " at batch " + figure["batch_size"].dump(),
              figure["software"].get<std::string>(), caveat.empty() ? "" : " (" + caveat + ")",
              figure["source"].get<std::string>()));
    }
  }
  return text;
}

}  // namespace

Printout quick_printout(const Json& quick, const std::string& processor, const std::string& cpu) {
  const std::vector<std::string> checked = quick["check"]["precisions"];
  std::string text = wrapped("Device:    ", processor);
  if (!checked.empty()) {
    text += wrapped("Check:     ",
                    fmt::format("a step of {} agrees with the fp64 reference in {}",
                                quick["check"]["model"].get<std::string>(), join(checked, ", ")));
  }
  if (const Json& rows = quick["rows"]; !rows.empty()) {
    text += "Work:      training on synthetic images\n" + quick_table_text(rows);
  }
  const std::string remarks = quick_cpu_text(quick["cpu_rows"], cpu) +
                              quick_sources_text(quick["rows"]) + notes_text(quick["notes"]);
  return {text + (remarks.empty() ? "" : "\n" + remarks) + "\n" + wrapped("", quick["summary"]),
          quick};
}

}  // namespace cnnbench::report
