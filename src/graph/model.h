#pragma once

#include <string>

#include "graph/graph.h"
#include "graph/schedule.h"

namespace cnnbench {

constexpr int kMaxBatchSize = 1 << 20;

// A classifier with its training defaults. Its last layer feeds softmax cross-entropy.
struct Model {
  std::string name;
  std::string data_name = "custom";
  int default_batch_size = 32;
  Schedule learning_rate{};
  Graph graph{};
  int image_size = 0;  // set if the graph was rescaled from the model's own size
  // These describe an imported model.
  bool is_from_pytorch = false;
  bool takes_bytes = false;  // its input is of whole numbers
  std::vector<std::string> notes{};
  std::vector<std::string> data_files{};

  int64_t classes() const { return graph.layers().back().output.channels; }

  // The number of training images in the data set that the model is made for.
  int64_t epoch_images() const {
    return data_name == "cifar10" ? 50000 : (data_name == "mnist" ? 60000 : 1281167);
  }

  bool operator==(const Model&) const = default;
};

}  // namespace cnnbench
