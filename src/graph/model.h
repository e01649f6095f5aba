#pragma once

#include <string>

#include "graph/graph.h"
#include "graph/schedule.h"
#include "settings/settings.h"

namespace cnnbench {

constexpr int kMaxBatchSize = 1 << 20;

// A network with its training defaults.
struct Model {
  std::string name;
  std::string data_name = "custom";
  int default_batch_size = 32;
  Schedule learning_rate{};
  Graph graph{};
  ImageSize image_size{};  // set if the graph was rescaled from the model's own size
  // These describe an imported model.
  bool is_from_pytorch = false;
  bool takes_bytes = false;  // its input is of whole numbers
  std::vector<std::string> notes{};
  std::string training_note{};  // it does not bear on inference
  std::vector<std::string> data_files{};

  // The number of training images in the data set that the model is made for.
  int64_t epoch_images() const {
    const std::map<std::string, int64_t> counts = {
        {"cifar10", 50'000}, {"mnist", 60'000}, {"coco", 118'287}};
    return counts.contains(data_name) ? counts.at(data_name) : 1'281'167;
  }

  bool operator==(const Model&) const = default;
};

}  // namespace cnnbench
