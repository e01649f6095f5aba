#include "harness/stages.h"

#include "harness/setup.h"
#include "plan/autoencoder.h"

namespace cnnbench {
namespace {

Training pretraining_of(LayerId layer, double rate, Training training) {
  training.pretrained_layer = layer;
  training.learning_rate = {.rates = {rate}};
  training.optimizer = Optimizer::kSgd;
  training.weight_decay = 0;
  training.gradient_clip = 0;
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
