#include "data/streamed/image_source.h"

namespace cnnbench {
namespace {

class OneGroup : public ImageSource {
 public:
  OneGroup(std::shared_ptr<const ImageGroup> group, const ImageSet* set)
      : group_(std::move(group)), set_(set) {}

  int64_t count() const override { return group_->count(); }
  std::shared_ptr<const ImageGroup> group(int64_t, std::optional<uint64_t>) const override {
    return group_;
  }
  const ImageSet* resident_set() const override { return set_; }

 private:
  std::shared_ptr<const ImageGroup> group_;
  const ImageSet* set_;
};

class ResidentGroup : public ImageGroup {
 public:
  explicit ResidentGroup(std::shared_ptr<const ImageSet> set) : set_(std::move(set)) {}

  int64_t count() const override { return set_->count(); }
  std::string name(int64_t index) const override { return "image " + std::to_string(index + 1); }

  void read(int64_t index, Sample& sample) const override {
    const auto first = set_->bytes.begin() + index * set_->image_size();
    sample.bytes.assign(first, first + set_->image_size());
    sample.image_bytes = sample.bytes.size();
    sample.label = set_->labels[index];
  }

 private:
  std::shared_ptr<const ImageSet> set_;
};

}  // namespace

ImageSourcePointer source_of_one_group(std::shared_ptr<const ImageGroup> group) {
  return std::make_shared<OneGroup>(std::move(group), nullptr);
}

ImageSourcePointer resident_source(std::shared_ptr<const ImageSet> set) {
  const ImageSet* address = set.get();
  return std::make_shared<OneGroup>(std::make_shared<ResidentGroup>(std::move(set)), address);
}

}  // namespace cnnbench
