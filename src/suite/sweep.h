#pragma once

#include <functional>
#include <string>
#include <vector>

#include "record/record.h"

namespace cnnbench {

// In a list of batch sizes, beside real ones.
constexpr int64_t kModelsOwnBatch = 0;
constexpr int64_t kLargestBatch = -1;

struct SweepSettings {
  std::vector<std::string> models;
  std::vector<int64_t> batch_sizes;
  std::vector<std::string> precisions;  // an empty one is the device's default
  std::vector<std::string> devices;
  std::vector<int> device_counts{1};
  int repeat = 1;
  std::string folder;
  // Leaves out a precision that a device lacks, where otherwise it is a row that says so.
  bool only_available_precisions = false;
  // The data set, mode, optimiser, threads and way of updating that the flags ask for, for the rows
  // of failed runs.
  record::Config shared{};
  std::vector<std::string> job_flags{};  // those that `plan` takes too
  std::vector<std::string> run_flags{};
  std::vector<std::string> cpu_run_flags{};  // added on a CPU
};

struct SweepWatcher {
  std::function<void(const std::string& line)> say;
  std::function<void(const std::string& activity)> progress;
};

// Whether the run failed for a batch that does not fit, or a precision that the device lacks. That
// is a finding and not a fault, and a repeat would fail in the same way.
bool is_beyond_device(const record::Record& run);

// Runs each configuration once, each in its own process, then each again, and so on. Every run,
// failed or not, is a record in the folder at once. Finished runs that are there already are kept.
// Returns the records, which are fewer after an interrupt.
std::vector<record::Record> run_sweep(const SweepSettings& settings, const SweepWatcher& watcher);

}  // namespace cnnbench
