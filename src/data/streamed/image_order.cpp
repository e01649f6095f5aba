#include "data/streamed/image_order.h"

#include "error/error.h"
#include "kernels/shuffle.h"

namespace cnnbench {

std::shared_ptr<const ImageGroup> ImageOrder::open(int64_t group) const {
  const int64_t groups = source_->group_count();
  return source_->group(
      group % groups,
      seed_ ? std::optional(kernels::random_bits(*seed_, 2 * (group / groups))) : std::nullopt);
}

ImageOrder::Item ImageOrder::next() {
  for (int64_t empty_groups = 0; !current_ || place_.offset >= current_->count();) {
    if (current_) {
      empty_groups = current_->count() == 0 ? empty_groups + 1 : 0;
      place_ = {place_.group + 1, place_.offset - current_->count()};
    }
    if (empty_groups > 2 * source_->group_count()) {
      refuse("the shards have become empty during the run");
    }
    current_ = nullptr;
    current_ = following_.valid() ? following_.get() : open(place_.group);
    if (source_->group_count() > 1) {
      following_ = std::async(std::launch::async, &ImageOrder::open, this, place_.group + 1);
    }
  }
  const int64_t offset = place_.offset++;
  return {current_, seed_ ? kernels::shuffled(kernels::random_bits(*seed_, 2 * place_.group + 1),
                                              offset, current_->count())
                          : offset};
}

}  // namespace cnnbench
