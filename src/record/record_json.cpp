#include "record/record_json.h"

#include "text/json_text.h"

namespace cnnbench::record {
namespace {

Json as_json(const Config& config) {
  return {
      {"model", config.model},
      {"data_name", config.data_name},
      {"batch_size", config.batch_size},
      {"num_batches", config.num_batches},
      {"num_warmup_batches", config.num_warmup_batches},
      {"num_epochs", config.num_epochs},
      {"forward_only", config.forward_only},
      {"precision", config.precision},
      {"arithmetic", config.arithmetic},
      {"data_format", config.data_format},
      {"optimizer", config.optimizer},
      {"init_learning_rate", config.init_learning_rate ? Json(*config.init_learning_rate) : Json()},
      {"weight_decay", config.weight_decay},
      {"num_intra_threads", config.num_intra_threads},
      {"tf_random_seed", config.tf_random_seed}};
}

Json as_json(const Environment& environment) {
  Json libraries = Json::object();
  for (const auto& [name, version] : environment.libraries) {
    libraries[name] = version;
  }
  return {{"cnnbench", environment.cnnbench},
          {"host_cpu", environment.host_cpu},
          {"operating_system", environment.operating_system},
          {"date", environment.date},
          {"libraries", libraries}};
}

Json as_json(const std::vector<Layer>& layers) {
  Json list = Json::array();
  for (const Layer& layer : layers) {
    list.push_back({{"name", layer.name},
                    {"type", layer.type},
                    {"forward_seconds", layer.forward_seconds},
                    {"backward_seconds", layer.backward_seconds},
                    {"flops", layer.flops},
                    {"bytes", layer.bytes},
                    {"engines", layer.engines}});
  }
  return list;
}

}  // namespace

Json as_json(const Device& device) {
  Json object = {{"kind", device.kind},
                 {"name", device.name},
                 {"index", device.index},
                 {"memory_bytes", device.memory_bytes}};
  if (!device.instruction_set.empty()) {
    object["instruction_set"] = device.instruction_set;
  }
  if (!device.compute_capability.empty()) {
    object["compute_capability"] = device.compute_capability;
    object["multiprocessors"] = device.multiprocessors;
  }
  return object;
}

Json as_json(const Record& record) {
  return {{"format", kFormat},
          {"complete", record.complete},
          {"config", as_json(record.config)},
          {"device", as_json(record.device)},
          {"environment", as_json(record.environment)},
          {"model",
           {{"parameters", record.model.parameters}, {"forward_macs", record.model.forward_macs}}},
          {"images_per_sec", record.images_per_sec},
          {"step_flops", record.step_flops},
          {"setup_seconds", record.setup_seconds},
          {"warmup_seconds", record.warmup_seconds},
          {"peak_memory_bytes", record.peak_memory_bytes},
          {"notes", record.notes},
          {"step_seconds", record.step_seconds},
          {"loss", record.loss},
          {"layers", as_json(record.layers)}};
}

std::string record_text(const Record& record) {
  return json_text(as_json(record));
}

}  // namespace cnnbench::record
