#include "harness/config_record.h"
#include "record/record_json.h"

namespace cnnbench {

record::ModelFacts model_facts(const Graph& graph) {
  const Shape input = graph[kInputLayer].output;
  return {graph.parameters(),
          graph.forward_macs(),
          graph.hash(),
          {input.height, input.width, input.channels}};
}

void set_length(int64_t steps, const Training& training, record::Config& config) {
  config.num_batches = steps;
  config.num_epochs = 1.0 * steps * training.global_batch_size() / training.input.epoch_images;
}

record::Config config_record(const Model& model, const BenchmarkSettings& settings, int threads) {
  const Training& training = settings.training;
  record::Config config{
      .model = model.name,
      .data_name = model.data_name,
      .batch_size = training.global_batch_size(),
      .num_warmup_batches = settings.num_warmup_batches.value_or(settings.default_warmup_batches),
      .forward_only = training.forward_only,
      .precision = to_string(training.precision),
      .optimizer = to_string(training.optimizer.method),
      .optimizer_settings = training.optimizer.settings,
      .num_intra_threads = threads,
      .tf_random_seed = training.seed};
  set_length(settings.duration_seconds > 0 ? 0 : settings.num_batches, training, config);
  config.duration_seconds = settings.duration_seconds;
  config.latency = training.latency;
  config.image_size = model.image_size;
  config.loss = model.graph.is_classifier() || !has_network(settings.mode) ? "" : "squared_error";
  if (training.replicas > 1) {
    config.num_devices = training.replicas;
    config.variable_update = settings.variable_update;
  }
  if (training.input.is_real()) {
    config.data_name = settings.data.name;
    config.data_dir = settings.data.folder;
    config.data_kind = settings.data.kind;
    config.normalization = settings.data.normalisation_name;
  }
  config.eval = times_validation_images(settings.mode);
  config.input_only = !has_network(settings.mode);
  config.eval_during_training = settings.mode == Mode::kTrainingWithEvaluation;
  if (training.input.stream && !config.eval) {
    config.stream = settings.data.settings;
  }
  if (const auto* pretrain = std::get_if<objective::Pretrain>(&training.objective)) {
    config.pretrained_layer = model.graph[pretrain->layer].name;
    config.pretrained_units = static_cast<int>(model.graph[pretrain->layer].output.channels);
  }
  return as_stored(config);
}

}  // namespace cnnbench
