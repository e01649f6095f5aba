#pragma once

#include <string>

#include "record/record.h"
#include "record/statistics.h"

// A run as text. Up to the total, scripts written for tf_cnn_benchmarks read these lines.
namespace cnnbench::report {

// "Tesla P40, compute capability 6.1, 22.38 GiB", or a CPU with its threads.
std::string processor_text(const record::Device& device, int threads);

std::string header_text(const record::Record& record);

std::string step_heading(bool with_accuracy);

struct StepLine {
  int64_t step;
  double loss;
  bool with_accuracy;
  double top_1;
  double top_5;
};
std::string step_text(const StepLine& line, const RunningSpeed& speed);

// The total, then step-time percentiles, TFLOP/s, memory, any layers and the notes.
std::string summary_text(const record::Record& record);

// Each layer's times and rates, totals by type, and the sum beside the real step time.
std::string layers_text(const record::Record& record);

}  // namespace cnnbench::report
