#include "harness/steps/input_notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace cnnbench {
namespace {

constexpr double kNotableInputShare = 0.03;

// Returns how much of `amount` a second needs, if images come at `rate`.
double at_rate(double amount, const PipelineWork& work, double rate) {
  return amount * rate / static_cast<double>(work.images);
}

double megabytes(const PipelineWork& work) {
  return static_cast<double>(work.bytes) / 1e6;
}

// The limit is the kind of thread that was busy for more of the time.
std::string limit_text(const InputCost& cost) {
  const PipelineWork& work = cost.work;
  const bool reading_limits =
      work.reading_seconds / work.reading_threads > work.decoding_seconds / work.decoding_threads;
  return fmt::format(
      "{} is the limit of the input, which read {:.3g} MB/s and took {:.3g} ms of a core for each "
      "image, on {} decoding thread{}.",
      reading_limits ? "Reading" : "Decoding",
      at_rate(megabytes(work), work, static_cast<double>(cost.timed_images) / cost.timed_seconds),
      1e3 * work.cpu_seconds / static_cast<double>(work.images), work.decoding_threads,
      work.decoding_threads == 1 ? "" : "s");
}

// A CPU's steps also lose their cores to the input, so its rate without the wait is a lower bound.
std::string need_text(const InputCost& cost, bool is_gpu) {
  const double rate =
      static_cast<double>(cost.timed_images) / (cost.timed_seconds - cost.wait_seconds);
  const double cores = std::max(std::ceil(at_rate(cost.work.cpu_seconds, cost.work, rate)), 1.0);
  return fmt::format(
      " Without waiting, the device would do {}{:.0f} images/sec, which takes {:.0f} MB/s and "
      "{:.0f} core{} for the input alone.",
      is_gpu ? "" : "at least ", rate, std::ceil(at_rate(megabytes(cost.work), cost.work, rate)),
      cores, cores == 1 ? "" : "s");
}

}  // namespace

std::vector<std::string> input_notes(const InputCost& cost, const record::Record& run) {
  std::vector<std::string> notes;
  if (cost.work.images == 0) {
    return notes;
  }
  const bool has_network = !run.config.input_only;
  if (cost.wait_seconds >= kNotableInputShare * cost.timed_seconds) {
    notes.push_back(limit_text(cost));
    if (has_network && cost.wait_seconds < cost.timed_seconds) {
      notes.back() += need_text(cost, run.device.is_gpu());
    }
  }
  const double busy_cores = cost.work.cpu_seconds / cost.timed_seconds;
  if (has_network && !run.device.is_gpu() &&
      busy_cores >= kNotableInputShare * std::max(run.config.num_intra_threads, 1)) {
    notes.push_back(
        fmt::format("The input kept {:.2f} cores busy on the CPU that also runs the network. The "
                    "input wait leaves out how much that slows the steps.",
                    busy_cores));
  }
  return notes;
}

}  // namespace cnnbench
