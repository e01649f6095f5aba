#pragma once

#include <string>
#include <vector>

#include "data/image_set.h"

namespace cnnbench {

// The limit applies to the training set and to the test set. A device holds a whole set in memory.
constexpr int64_t kMaxImageSetBytes = int64_t{1} << 30;
constexpr int64_t kMaxPickleBytes = int64_t{256} << 20;

ImageSet read_idx_files(const std::string& images_path, const std::string& labels_path);

enum class CifarVersion { kBinary, kPython };
ImageSet read_cifar_files(const std::vector<std::string>& paths, CifarVersion version);

}  // namespace cnnbench
