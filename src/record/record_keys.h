#pragma once

#include "record/record.h"

// The record's JSON keys, in the order in which they are written. The writer and the reader both
// walk these lists, passing `key(name, member, presence)`.
namespace cnnbench::record {

enum class Presence {
  kUsual,     // always written; a file that lacks it reads as the member's default
  kRequired,  // always written; a file that lacks it is refused
  kIfSet,     // left out while it is empty, zero or false
};

void list_keys(Config& config, const auto& key) {
  key("model", config.model, Presence::kRequired);
  key("data_name", config.data_name);
  key("image_size", config.image_size, Presence::kIfSet);
  key("data_dir", config.data_dir, Presence::kIfSet);
  key("normalization", config.normalization, Presence::kIfSet);
  key("distortions", config.distortions, Presence::kIfSet);
  key("datasets_use_caching", config.datasets_use_caching, Presence::kIfSet);
  key("datasets_repeat_cached_sample", config.datasets_repeat_cached_sample, Presence::kIfSet);
  key("input_only", config.input_only, Presence::kIfSet);
  key("eval", config.eval, Presence::kIfSet);
  key("eval_during_training", config.eval_during_training, Presence::kIfSet);
  key("pretrained_layer", config.pretrained_layer, Presence::kIfSet);
  key("pretrained_units", config.pretrained_units, Presence::kIfSet);
  key("batch_size", config.batch_size, Presence::kRequired);
  key("num_devices", config.num_devices, Presence::kIfSet);
  key("variable_update", config.variable_update, Presence::kIfSet);
  key("largest_batch", config.largest_batch, Presence::kIfSet);
  key("num_batches", config.num_batches);
  key("num_warmup_batches", config.num_warmup_batches);
  key("num_epochs", config.num_epochs);
  key("forward_only", config.forward_only);
  key("precision", config.precision);
  key("arithmetic", config.arithmetic);
  key("data_format", config.data_format);
  key("optimizer", config.optimizer);
  key("init_learning_rate", config.init_learning_rate);
  key("weight_decay", config.weight_decay);
  key("num_intra_threads", config.num_intra_threads);
  key("tf_random_seed", config.tf_random_seed);
  key("piecewise_learning_rate_schedule", config.piecewise_learning_rate_schedule,
      Presence::kIfSet);
  key("num_epochs_per_decay", config.num_epochs_per_decay, Presence::kIfSet);
  key("learning_rate_decay_factor", config.learning_rate_decay_factor, Presence::kIfSet);
  key("minimum_learning_rate", config.minimum_learning_rate, Presence::kIfSet);
  key("num_learning_rate_warmup_epochs", config.num_learning_rate_warmup_epochs, Presence::kIfSet);
  key("resnet_base_lr", config.resnet_base_lr, Presence::kIfSet);
  key("gradient_clip", config.gradient_clip, Presence::kIfSet);
  key("momentum", config.momentum, Presence::kIfSet);
  key("rmsprop_decay", config.rmsprop_decay, Presence::kIfSet);
  key("rmsprop_momentum", config.rmsprop_momentum, Presence::kIfSet);
  key("rmsprop_epsilon", config.rmsprop_epsilon, Presence::kIfSet);
  key("adam_beta1", config.adam_beta1, Presence::kIfSet);
  key("adam_beta2", config.adam_beta2, Presence::kIfSet);
  key("adam_epsilon", config.adam_epsilon, Presence::kIfSet);
  key("fp16_loss_scale", config.fp16_loss_scale, Presence::kIfSet);
  key("fp16_enable_auto_loss_scale", config.fp16_enable_auto_loss_scale, Presence::kIfSet);
  key("fp16_inc_loss_scale_every_n", config.fp16_inc_loss_scale_every_n, Presence::kIfSet);
  key("gpu_memory_frac_for_testing", config.gpu_memory_frac_for_testing, Presence::kIfSet);
}

void list_keys(Device& device, const auto& key) {
  key("kind", device.kind, Presence::kRequired);
  key("name", device.name);
  key("index", device.index);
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
  key("cnnbench", environment.cnnbench);
  key("host_cpu", environment.host_cpu);
  key("operating_system", environment.operating_system);
  key("host", environment.host, Presence::kIfSet);
  key("label", environment.label, Presence::kIfSet);
  key("date", environment.date);
  key("libraries", environment.libraries);
}

void list_keys(ModelCounts& model, const auto& key) {
  key("parameters", model.parameters);
  key("forward_macs", model.forward_macs);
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
