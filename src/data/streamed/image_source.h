#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/image_set.h"

// Where a pipeline's images come from. Any number of threads may use these classes at once.
namespace cnnbench {

constexpr size_t kMaxEncodedBytes = size_t{64} << 20;  // of one record or image file

// A box around an object, in fractions of the image's height and width.
struct Box {
  float top, left, bottom, right;
};

// One image as it is stored. A reader reuses its buffers.
struct Sample {
  std::string name;  // its file and record, for messages
  std::string bytes;
  size_t image_offset = 0;  // where the image lies in `bytes`
  size_t image_bytes = 0;
  int32_t label = 0;
  std::vector<Box> boxes;

  std::string_view image() const {
    return std::string_view(bytes).substr(image_offset, image_bytes);
  }
};

// A group is a part of a data set whose index is in memory, so its images can be read in any order.
class ImageGroup {
 public:
  virtual ~ImageGroup() = default;

  virtual int64_t count() const = 0;
  // Returns a text that no other image of the source has.
  virtual std::string name(int64_t index) const = 0;
  // Sets everything but the sample's name. It refuses a damaged record or a label out of range.
  virtual void read(int64_t index, Sample& sample) const = 0;
};

class ImageSource {
 public:
  virtual ~ImageSource() = default;

  // For many gigabytes of training shards, this is an estimate.
  virtual int64_t count() const = 0;
  virtual int64_t group_count() const { return 1; }
  // The groups of one key hold each image once. Without a key they are in the order of the files.
  virtual std::shared_ptr<const ImageGroup> group(int64_t number,
                                                  std::optional<uint64_t> key) const = 0;

  // If the samples are plain pixels and not JPEG or PNG, this returns the set that they are from.
  virtual const ImageSet* resident_set() const { return nullptr; }
};

using ImageSourcePointer = std::shared_ptr<const ImageSource>;

ImageSourcePointer source_of_one_group(std::shared_ptr<const ImageGroup> group);
ImageSourcePointer resident_source(std::shared_ptr<const ImageSet> set);

enum class Split { kTraining, kValidation };

// ImageNet's labels run from 1 to 1000. A model with 1000 classes has no background class, so its
// labels are one less.
ImageSourcePointer shard_source(std::vector<std::string> paths, Split split, int64_t classes);

}  // namespace cnnbench
