#pragma once

#include <future>

#include "data/streamed/image_source.h"

namespace cnnbench {

// A place in the endless order of a source's images.
struct DataPlace {
  int64_t group = 0;  // counted through all epochs
  int64_t offset = 0;
};

// Goes through a source for ever. With a seed, each epoch deals the shards into new groups, and
// each group is shuffled. Without one, the images come in the order of the files.
class ImageOrder {
 public:
  struct Item {
    std::shared_ptr<const ImageGroup> group;
    int64_t index;
  };

  ImageOrder(ImageSourcePointer source, std::optional<uint64_t> seed, DataPlace start)
      : source_(std::move(source)), seed_(seed), place_(start) {}

  DataPlace place() const { return place_; }
  void skip(int64_t images) { place_.offset += images; }
  Item next();

 private:
  std::shared_ptr<const ImageGroup> open(int64_t group) const;

  ImageSourcePointer source_;
  std::optional<uint64_t> seed_;
  DataPlace place_;
  std::shared_ptr<const ImageGroup> current_;
  // The next group is indexed while the current one is read.
  std::future<std::shared_ptr<const ImageGroup>> following_;
};

}  // namespace cnnbench
