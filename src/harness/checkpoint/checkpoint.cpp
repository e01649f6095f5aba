#include "harness/checkpoint/checkpoint.h"

#include <fmt/format.h>

#include <cstring>

#include "data/streamed/crc32c.h"
#include "graph/model_file.h"
#include "plan/lower.h"
#include "text/json_text.h"
#include "text/words.h"

namespace cnnbench {
namespace {

constexpr double kMaxCheckpointCount = 1e15;
constexpr double kMaxCheckpointOffset = 1e9;

std::string provenance_text(const Provenance& from) {
  Json json = {{"data", from.data},
               {"class_names", from.class_names},
               {"normalization", from.normalisation_name},
               {"first_weights", from.first_weights}};
  if (from.normalisation) {
    json["mean"] = from.normalisation->mean;
    json["deviation"] = from.normalisation->deviation;
  }
  if (from.kept) {
    json["max_ckpts_to_keep"] = *from.kept;
  }
  return json.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Provenance read_provenance(const std::string& text) {
  try {
    const Json json = parse_json(text);
    Provenance from{.data = json.at("data"),
                    .class_names = json.at("class_names"),
                    .normalisation_name = json.at("normalization"),
                    .first_weights = json.at("first_weights")};
    if (json.contains("mean")) {
      from.normalisation = {json["mean"], json.at("deviation")};
    }
    if (json.contains("max_ckpts_to_keep")) {
      from.kept = json["max_ckpts_to_keep"];
    }
    return from;
  } catch (const Json::exception& error) {
    refuse("its 'provenance' is damaged: {}", error.what());
  }
}

TextsByName progress_texts(const Checkpoint& checkpoint) {
  const auto& [step, skipped_steps, images, loss_scale, good_steps] = checkpoint.state;
  return {{"step", fmt::to_string(step)},
          {"skipped_steps", fmt::to_string(skipped_steps)},
          {"images", fmt::to_string(images)},
          {"loss_scale", fmt::to_string(loss_scale)},
          {"good_steps", fmt::to_string(good_steps)},
          {"data_group", fmt::to_string(checkpoint.place.group)},
          {"data_offset", fmt::to_string(checkpoint.place.offset)},
          {"provenance", provenance_text(checkpoint.provenance)}};
}

Checkpoint read_progress(const TextsByName& texts) {
  const auto number = [&](const char* key, double most = kMaxCheckpointCount) {
    const auto found = texts.find(key);
    const double value = found == texts.end() ? -1 : leading_number(found->second).value_or(-1);
    if (!(value >= 0 && value <= most)) {
      refuse("its '{}' is missing or out of range", key);
    }
    return value;
  };
  const auto count = [&](const char* key, double most = kMaxCheckpointCount) {
    return static_cast<int64_t>(number(key, most));
  };
  return {.state = {count("step"), count("skipped_steps", number("step")), count("images"),
                    number("loss_scale", 1e38), static_cast<int>(count("good_steps", 1e9))},
          .place = {count("data_group"), count("data_offset", kMaxCheckpointOffset)},
          .provenance = texts.contains("provenance") ? read_provenance(texts.at("provenance"))
                                                     : Provenance{}};
}

// It covers the other metadata and then the tensors, each in the order of their names.
std::string checksum_of(TextsByName metadata, const Weights& tensors) {
  metadata.erase("crc32c");
  uint32_t crc = 0;
  for (const auto& [key, text] : metadata) {
    crc = crc32c(text, crc);
  }
  for (const auto& [name, values] : tensors) {
    crc = crc32c(bytes_of(values), crc);
  }
  return fmt::format("{:08x}", crc);
}

}  // namespace

std::string first_weights_of(const Graph& graph) {
  uint32_t crc = 0;
  for (const auto& [name, values] : graph.all_values()) {
    crc = crc32c(bytes_of(*values), crc);
  }
  return graph.has_values() ? fmt::format("{:08x}", crc) : "random";
}

void write_checkpoint(const std::string& path, const Model& model, const Plan& plan,
                      const Checkpoint& checkpoint) {
  TextsByName metadata = progress_texts(checkpoint);
  metadata.insert({{"cnnbench_checkpoint", fmt::to_string(kCheckpointFormat)},
                   {"model", model_json(model)},
                   {"optimizer", to_string(plan.training.optimizer.method)}});
  metadata["crc32c"] = checksum_of(metadata, checkpoint.tensors);
  std::vector<StoredTensor> stored;
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    if (const Tensor& tensor = plan.tensors[id]; tensor.is_learned()) {
      stored.push_back({tensor.name, stored_sizes(model.graph, plan, id),
                        [&] { return std::string(bytes_of(checkpoint.tensors.at(tensor.name))); }});
    }
  }
  write_safetensors(path, metadata, stored);
}

CheckpointFile::CheckpointFile(const std::string& path)
    : metadata_(SafetensorsFile(path).metadata()) {
  if (const std::string format = text("cnnbench_checkpoint");
      format != "1" && format != fmt::to_string(kCheckpointFormat)) {
    refuse("it has the format {}, and this cnnbench reads up to format {}: use a newer release",
           quote(format), kCheckpointFormat);
  }
  head_ = read_progress(metadata_);
  head_.path = path;
  model_ = parse_model(text("model"));
  const auto* optimizer = std::ranges::find(kOptimizerNames, text("optimizer"));
  if (optimizer == kOptimizerNames.end()) {
    refuse("it has the unknown optimizer {}", quote(text("optimizer")));
  }
  optimizer_ = static_cast<UpdateMethod>(optimizer - kOptimizerNames.begin());
}

std::string CheckpointFile::text(const std::string& key) const {
  const auto found = metadata_.find(key);
  if (found == metadata_.end()) {
    refuse("it is no checkpoint of cnnbench: its metadata lack '{}'", key);
  }
  return found->second;
}

std::string CheckpointFile::mismatch(const Model& model, const Training& training) const {
  if (model_.graph != model.graph) {
    return fmt::format("it is of another model, {}{}", quote(model_.name),
                       model_.name == model.name ? " with other layers" : "");
  }
  return training.forward_only || optimizer_ == training.optimizer.method
             ? ""
             : fmt::format("it was trained with --optimizer={}", to_string(optimizer_));
}

Checkpoint CheckpointFile::read(const Graph& graph) const {
  const SafetensorsFile file(path());
  Checkpoint checkpoint = head_;
  const Plan plan = lower(graph, {.batch_size = 1, .optimizer = {optimizer_}});
  for (const Tensor& tensor : plan.tensors) {
    if (tensor.is_learned()) {
      checkpoint.tensors[tensor.name] = file.read(tensor.name, tensor.dims.size());
    }
  }
  if (checksum_of(metadata_, checkpoint.tensors) != text("crc32c")) {
    refuse("it has a bad checksum");
  }
  return checkpoint;
}

void share_checkpoint(ProcessGroup& process_group, std::optional<Checkpoint>& checkpoint) {
  const bool leads = process_group.rank() == 0;
  Json head = Json::array();
  if (leads && checkpoint) {
    head.push_back(progress_texts(*checkpoint));
    head[0]["path"] = printable(checkpoint->path);
    for (const auto& [name, values] : checkpoint->tensors) {
      head.push_back(name);
    }
  }
  head = Json::parse(process_group.broadcast(head.dump()));
  if (head.empty()) {
    return;
  }
  Checkpoint& own = leads && checkpoint ? *checkpoint : checkpoint.emplace(read_progress(head[0]));
  own.path = leads ? own.path : head[0]["path"].get<std::string>();
  for (size_t i = 1; i < head.size(); ++i) {
    std::vector<float>& values = own.tensors[head[i]];
    const std::string bytes = process_group.broadcast(std::string(bytes_of(values)));
    values.resize(bytes.size() / sizeof(float));
    std::memcpy(values.data(), bytes.data(), bytes.size());
  }
}

}  // namespace cnnbench
