#pragma once

#include "backend/probe.h"
#include "backend/roofline.h"
#include "micro/cases.h"
#include "micro/workload.h"

namespace cnnbench::micro {

// Measures the roofline's limits with a large square GEMM and a large copy.
Roofline measure_limits(Backend& backend, Probe& probe, Precision precision,
                        const PrepareOptions& options);

// A case that the filter left out has no seconds.
struct Measurement {
  std::string model;
  int64_t batch_size;
  std::vector<Case> cases;
  std::vector<double> step_seconds{};
};

struct Settings {
  PrepareOptions prepare{};
  int iterations = 1;
  // Google Benchmark's own flags, such as "--benchmark_filter=resnet50".
  std::vector<std::string> library_flags{};
  // Called once, before the first case is timed.
  std::function<Roofline()> limits;
  // Called as soon as a workload is done, if any of its cases was timed.
  std::function<void(const Measurement&)> measured;
};

// Runs each workload's whole step and its distinct fused ops under Google Benchmark. Returns the
// number of cases that the filter chose.
size_t measure(Backend& backend, const std::vector<Workload>& workloads, const Settings& settings);

}  // namespace cnnbench::micro
