#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "settings/settings.h"

// The result of one run. Members are named as their JSON keys; docs/records.md defines them. A new
// member needs one line in record_keys.h to be both written and read.
namespace cnnbench::record {

constexpr int kFormat = 1;

// The data_dir of a log that says only that its data were real.
constexpr const char* kUnknownFolder = "unknown";

// The model of a run that failed before it said what it was.
constexpr const char* kUnknownModel = "unknown";

struct Config {
  std::string model;
  std::string data_name;
  int64_t batch_size = 0;
  int64_t num_batches = 0;
  int64_t num_warmup_batches = 0;
  double num_epochs = 0;
  bool forward_only = false;
  std::string precision;
  std::string arithmetic;
  std::string data_format;
  std::string optimizer;
  OptimizerSettings optimizer_settings{};
  int num_intra_threads = 0;
  uint64_t tf_random_seed = 0;
  bool largest_batch = false;  // a sweep chose batch_size as the largest that fits

  // Each of these is set only where it takes part in the run.
  double gpu_memory_frac_for_testing = 0;
  ImageSize image_size{};  // set if it is not the model's own
  std::string loss{};      // "squared_error" for a model that is no classifier
  std::string data_dir{};
  std::string data_kind{};
  std::string normalization{};
  StreamSettings stream{};
  bool latency = false;
  double duration_seconds = 0;  // of --duration; `num_batches` is then the number that fitted
  bool input_only = false;
  bool eval = false;
  bool eval_during_training = false;
  std::string pretrained_layer{};  // in a stage of `speedup`, the layer that learned
  int pretrained_units = 0;

  // Set only for several devices. `batch_size` is then that of all of them together.
  int num_devices = 0;
  std::string variable_update{};  // "replicated", "horovod" or "independent"

  // This is not stored. It tells models apart that have the same name.
  std::string variant{};

  int device_count() const { return num_devices > 1 ? num_devices : 1; }
  int64_t device_batch_size() const { return batch_size / device_count(); }
  bool is_independent() const { return variable_update == "independent"; }
  bool exchanges() const { return num_devices > 1 && !is_independent() && !forward_only; }
};

struct Device {
  std::string kind;
  std::string name;
  int index = 0;
  uint64_t memory_bytes = 0;
  std::string instruction_set;
  std::string compute_capability;
  int sm_count = 0;
  std::string driver_model{};  // of a GPU on Windows: TCC, WDDM or MCDM
  std::string uuid{};

  bool is_gpu() const { return kind == "gpu"; }
};

// One of several devices of a run.
struct Replica {
  int rank = 0;
  std::string host{};
  Device device{};
  double images_per_sec = 0;  // its speed when it does not wait for other ranks
};

using NamedValues = std::vector<std::pair<std::string, std::string>>;

struct Environment {
  std::string cnnbench;
  std::string host_cpu;
  std::string operating_system;
  std::string date;
  NamedValues libraries;
  std::string host{};   // the label, if there is one
  std::string label{};  // from --label
};

struct ModelFacts {
  int64_t parameters = 0;
  int64_t forward_macs = 0;
  std::string hash{};            // of the graph, without its names and weights
  std::vector<int64_t> input{};  // height, width and channels
};

// One layer, or several that run fused, with their names and types joined by '+'.
struct Layer {
  std::string name;
  std::string type;
  double forward_seconds = 0;
  double backward_seconds = 0;
  int64_t flops = 0;
  int64_t bytes = 0;
  std::vector<std::string> engines{};

  double seconds() const { return forward_seconds + backward_seconds; }
};

// A reading of a GPU's sensors. A card or driver may lack any of them.
struct Telemetry {
  double seconds = 0;  // from the start of the timed span
  std::optional<double> sm_clock_mhz{};
  std::optional<double> memory_clock_mhz{};
  std::optional<double> temperature_c{};
  std::optional<double> power_watts{};
  std::vector<std::string> throttle_reasons{};
};

// Why a run gave no result.
struct Failure {
  int exit_status = 0;
  std::string message;
  bool lacks_precision = false;  // a sweep asked for a precision that the device does not have
};

struct Record {
  bool complete = false;
  Config config;
  Device device;
  Environment environment;
  ModelFacts model;
  double images_per_sec = 0;
  int64_t step_flops = 0;
  double setup_seconds = 0;
  double warmup_seconds = 0;
  uint64_t peak_memory_bytes = 0;
  std::vector<double> step_seconds;
  std::vector<double> loss;
  std::vector<double> warmup_loss;
  std::optional<double> test_accuracy;
  std::optional<double> test_top_5_accuracy;
  int64_t test_images = 0;
  std::vector<Layer> layers;
  std::vector<std::string> notes;
  std::vector<Telemetry> telemetry;
  std::vector<Replica> replicas;
  std::optional<int> slowest_rank;
  std::optional<double> exposed_communication_seconds;  // per step
  bool replicas_equal = false;                          // checked after the last timed step
  std::optional<Failure> failure;
  bool from_log = false;  // if true, step_seconds are means between the log's lines
  // The share of the timed span in which a CPU's threads waited for a core. It is zero if that was
  // too little to matter, and absent if it was not measured.
  std::optional<double> cpu_wait_share{};
  double suspended_seconds = 0;
  // These are a GPU's figures over the timed span. The watts are the sum over all devices.
  std::optional<double> watts{};
  std::optional<double> images_per_joule{};
  std::optional<double> temperature_c{};  // the highest
  std::optional<double> peak_share{};     // the FLOP/s as a fraction of the cards' peak
  int64_t first_step = 0;                 // the step of the checkpoint that the run started from
  std::optional<double> input_wait_seconds{};  // per step; set if the input was streamed
  std::optional<double> copy_in_seconds{};     // per step; set with --latency
  std::optional<double> copy_out_seconds{};
  // These are percentiles of step_seconds. Writing a record and reading one both fill them in.
  std::optional<double> p50_ms{};
  std::optional<double> p90_ms{};
  std::optional<double> p99_ms{};
  int64_t skipped_images = 0;
  uint64_t spilled_bytes = 0;  // what Windows kept in system memory instead of on the card
  // These are not stored. They say what a log left open, and how it was read.
  std::vector<std::string> remarks{};
};

}  // namespace cnnbench::record
