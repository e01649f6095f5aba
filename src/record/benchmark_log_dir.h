#pragma once

#include "record/record.h"

// The two files of tf_cnn_benchmarks' --benchmark_log_dir. The first is one JSON object that
// describes the latest run. The second has one JSON object for each figure, of all runs.
namespace cnnbench::record {

constexpr const char* kRunInfoFile = "benchmark_run.log";
constexpr const char* kMetricFile = "metric.log";

// `devices` is the header's list.
std::string run_info_text(const Record& run, const std::string& devices,
                          const std::string& test_id);
std::string metric_text(const Record& run, int64_t display_every);

// Returns the latest run.
Record parse_benchmark_log_dir(const std::string& run_info, const std::string& metrics);

}  // namespace cnnbench::record
