#pragma once

#include <nlohmann/json_fwd.hpp>

#include "analysis/series.h"
#include "analysis/tail_latency.h"

// Summarises runs in one row per configuration, for `sweep` and `report`.
namespace cnnbench::report {

// Someone else's measurement of training on one GPU.
struct Published {
  std::string card;
  std::string model;
  std::string precision;
  int64_t batch_size;  // zero where it is not known
  double images_per_sec;
  std::string software;
  std::string caveat;
  std::string source;
};

// Returns the published figures for the same card, model and precision as the run.
std::vector<Published> published_figures(const record::Record& run);

// The figures are those of the runs with the newest software, so that a folder of many months
// shows the machine as it is now.
struct Summary {
  const analysis::Series* series;
  const record::Record* middle;  // the run of median speed, or else one that did not finish
  std::string device;            // also names the host CPU, if two rows differ only in that
  std::vector<double> speeds{};  // sorted
  double images_per_sec = 0;
  std::string remark{};
  std::vector<Published> published{};
  // Set for a run on several devices: the row of one such device at the same batch size per device,
  // and the fraction of that row's speed that each device reaches.
  std::optional<size_t> single_row{};
  std::optional<double> scaling_efficiency{};
  analysis::Efficiency efficiency{};  // of the run of median speed
  analysis::StepPercentiles percentiles{};
};

// The summaries point into `all`.
std::vector<Summary> summarise(const std::vector<analysis::Series>& all);

// Returns a text like "driver 550.54, cuDNN 9.8, cnnbench 0.1.0".
std::string software_text(const record::Record& run);

std::string summary_table_text(const std::vector<Summary>& rows);
std::string summary_markdown(const std::vector<Summary>& rows);
std::string speed_text(double images_per_sec);
// Returns "-" for a time that is not known.
std::string milliseconds_text(std::optional<double> milliseconds);

// A figure that is not known is null.
nlohmann::ordered_json percentiles_json(const analysis::StepPercentiles& percentiles);
nlohmann::ordered_json efficiency_json(const analysis::Efficiency& efficiency);
nlohmann::ordered_json summary_json(const Summary& row);
nlohmann::ordered_json summaries_json(const std::vector<Summary>& rows);

}  // namespace cnnbench::report
