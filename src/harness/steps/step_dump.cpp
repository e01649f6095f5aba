#include "harness/steps/step_dump.h"

#include <fmt/core.h>

#include "distributed/process_group.h"
#include "graph/model_file.h"
#include "harness/steps/safetensors.h"
#include "harness/steps/setup.h"
#include "text/json_text.h"
#include "text/words.h"

namespace cnnbench {
namespace {

using Sizes = std::vector<int64_t>;

struct Entry {
  std::string name;
  Sizes sizes;
  TensorId tensor;
  bool before_the_step = false;
  std::string batch_bytes{};  // the bytes of all ranks, for a tensor that is split by batch
};

Sizes image_sizes(const Dims& dims) {
  return dims.pixels() == 1 ? Sizes{dims.n, dims.c} : Sizes{dims.n, dims.h, dims.w, dims.c};
}

bool is_untrained_constant(const Tensor& tensor) {
  return tensor.role == Role::kState && tensor.parameter == kNoTensor &&
         (tensor.name.ends_with(".gamma") || tensor.name.ends_with(".bias"));
}

std::vector<Entry> entries(const Graph& graph, const Plan& plan) {
  const Shape image = graph[kInputLayer].output;
  const int64_t batch = plan.training.batch_size;
  std::vector<Entry> list = {
      {"input", image_sizes({batch, image.height, image.width, image.channels}), plan.input},
      {"loss", {1}, plan.loss}};
  if (graph.is_classifier()) {
    list.insert(list.begin() + 1, {"labels", {batch}, plan.labels});
  }
  for (const auto& [name, tensor, target] : plan.outputs) {
    list.push_back({name, image_sizes(plan.dims(tensor)), tensor});
    if (target != kNoTensor) {
      list.push_back({plan.tensors[target].name, image_sizes(plan.dims(target)), target});
    }
  }
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    const Tensor& tensor = plan.tensors[id];
    if (tensor.role == Role::kMask) {
      list.push_back({tensor.name, image_sizes(tensor.dims), id});
    } else if (tensor.role == Role::kParameter || is_untrained_constant(tensor)) {
      list.push_back({tensor.name, stored_sizes(graph, plan, id), id, true});
    } else if (tensor.role == Role::kParameterGradient) {
      const Tensor& parameter = plan.tensors[tensor.parameter];
      list.push_back({tensor.name, stored_sizes(graph, plan, id), id});
      list.push_back(
          {"updated." + parameter.name, stored_sizes(graph, plan, id), tensor.parameter});
    }
  }
  return list;
}

TextsByName metadata(const Model& model, const Training& training, const DeviceInfo& device) {
  const OptimizerSettings& settings = training.optimizer.settings;
  const auto text = [](double number) { return fmt::format("{}", number); };
  Json outputs;
  std::ranges::transform(model.graph.outputs(), std::back_inserter(outputs), &GraphOutput::name);
  return {{"model", model_json(model)},
          {"outputs", outputs.dump()},
          {"device", to_string(device.kind)},
          {"precision", to_string(training.precision)},
          {"optimizer", to_string(training.optimizer.method)},
          {"learning_rate", text(training.rate_at(training.start.step))},
          {"weight_decay", text(settings.weight_decay)},
          {"momentum", text(settings.momentum)},
          {"rmsprop_decay", text(settings.rmsprop_decay)},
          {"rmsprop_momentum", text(settings.rmsprop_momentum)},
          {"rmsprop_epsilon", text(settings.rmsprop_epsilon)},
          {"adam_beta1", text(settings.adam_beta1)},
          {"adam_beta2", text(settings.adam_beta2)},
          {"adam_epsilon", text(settings.adam_epsilon)},
          {"gradient_clip", text(settings.gradient_clip.value_or(0))}};
}

std::string value_bytes(const Plan& plan, TensorStore& tensors, const Entry& entry,
                        const Weights& loaded = {}) {
  const auto found = loaded.find(entry.name);
  std::vector<float> values = found != loaded.end() ? found->second : std::vector<float>();
  if (values.empty()) {
    values =
        entry.before_the_step ? initial_values(plan, entry.tensor) : tensors.read(entry.tensor);
  }
  return std::string(entry.tensor == plan.labels
                         ? bytes_of(std::vector<int32_t>(values.begin(), values.end()))
                         : bytes_of(values));
}

void all_gather_batch(ProcessGroup& process_group, const Plan& plan, TensorStore& tensors,
                      std::vector<Entry>& list) {
  for (Entry& entry : list) {
    if (entry.tensor == plan.labels || plan.tensors[entry.tensor].holds_images()) {
      entry.batch_bytes = join(process_group.all_gather(value_bytes(plan, tensors, entry)), "");
      entry.sizes[0] *= process_group.size();
    }
  }
}

}  // namespace

void write_step_dump(const std::string& path, const Model& model, const Plan& plan,
                     const DeviceInfo& device, TensorStore& tensors, const Weights& loaded,
                     ProcessGroup& process_group) {
  std::vector<Entry> list = entries(model.graph, plan);
  all_gather_batch(process_group, plan, tensors, list);
  if (process_group.rank() != 0) {
    return;
  }
  std::vector<StoredTensor> stored;
  stored.reserve(list.size());
  for (const Entry& entry : list) {
    const auto bytes = [&] {
      return entry.batch_bytes.empty() ? value_bytes(plan, tensors, entry, loaded)
                                       : entry.batch_bytes;
    };
    stored.push_back({entry.name, entry.sizes, bytes, entry.tensor == plan.labels});
  }
  write_safetensors(path, metadata(model, plan.training, device), stored);
}

}  // namespace cnnbench
