#pragma once

#include <array>

#include "data/resident/data_set.h"
#include "data/streamed/image_source.h"

namespace cnnbench {

// What --data_dir holds. A small data set is read at once. Shards and folders of images are only
// found here, and are streamed later.
class DataFolder {
 public:
  // Refuses a folder with no data set, and says what it holds instead.
  explicit DataFolder(const std::string& folder);

  const std::string& path() const { return path_; }
  const std::optional<DataSet>& resident() const { return resident_; }
  // Lists the files of the data set, except for those in folders of images.
  std::vector<std::string> files() const;

  // Refuses a split that the folder lacks. `classes` is the number that the model has.
  ImageSourcePointer open(Split split, int64_t classes) const;

 private:
  struct Part {
    std::vector<std::string> shards;
    std::string folder;
  };

  std::string path_;
  std::optional<DataSet> resident_;
  std::array<Part, 2> parts_;  // by Split
};

}  // namespace cnnbench
