#pragma once

#include <array>

#include "data/resident/data_set.h"
#include "data/streamed/folder_source.h"

namespace cnnbench {

// What --data_dir holds. A small data set is read at once. Shards and folders of images are only
// found here, and are streamed later.
class DataFolder {
 public:
  // Refuses a folder with no data set, and says what it holds instead.
  explicit DataFolder(const std::string& folder);

  // Refuses images that are not sorted into classes.
  void require_classes() const;

  const std::string& path() const { return path_; }
  const std::optional<DataSet>& resident() const { return resident_; }
  // Lists the files of the data set, except for those in folders of images.
  std::vector<std::string> files() const;

  // Returns "mnist", "cifar10", "tfrecords" or "folders".
  std::string kind() const;
  // Whether the folder holds the classes' folders itself, and so serves as either split.
  bool is_one_split() const { return parts_[0].folder == path_; }
  // Returns the folder whose folders are the classes: that of the training images if there is one.
  // It is empty if the data set has no such folders.
  const std::string& class_folder() const {
    return parts_[parts_[0].folder.empty() ? 1 : 0].folder;
  }
  bool has_training_folder() const { return !parts_[0].folder.empty() && !is_one_split(); }

  // Refuses a split that the folder lacks. The model has `outputs` classes, with these names if the
  // images are in folders. With no classes, any image in the folder counts.
  OpenedSplit open(Split split, int64_t outputs, const ClassNames& names) const;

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
