#pragma once

#include <fmt/format.h>

#include "record/facets.h"
#include "text/words.h"

// The record's JSON keys, in the order in which they are written. The writer, the reader and
// facets.cpp all walk these lists, passing `key(name, member, presence, meaning)`.
namespace cnnbench::record {

enum class Presence {
  kUsual,     // always written; a file that lacks it reads as the member's default
  kRequired,  // always written; a file that lacks it is refused
  kIfSet,     // left out while it is empty, zero or false
  kIdle,      // left out, since it takes no part in this run
};

inline Presence only_if(bool takes_part, Presence presence = Presence::kUsual) {
  return takes_part ? presence : Presence::kIdle;
}

// What a key means when runs are compared. Pairing, repeats, labels and messages follow from this.
struct Meaning {
  Aspect aspect = Aspect::kNone;
  const char* name = nullptr;         // in a message or a label, if that is not the key
  std::optional<std::string> text{};  // if that is not the value; an empty one is "not stated"
  int rank = 0;                       // within its aspect; pairing looks at the lower ranks first
};

void list_training_keys(Config& config, const auto& key) {
  using enum Presence;
  OptimizerSettings& s = config.optimizer_settings;
  const auto add = [&](const char* name, auto& member, Presence presence,
                       Aspect aspect = Aspect::kTraining) {
    key(name, member, presence, Meaning{aspect});
  };
  const bool trains = !config.forward_only;
  const auto with = [&](const char* optimizer) {
    return only_if(trains && config.optimizer == optimizer);
  };
  add("init_learning_rate", s.init_learning_rate, kUsual);
  add("weight_decay", s.weight_decay, kUsual);
  add("tf_random_seed", config.tf_random_seed, kUsual);
  add("piecewise_learning_rate_schedule", s.piecewise_learning_rate_schedule, kIfSet);
  add("num_epochs_per_decay", s.num_epochs_per_decay, kIfSet);
  add("learning_rate_decay_factor", s.learning_rate_decay_factor, kIfSet);
  add("minimum_learning_rate", s.minimum_learning_rate, kIfSet);
  add("num_learning_rate_warmup_epochs", s.num_learning_rate_warmup_epochs, kIfSet);
  add("resnet_base_lr", s.resnet_base_lr, kIfSet);
  add("gradient_clip", s.gradient_clip, only_if(trains, kIfSet));
  add("momentum", s.momentum, with("momentum"));
  add("rmsprop_decay", s.rmsprop_decay, with("rmsprop"));
  add("rmsprop_momentum", s.rmsprop_momentum, with("rmsprop"));
  add("rmsprop_epsilon", s.rmsprop_epsilon, with("rmsprop"));
  add("adam_beta1", s.adam_beta1, with("adam"));
  add("adam_beta2", s.adam_beta2, with("adam"));
  add("adam_epsilon", s.adam_epsilon, with("adam"));
  const bool scales = trains && config.precision == "fp16";
  add("fp16_loss_scale", s.fp16_loss_scale, only_if(scales), Aspect::kArithmetic);
  add("fp16_enable_auto_loss_scale", s.fp16_enable_auto_loss_scale, only_if(scales, kIfSet),
      Aspect::kArithmetic);
  add("fp16_inc_loss_scale_every_n", s.fp16_inc_loss_scale_every_n,
      only_if(scales && s.fp16_enable_auto_loss_scale), Aspect::kArithmetic);
}

void list_keys(Config& config, const auto& key) {
  using enum Presence;
  using enum Aspect;
  const bool is_real = !config.data_dir.empty();
  const char* direction =
      config.latency ? "latency" : (config.forward_only ? "forward only" : "training");
  StreamSettings& stream = config.stream;
  key("model", config.model, kRequired, {kWork, "model", quote(config.model)});
  key("data_name", config.data_name, kUsual,
      {kWork, "data set", config.data_name + (is_real ? " (real data)" : "")});
  key("image_size", config.image_size, kIfSet,
      {kWork, "image size", config.image_size ? config.image_size.text() : "the model's own"});
  key("loss", config.loss, kIfSet);
  key("data_dir", config.data_dir, kIfSet);
  key("data_kind", config.data_kind, kIfSet, {kInput, "kind of data"});
  key("normalization", config.normalization, kIfSet, {kTraining});
  key("distortions", stream.distortions, kIfSet, {kInput});
  key("datasets_repeat_cached_sample", stream.datasets_repeat_cached_sample, kIfSet,
      {kInput, "one sample"});
  key("datasets_use_caching", stream.datasets_use_caching, kIfSet, {kInput, "cached"});
  key("latency", config.latency, kIfSet);
  key("input_only", config.input_only, kIfSet);
  key("eval", config.eval, kIfSet,
      {kInput, "validation images", config.eval && is_real ? "true" : "false"});
  key("eval_during_training", config.eval_during_training, kIfSet, {kTraining});
  key("pretrained_layer", config.pretrained_layer, kIfSet, {kTraining});
  key("pretrained_units", config.pretrained_units, kIfSet, {kTraining});
  key("batch_size", config.batch_size, kRequired, {kBatch, "batch size"});
  key("num_devices", config.num_devices, kIfSet,
      {kMethod, "devices", std::to_string(config.device_count()), 1});
  key("variable_update", config.variable_update, kIfSet,
      {kMethod, nullptr, config.is_independent() ? "independent" : "joined", 4});
  key("largest_batch", config.largest_batch, kIfSet, {.aspect = kHardware, .rank = 2});
  key("num_batches", config.num_batches, kUsual,
      {kLength, nullptr,
       config.duration_seconds > 0 ? fmt::format("{:g} s", config.duration_seconds)
                                   : std::to_string(config.num_batches)});
  key("num_warmup_batches", config.num_warmup_batches, kUsual, {kLength});
  key("duration_seconds", config.duration_seconds, kIfSet);
  key("num_epochs", config.num_epochs);
  key("forward_only", config.forward_only, kUsual,
      {kWork, "mode", config.input_only ? "input only" : direction});
  key("precision", config.precision, kUsual, {.aspect = kMethod, .rank = 3});
  key("arithmetic", config.arithmetic, kUsual, {kArithmetic});
  key("data_format", config.data_format);
  key("optimizer", config.optimizer, kUsual,
      {kWork, "optimizer", config.forward_only ? "" : config.optimizer});
  key("num_intra_threads", config.num_intra_threads, kUsual, {kHost});
  list_training_keys(config, key);
  key("gpu_memory_frac_for_testing", config.gpu_memory_frac_for_testing, kIfSet);
}

void list_keys(Device& device, const auto& key) {
  key("kind", device.kind, Presence::kRequired, {.aspect = Aspect::kMethod, .rank = 2});
  key("name", device.name, Presence::kUsual, {.aspect = Aspect::kHardware, .rank = 1});
  key("index", device.index, Presence::kUsual, {.aspect = Aspect::kHardware, .rank = 3});
  key("memory_bytes", device.memory_bytes);
  key("instruction_set", device.instruction_set, Presence::kIfSet);
  key("compute_capability", device.compute_capability, Presence::kIfSet);
  key("multiprocessors", device.sm_count, Presence::kIfSet);
  key("driver_model", device.driver_model, Presence::kIfSet);
  key("uuid", device.uuid, Presence::kIfSet);
}

void list_keys(Replica& replica, const auto& key) {
  key("rank", replica.rank, Presence::kRequired);
  key("host", replica.host);
  key("device", replica.device, Presence::kRequired);
  key("images_per_sec", replica.images_per_sec);
}

void list_keys(Environment& environment, const auto& key) {
  key("cnnbench", environment.cnnbench, Presence::kUsual, {Aspect::kBuild});
  key("host_cpu", environment.host_cpu, Presence::kUsual, {Aspect::kHost});
  key("operating_system", environment.operating_system);
  key("host", environment.host, Presence::kIfSet);
  key("label", environment.label, Presence::kIfSet);
  key("date", environment.date);
  key("libraries", environment.libraries);
}

void list_keys(ModelFacts& model, const auto& key) {
  const auto count = [](const char* name, int64_t value) {
    return Meaning{Aspect::kGraph, name, value > 0 ? with_commas(value) : ""};
  };
  key("parameters", model.parameters, Presence::kUsual, count("parameters", model.parameters));
  key("forward_macs", model.forward_macs, Presence::kUsual,
      count("multiply-adds", model.forward_macs));
  key("input", model.input, Presence::kIfSet,
      {Aspect::kGraph, "input", fmt::format("{}", fmt::join(model.input, "x"))});
  key("hash", model.hash, Presence::kIfSet, {Aspect::kGraph, "graph"});
}

void list_keys(Layer& layer, const auto& key) {
  key("name", layer.name, Presence::kRequired);
  key("type", layer.type);
  key("forward_seconds", layer.forward_seconds);
  key("backward_seconds", layer.backward_seconds);
  key("flops", layer.flops);
  key("bytes", layer.bytes);
  key("engines", layer.engines);
}

void list_keys(Telemetry& reading, const auto& key) {
  key("seconds", reading.seconds, Presence::kRequired);
  key("sm_clock_mhz", reading.sm_clock_mhz, Presence::kIfSet);
  key("memory_clock_mhz", reading.memory_clock_mhz, Presence::kIfSet);
  key("temperature_c", reading.temperature_c, Presence::kIfSet);
  key("power_watts", reading.power_watts, Presence::kIfSet);
  key("throttle_reasons", reading.throttle_reasons, Presence::kIfSet);
}

void list_keys(Failure& failure, const auto& key) {
  key("exit_status", failure.exit_status);
  key("message", failure.message);
  key("lacks_precision", failure.lacks_precision);
}

void list_keys(Record& record, const auto& key) {
  key("complete", record.complete, Presence::kRequired);
  key("failure", record.failure, Presence::kIfSet);
  key("from_log", record.from_log, Presence::kIfSet);
  key("config", record.config, Presence::kRequired);
  key("device", record.device, Presence::kRequired);
  key("environment", record.environment);
  key("model", record.model);
  key("images_per_sec", record.images_per_sec, Presence::kRequired);
  key("p50_ms", record.p50_ms, Presence::kIfSet);
  key("p90_ms", record.p90_ms, Presence::kIfSet);
  key("p99_ms", record.p99_ms, Presence::kIfSet);
  key("watts", record.watts, Presence::kIfSet);
  key("images_per_joule", record.images_per_joule, Presence::kIfSet);
  key("temperature_c", record.temperature_c, Presence::kIfSet);
  key("peak_share", record.peak_share, Presence::kIfSet);
  key("replicas", record.replicas, Presence::kIfSet);
  key("slowest_rank", record.slowest_rank, Presence::kIfSet);
  key("exposed_communication_seconds", record.exposed_communication_seconds, Presence::kIfSet);
  key("replicas_equal", record.replicas_equal, Presence::kIfSet);
  key("test_accuracy", record.test_accuracy, Presence::kIfSet);
  key("test_top_5_accuracy", record.test_top_5_accuracy, Presence::kIfSet);
  key("test_images", record.test_images, Presence::kIfSet);
  key("first_step", record.first_step, Presence::kIfSet);
  key("input_wait_seconds", record.input_wait_seconds, Presence::kIfSet);
  key("copy_in_seconds", record.copy_in_seconds, Presence::kIfSet);
  key("copy_out_seconds", record.copy_out_seconds, Presence::kIfSet);
  key("skipped_images", record.skipped_images, Presence::kIfSet);
  key("step_flops", record.step_flops);
  key("setup_seconds", record.setup_seconds);
  key("warmup_seconds", record.warmup_seconds);
  key("peak_memory_bytes", record.peak_memory_bytes);
  key("spilled_bytes", record.spilled_bytes, Presence::kIfSet);
  key("cpu_wait_share", record.cpu_wait_share, Presence::kIfSet);
  key("suspended_seconds", record.suspended_seconds, Presence::kIfSet);
  key("notes", record.notes);
  key("step_seconds", record.step_seconds);
  key("loss", record.loss);
  key("warmup_loss", record.warmup_loss, Presence::kIfSet);
  key("layers", record.layers);
  key("telemetry", record.telemetry, Presence::kIfSet);
}

}  // namespace cnnbench::record
