#pragma once

#include <memory>
#include <optional>
#include <string>

#include "data/image_set.h"

namespace cnnbench {

// A data set that is small enough to be held in memory.
struct DataSet {
  std::string folder;
  std::string name;     // the data set's format: mnist or cifar10
  int64_t classes = 0;  // the largest label plus one
  // Both sets carry the mean and the standard deviation of the training images.
  std::shared_ptr<const ImageSet> train{};
  std::shared_ptr<const ImageSet> test{};
  std::vector<std::string> files{};  // those that were read
};

// Reads MNIST's four IDX files, gzipped or not, or CIFAR-10's six batches. Returns nothing if the
// folder has neither. A refusal names the file and the cause.
std::optional<DataSet> read_data_set(const std::string& folder);

}  // namespace cnnbench
