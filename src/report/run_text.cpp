#include "report/run_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "report/table_formats.h"
#include "text/words.h"

namespace cnnbench::report {
namespace {

std::string line(const std::string& label, const std::string& value) {
  return fmt::format("{:<12} {}\n", label, value);
}

std::string percentiles_text(const std::vector<double>& seconds) {
  const auto at = [&](double fraction) { return 1e3 * percentile(seconds, fraction); };
  const int decimals = at(0.5) < 10 ? 3 : 1;
  return fmt::format("min {1:.{0}f}, p50 {2:.{0}f}, p90 {3:.{0}f}, p99 {4:.{0}f}, max {5:.{0}f} ms",
                     decimals, at(0), at(0.5), at(0.9), at(0.99), at(1));
}

const char* mode_text(const record::Config& config) {
  if (config.input_only) {
    return "input only";
  }
  if (config.latency) {
    return "forward only, latency";
  }
  if (config.forward_only) {
    return config.eval ? "evaluation" : "forward only";
  }
  return config.eval_during_training ? "training + evaluation" : "training";
}

std::string length_text(const record::Config& config) {
  if (config.duration_seconds > 0) {
    return line("Duration:", fmt::format("{:g} s", config.duration_seconds));
  }
  return line("Num batches:", std::to_string(config.num_batches)) +
         line("Num epochs:", fmt::format("{:.2f}", config.num_epochs));
}

double timed_seconds(const record::Record& record) {
  return std::ssize(record.step_seconds) * record.config.batch_size / record.images_per_sec;
}

std::string step_time_text(const record::Record& record) {
  std::string text;
  if (record.config.duration_seconds > 0) {
    text = line("Timed steps:",
                fmt::format("{} in {:.2f} s", with_commas(std::ssize(record.step_seconds)),
                            timed_seconds(record)));
  }
  text += line(record.config.latency ? "Latency:" : "Step time:",
               percentiles_text(record.step_seconds));
  if (record.copy_in_seconds && record.copy_out_seconds) {
    const double copy_in = *record.copy_in_seconds;
    const double copy_out = *record.copy_out_seconds;
    text += line("Of the mean:",
                 fmt::format("{:.3f} ms to copy in, {:.3f} ms to compute, {:.3f} ms to copy out",
                             1e3 * copy_in,
                             1e3 * std::max(mean(record.step_seconds) - copy_in - copy_out, 0.0),
                             1e3 * copy_out));
  }
  return text;
}

// A latency leaves the wait out, and any other step's time includes it.
std::string input_text(const record::Record& record) {
  if (!record.input_wait_seconds || record.config.input_only) {
    return "";
  }
  const double seconds = record.config.latency
                             ? timed_seconds(record)
                             : std::reduce(record.step_seconds.begin(), record.step_seconds.end());
  const double waited =
      *record.input_wait_seconds * static_cast<double>(record.step_seconds.size());
  return line("Input wait:",
              fmt::format("{:.3f} s, {:.1f}% of the time", waited, 100 * waited / seconds));
}

std::string replicas_text(const record::Record& record) {
  if (!record.slowest_rank) {
    return "";
  }
  Table table{"rlllr", {{"Rank", "Host", "Device", "Name", "Own speed"}}};
  for (const record::Replica& replica : record.replicas) {
    table.rows.push_back({std::to_string(replica.rank), replica.host, device_flag(replica.device),
                          replica.device.name, fmt::format("{:.2f}", replica.images_per_sec)});
  }
  const record::Replica& slowest = record.replicas.at(*record.slowest_rank);
  const double best =
      std::ranges::max(record.replicas, {}, &record::Replica::images_per_sec).images_per_sec;
  std::string text =
      "\n" + terminal_text(table) + "\n" +
      line("Slowest:", fmt::format("rank {} ({} on {}), {:.1f}% behind the fastest", slowest.rank,
                                   device_flag(slowest.device), slowest.host,
                                   100 * (1 - slowest.images_per_sec / best)));
  if (const std::optional<double> exposed = record.exposed_communication_seconds) {
    const double share = *exposed * record.images_per_sec / record.config.batch_size;
    text += line("Exchange:", fmt::format("{:.3f} ms of a step not hidden by computing ({:.1f}%)",
                                          1e3 * *exposed, 100 * share));
  }
  return text + (record.replicas_equal ? line("Replicas:", "equal, bit for bit") : "");
}

}  // namespace

std::string device_flag(const record::Device& device) {
  return device.is_gpu() ? fmt::format("gpu:{}", device.index) : device.kind;
}

std::string processor_text(const record::Device& device, int threads) {
  if (device.is_gpu()) {
    return fmt::format("{}, compute capability {}, {}", device.name, device.compute_capability,
                       binary_size(device.memory_bytes));
  }
  return fmt::format("{}, {} thread{}{}{}", device.name, threads, threads == 1 ? "" : "s",
                     device.instruction_set.empty() ? "" : ", ", device.instruction_set);
}

std::string power_text(const record::Record& record) {
  std::vector<std::string> parts;
  if (record.watts && record.images_per_joule) {
    parts.push_back(
        fmt::format("{:.0f} W, {:.3g} images per joule", *record.watts, *record.images_per_joule));
  }
  if (record.temperature_c) {
    parts.push_back(fmt::format("at most {:.0f} C", *record.temperature_c));
  }
  return join(parts, ", ");
}

// Horovod's devices are numbered by rank.
std::string devices_text(const record::Record& record) {
  const char* kind = record.device.is_gpu() ? "gpu" : "cpu";
  const bool is_horovod = record.config.variable_update == "horovod";
  std::vector<std::string> names;
  for (const record::Replica& replica : record.replicas) {
    names.push_back(
        fmt::format("'{}/{}:{}'", is_horovod ? "horovod" : "", kind,
                    is_horovod || !record.device.is_gpu() ? replica.rank : replica.device.index));
  }
  return names.empty() ? fmt::format("['/{}:{}']", kind, record.device.index)
                       : "[" + join(names, ", ") + "]";
}

std::string header_text(const record::Record& record) {
  const record::Config& config = record.config;
  std::vector<std::string> libraries;
  for (const auto& [name, version] : record.environment.libraries) {
    libraries.push_back(fmt::format("{} {}", name, version));
  }
  return line("cnnbench:", record.environment.cnnbench) + line("Model:", config.model) +
         (config.image_size ? line("Image size:", config.image_size.text()) : "") +
         line("Dataset:",
              config.data_name + (config.data_dir.empty()
                                      ? " (synthetic)"
                                      : " (real, from " + quote(config.data_dir) + ")")) +
         line("Mode:", mode_text(config)) +
         line("Batch size:", fmt::format("{} global", config.batch_size)) +
         line("", fmt::format("{} per device", config.device_batch_size())) + length_text(config) +
         line("Devices:", devices_text(record)) +
         line("Processor:", processor_text(record.device, config.num_intra_threads)) +
         (libraries.empty() ? "" : line("Libraries:", join(libraries, ", "))) +
         (config.input_only
              ? ""
              : line("Precision:", config.arithmetic) + line("Data format:", config.data_format)) +
         (config.input_only || config.forward_only ? "" : line("Optimizer:", config.optimizer)) +
         (config.loss.empty() || config.forward_only
              ? ""
              : line("Loss:", "squared error against seeded targets")) +
         (config.variable_update.empty() ? "" : line("Variables:", config.variable_update));
}

std::string StepLines::heading() const {
  return fmt::format("Step\tImg/sec\t{}{}\n", options_.with_decay_loss ? "total_loss" : "base_loss",
                     options_.with_accuracy ? "\ttop_1_accuracy\ttop_5_accuracy" : "");
}

std::string StepLines::add(const StepFigures& step) {
  speed_.add(step.seconds);
  weighted_seconds_ = (1 - options_.ewma_weight) * weighted_seconds_ + step.seconds;
  weights_ = (1 - options_.ewma_weight) * weights_ + 1;
  ++steps_;
  if (steps_ > 1 && steps_ % options_.display_every != 0) {
    return "";
  }
  return fmt::format(
      "{}\timages/sec: {:.1f} +/- {:.1f} (jitter = {:.1f})\t{:.3f}{}\n", steps_,
      options_.batch_size * weights_ / weighted_seconds_, speed_.uncertainty(), speed_.jitter(),
      step.loss + (options_.with_decay_loss ? step.decay_loss : 0),
      options_.with_accuracy ? fmt::format("\t{:.3f}\t{:.3f}", step.top_1, step.top_5) : "");
}

std::string EvaluationLines::add(double seconds, int64_t images) {
  seconds_ += seconds;
  images_ += images;
  if (++steps_ % display_every_ != 0) {
    return "";
  }
  return fmt::format("{}\t{:.1f} examples/sec\n", steps_,
                     std::exchange(images_, 0) / std::exchange(seconds_, 0));
}

std::string accuracy_line(double top_1, double top_5, int64_t images) {
  return fmt::format("Accuracy @ 1 = {:.4f} Accuracy @ 5 = {:.4f} [{} examples]\n", top_1, top_5,
                     images);
}

std::string summary_text(const record::Record& record) {
  std::string text;
  if (!record.step_seconds.empty()) {
    const double steps_per_sec = record.images_per_sec / record.config.batch_size;
    const char* memory = record.device.is_gpu() ? " of tensors and workspace" : " resident";
    const std::string of_peak =
        record.peak_share ? fmt::format(", {:.0f}% of the card's peak", 100 * *record.peak_share)
                          : "";
    const std::string power = power_text(record);
    text = step_time_text(record) + input_text(record) +
           (record.config.input_only
                ? ""
                : line("Throughput:",
                       fmt::format("{:.3g} TFLOP/s{}", record.step_flops * steps_per_sec / 1e12,
                                   of_peak))) +
           (power.empty() ? "" : line("Power:", power)) +
           line("Peak memory:", binary_size(record.peak_memory_bytes) + memory) +
           line("Set-up:", fmt::format("{:.2f} s, then {:.2f} s of warm-up", record.setup_seconds,
                                       record.warmup_seconds));
  }
  if (record.test_accuracy && !record.config.eval && !record.config.eval_during_training) {
    text += fmt::format("Test accuracy: {:.4f} on {} images\n", *record.test_accuracy,
                        with_commas(record.test_images));
  }
  text += replicas_text(record);
  if (!record.layers.empty()) {
    text += "\n" + layers_text(record);
  }
  for (const std::string& note : record.notes) {
    text += "Note: " + note + "\n";
  }
  if (!record.step_seconds.empty()) {
    text +=
        fmt::format("{0:-<64}\ntotal images/sec: {1:.2f}\n{0:-<64}\n", "", record.images_per_sec);
  }
  return text;
}

}  // namespace cnnbench::report
