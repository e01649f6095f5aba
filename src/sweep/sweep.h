#pragma once

#include <functional>
#include <string>
#include <vector>

#include "record/record.h"

namespace cnnbench {

// Special values in SweepSettings::batch_sizes.
constexpr int64_t kModelsOwnBatch = 0;
constexpr int64_t kLargestBatch = -1;

struct SweepSettings {
  std::vector<std::string> models;
  std::vector<ImageSize> image_sizes{{}};
  std::vector<int64_t> batch_sizes;
  std::vector<std::string> precisions;  // an empty one is the device's default
  std::vector<std::string> devices;
  std::vector<int> device_counts{1};
  int repeat = 1;
  std::string folder;
  std::string label{};
  // If true, a precision that a device lacks is left out. Otherwise it gets a row that says so.
  bool only_available_precisions = false;
  // The data set, mode, optimizer, threads and --variable_update that the flags ask for. The
  // records of failed runs take their configuration from this.
  record::Config shared{};
  std::vector<std::string> job_flags{};   // the flags that `plan` takes too
  std::vector<std::string> size_flags{};  // --image_size as it was given
  std::vector<std::string> run_flags{};
  std::vector<std::string> cpu_run_flags{};  // added on a CPU
};

struct SweepWatcher {
  std::function<void(const std::string& line)> say;
  std::function<void(const std::string& activity)> progress;
};

// Returns the start of the name of a run's file, such as "resnet50_b64_fp16_gpu0".
std::string run_file_stem(const record::Record& run, bool shows_size = false);

// Whether a sweep gives this name to files in its folder.
bool is_file_of_sweep(const std::string& name);

// Runs each configuration once, each in its own process, then each again, and so on. Every run,
// failed or not, is saved in the folder as soon as it ends. Finished runs that are already there
// are kept. Returns the records, which are fewer after an interrupt.
std::vector<record::Record> run_sweep(const SweepSettings& settings, const SweepWatcher& watcher);

}  // namespace cnnbench
