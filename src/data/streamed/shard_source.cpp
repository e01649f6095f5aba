#include <algorithm>
#include <cmath>
#include <future>

#include "data/streamed/image_source.h"
#include "data/streamed/shard.h"
#include "data/streamed/tf_example.h"
#include "error/error.h"
#include "kernels/shuffle.h"
#include "text/words.h"

namespace cnnbench {
namespace {

// The original mixes ten shards at a time too. On ImageNet those hold 12,500 records.
constexpr int64_t kShardsPerGroup = 10;
// The records of larger training sets are not all counted, since that would read much of the disk.
constexpr double kMaxCountedBytes = 2.0 * (1 << 30);
constexpr int64_t kImageNetImages = 1'281'167;
constexpr int64_t kImageNetClasses = 1000;

class ShardGroup : public ImageGroup {
 public:
  ShardGroup(const std::vector<std::string>& paths, int64_t classes) : classes_(classes) {
    std::vector<std::future<Shard>> pending;
    pending.reserve(paths.size());
    for (const std::string& path : paths) {
      pending.push_back(std::async(std::launch::async, [&path] { return Shard(path); }));
    }
    for (std::future<Shard>& shard : pending) {
      firsts_.push_back(firsts_.back() + shards_.emplace_back(shard.get()).count());
      bytes_ += static_cast<double>(shards_.back().bytes());
    }
  }

  int64_t count() const override { return firsts_.back(); }
  double bytes() const { return bytes_; }

  std::string name(int64_t index) const override {
    const size_t shard = shard_of(index);
    return shards_[shard].name(index - firsts_[shard]);
  }

  void read(int64_t index, Sample& sample) const override {
    const size_t shard = shard_of(index);
    shards_[shard].read(index - firsts_[shard], sample.bytes);
    try {
      TfExample example = parse_tf_example(sample.bytes);
      const int64_t lowest = classes_ == kImageNetClasses ? 1 : 0;
      if (example.label < lowest || example.label >= lowest + classes_) {
        refuse("has the label {}, and the model's classes are {} to {}", example.label, lowest,
               lowest + classes_ - 1);
      }
      sample.label = static_cast<int32_t>(example.label - lowest);
      sample.image_offset = example.image.empty() ? 0 : example.image.data() - sample.bytes.data();
      sample.image_bytes = example.image.size();
      sample.boxes = std::move(example.boxes);
    } catch (const Error& error) {
      refuse("{} {}", name(index), error.what());
    }
  }

 private:
  size_t shard_of(int64_t index) const {
    return std::ranges::upper_bound(firsts_, index) - firsts_.begin() - 1;
  }

  int64_t classes_;
  std::vector<Shard> shards_;
  std::vector<int64_t> firsts_ = {0};  // the index of each shard's first record, and the count
  double bytes_ = 0;
};

class ShardSource : public ImageSource {
 public:
  ShardSource(std::vector<std::string> paths, Split split, int64_t classes)
      : paths_(std::move(paths)), classes_(classes) {
    double all_bytes = 0;
    for (const std::string& path : paths_) {
      all_bytes += static_cast<double>(os::InputFile(path).size());
    }
    const bool estimates = split == Split::kTraining && all_bytes > kMaxCountedBytes;
    double counted_bytes = 0;
    for (int64_t number = 0; number < groups_ && !(estimates && count_ > 0); ++number) {
      const ShardGroup group(paths_of(number, std::nullopt), classes);
      count_ += group.count();
      counted_bytes += group.bytes();
    }
    if (counted_bytes < all_bytes) {
      const double estimate = static_cast<double>(count_) * all_bytes / counted_bytes;
      count_ = std::abs(estimate / kImageNetImages - 1) < 0.05 ? kImageNetImages
                                                               : std::llround(estimate);
    }
  }

  int64_t count() const override { return count_; }
  int64_t group_count() const override { return groups_; }

  std::shared_ptr<const ImageGroup> group(int64_t number,
                                          std::optional<uint64_t> key) const override {
    return std::make_shared<ShardGroup>(paths_of(number, key), classes_);
  }

 private:
  std::vector<std::string> paths_of(int64_t group, std::optional<uint64_t> key) const {
    const int64_t shards = std::ssize(paths_);
    std::vector<std::string> paths;
    for (int64_t i = group * shards / groups_; i < (group + 1) * shards / groups_; ++i) {
      paths.push_back(paths_[key ? kernels::shuffled(*key, i, shards) : i]);
    }
    return paths;
  }

  std::vector<std::string> paths_;
  int64_t classes_;
  int64_t groups_ = (std::ssize(paths_) + kShardsPerGroup - 1) / kShardsPerGroup;
  int64_t count_ = 0;
};

}  // namespace

ImageSourcePointer shard_source(std::vector<std::string> paths, Split split, int64_t classes) {
  if (std::ssize(paths) <= kShardsPerGroup) {
    return source_of_one_group(std::make_shared<ShardGroup>(paths, classes));
  }
  return std::make_shared<ShardSource>(std::move(paths), split, classes);
}

}  // namespace cnnbench
