#include "harness/stages.h"

#include "harness/steps/setup.h"
#include "plan/autoencoder.h"

namespace cnnbench {
namespace {

Training pretraining_of(LayerId layer, double rate, Training training) {
  const OptimizerSettings given = training.optimizer.settings;
  training.objective = objective::Pretrain{layer};
  training.optimizer = {
      .schedule = {.rates = {rate}},
      .settings = {.init_learning_rate = rate,
                   .weight_decay = 0,
                   .fp16_loss_scale = given.fp16_loss_scale,
                   .fp16_enable_auto_loss_scale = given.fp16_enable_auto_loss_scale,
                   .fp16_inc_loss_scale_every_n = given.fp16_inc_loss_scale_every_n}};
  return training;
}

}  // namespace

std::vector<record::Record> run_stages(Backend& backend, const Model& model,
                                       BenchmarkSettings settings, double pretraining_rate,
                                       const BenchmarkWatcher& watcher) {
  std::vector<Training> stages;
  for (const LayerId layer : pretrainable_layers(model.graph)) {
    stages.push_back(pretraining_of(layer, pretraining_rate, settings.training));
  }
  stages.push_back(settings.training);
  // Check all stages first, so that a late stage does not run out of memory after hours of work.
  for (const Training& stage : stages) {
    require_fit(backend, model.graph, stage, settings.prepare);
  }
  Weights weights;
  settings.weights = &weights;
  std::vector<record::Record> runs;
  for (const Training& stage : stages) {
    settings.training = stage;
    if (!runs.emplace_back(run_benchmark(backend, model, settings, watcher)).complete) {
      break;
    }
  }
  return runs;
}

}  // namespace cnnbench
