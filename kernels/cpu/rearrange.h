#pragma once

#include "kernels/cpu/slices.h"

// These kernels shuffle channels, pad or crop pixels, and move values between channels and pixels.
namespace cnnbench::kernels::cpu {
namespace {

// Each block of x that has channels for a block of y is permuted and blended into it.
template <class T>
void run(const Shuffle<Images>& a) {
  const int64_t elements = a.images.pixels() * kLanes;
  for_each_plane(a.images, [&](int64_t image, int64_t block) {
    const Ints channels = lane_numbers() + static_cast<int32_t>(block * kLanes);
    const Ints sources = channels % a.groups * (a.images.channels / a.groups) + channels / a.groups;
    T* y = static_cast<T*>(a.y) + vector_at(a.images, image, block, 0);
    Ints waiting = real_lanes(a.images, block);
    for (int lane = 0; lane < kLanes; ++lane) {
      if (waiting[lane] == 0) {
        continue;
      }
      const int source = sources[lane] / kLanes;
      const Ints taken = waiting & (sources / kLanes == source);
      const Ints lanes = sources % kLanes;
      const T* x = static_cast<const T*>(a.x) + vector_at(a.images, image, source, 0);
      for (int64_t i = 0; i < elements; i += kLanes) {
        store(y + i, taken ? permute(load(x + i), lanes) : (lane > 0 ? load(y + i) : Floats{}));
      }
      waiting &= ~taken;
    }
  });
}

template <class T>
void run(const Pad<Images>& a) {
  for_each_plane(a.out, [&](int64_t image, int64_t block) {
    const T* x = static_cast<const T*>(a.x) + vector_at(a.in, image, block, 0);
    T* y = static_cast<T*>(a.y) + vector_at(a.out, image, block, 0);
    for (int64_t h = -a.top; h < a.out.height - a.top; ++h) {
      for (int64_t w = -a.left; w < a.out.width - a.left; ++w, y += kLanes) {
        const bool is_inside = h >= 0 && h < a.in.height && w >= 0 && w < a.in.width;
        store(y, is_inside ? load(x + (h * a.in.width + w) * kLanes) : Floats{});
      }
    }
  });
}

template <class T>
void phases(const Phases& arguments) {
  for_each_plane(arguments.parts, [a = arguments](int64_t image, int64_t block) {
    const int count = a.dilation_height * a.dilation_width;
    const auto phase = static_cast<int>(image % count);
    T* plane = static_cast<T*>(a.whole_values) + vector_at(a.whole, image / count, block, 0);
    T* part = static_cast<T*>(a.part_values) + vector_at(a.parts, image, block, 0);
    for (int64_t i = 0; i < a.parts.height; ++i) {
      const int64_t h = i * a.dilation_height + phase / a.dilation_width;
      for (int64_t j = 0; j < a.parts.width; ++j, part += kLanes) {
        const int64_t w = j * a.dilation_width + phase % a.dilation_width;
        if (h < a.whole.height && w < a.whole.width) {
          T* own = plane + (h * a.whole.width + w) * kLanes;
          std::memcpy(a.joins ? own : part, a.joins ? part : own, kLanes * sizeof(T));
        } else if (!a.joins) {
          store(part, Floats{});
        }
      }
    }
  });
}

// This makes a vector whose lanes come from up to kLanes other vectors, at fixed distances.
class LaneGather {
 public:
  // `element` is the distance from the address that `read` is given.
  void take(int lane, int64_t element) {
    const int64_t first = element / kLanes * kLanes;
    int i = 0;
    while (i < count_ && sources_[i].first != first) {
      ++i;
    }
    if (i == count_) {
      sources_[count_++] = {first, Ints{}, Ints{}};
    }
    sources_[i].lanes[lane] = static_cast<int32_t>(element - first);
    sources_[i].taken[lane] = -1;
  }

  template <class T>
  CNNBENCH_PORTABLE Floats read(const T* x) const {
    Floats values{};
    for (int i = 0; i < count_; ++i) {
      const Source& source = sources_[i];
      values = source.taken ? permute(load(x + source.first), source.lanes) : values;
    }
    return values;
  }

 private:
  struct Source {
    int64_t first;
    Ints lanes, taken;
  };
  Source sources_[kLanes];
  int count_ = 0;
};

// Writes one plane of y: all of it if y is the deep image, and otherwise the pixels at one place of
// the blocks.
template <class T>
void move_plane(const MoveBlocks<Images> a, int64_t image, int64_t block, int place) {
  const Images& deep = a.to_space ? a.in : a.out;
  const int wide_channels = (a.to_space ? a.out : a.in).channels;
  const int64_t wide_width = int64_t{deep.width} * a.block_width;
  const auto pixel_of = [&](int at) {
    return at / a.block_width * wide_width + at % a.block_width;
  };
  const auto element_of = [&](int c, int64_t pixel) {
    return vector_at(a.in, image, c / kLanes, pixel) + c % kLanes;
  };
  LaneGather gather;
  for (int lane = 0; lane < kLanes && block * kLanes + lane < a.out.channels; ++lane) {
    const auto c = static_cast<int>(block * kLanes + lane);
    const int places = a.block_height * a.block_width;
    gather.take(lane, a.to_space ? element_of(c * a.channel_step + place * a.place_step, 0)
                                 : element_of(c / a.channel_step % wide_channels,
                                              pixel_of(c / a.place_step % places)));
  }
  const T* x = static_cast<const T*>(a.x);
  T* y = static_cast<T*>(a.y) + vector_at(a.out, image, block, pixel_of(place));
  for (int64_t h = 0; h < deep.height; ++h) {
    for (int64_t w = 0; w < deep.width; ++w) {
      const int64_t in_deep = (h * deep.width + w) * kLanes;
      const int64_t in_wide = (h * a.block_height * wide_width + w * a.block_width) * kLanes;
      store(y + (a.to_space ? in_wide : in_deep),
            gather.read(x + (a.to_space ? in_deep : in_wide)));
    }
  }
}

template <class T>
void run(const MoveBlocks<Images>& a) {
  const int places = a.to_space ? a.block_height * a.block_width : 1;
#pragma omp parallel for schedule(static) collapse(3)
  for (int64_t image = 0; image < a.out.count; ++image) {
    for (int64_t block = 0; block < block_count(a.out); ++block) {
      for (int place = 0; place < places; ++place) {
        move_plane<T>(a, image, block, place);
      }
    }
  }
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
