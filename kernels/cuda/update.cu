#include "kernels/cuda/block.cuh"
#include "kernels/cuda/pack.cuh"

namespace cnnbench::kernels::cuda {
namespace {

constexpr int kWide = 4;

template <int kCount>
struct Width {
  static constexpr int kValues = kCount;
};

// Calls body(Width{}, index) for this thread's whole packs of a chunk, then for a value left over.
template <class Body>
CNNBENCH_DEVICE void for_each_pack(const Chunk& chunk, const Body& body) {
  const unsigned packs = chunk.count / kWide;
  for (unsigned pack = threadIdx.x; pack < packs; pack += kThreads) {
    body(Width<kWide>{}, pack);
  }
  if (const unsigned i = packs * kWide + threadIdx.x; i < static_cast<unsigned>(chunk.count)) {
    body(Width<1>{}, i);
  }
}

template <class T, int kWidth>
CNNBENCH_DEVICE Floats<kWidth> load_gradients(const Chunk& chunk, unsigned index) {
  return chunk.narrow_gradients ? load_floats<T, kWidth>(chunk.gradients, index)
                                : load_floats<float, kWidth>(chunk.gradients, index);
}

template <class T>
__global__ void __launch_bounds__(kThreads) overflow_kernel(Pdl pdl, Update a) {
  pdl.wait_for_previous_kernel();
  const Chunk chunk = a.chunks[blockIdx.x];
  float poison = 0;
  for_each_pack(chunk, [&](auto width, unsigned index) {
    constexpr int kWidth = decltype(width)::kValues;
    const auto gradients = load_gradients<T, kWidth>(chunk, index);
    CNNBENCH_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      poison += gradients[i] * 0;
    }
  });
  if (isnan(poison)) {
    atomicOr(&a.control->overflowed, 1);
  }
}

template <class T, Method kMethod>
__global__ void __launch_bounds__(kThreads) update_kernel(Pdl pdl, Update a) {
  pdl.wait_for_previous_kernel();
  constexpr bool kHasFirst = kMethod != Method::kSgd;
  constexpr bool kHasSecond = kMethod == Method::kRmsProp || kMethod == Method::kAdam;
  const Chunk chunk = a.chunks[blockIdx.x];
  const bool writes = a.control->overflowed == 0 && a.control->frozen == 0;
  const float rate = a.control->rate * a.control->rate_correction;
  const float unscale = 1 / a.control->loss_scale;
  UpdateRule rule = a.rule;
  rule.weight_decay = chunk.decays ? rule.weight_decay : 0;
  float squares = 0;
  for_each_pack(chunk, [&](auto width, unsigned index) {
    constexpr int kWidth = decltype(width)::kValues;
    const auto gradients = load_gradients<T, kWidth>(chunk, index);
    auto weights = load_floats<float, kWidth>(chunk.weights, index);
    auto first =
        kHasFirst ? load_floats<float, kWidth>(chunk.first_moments, index) : Floats<kWidth>{};
    auto second =
        kHasSecond ? load_floats<float, kWidth>(chunk.second_moments, index) : Floats<kWidth>{};
    CNNBENCH_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      squares += weights[i] * weights[i];
      weights[i] =
          updated<kMethod>(rule, rate, weights[i], gradients[i] * unscale, first[i], second[i]);
    }
    if (!writes) {
      return;
    }
    store(chunk.weights, index, narrow<float>(weights));
    if (chunk.narrow_weights != nullptr) {
      store(chunk.narrow_weights, index, narrow<T>(weights));
    }
    if (kHasFirst) {
      store(chunk.first_moments, index, narrow<float>(first));
    }
    if (kHasSecond) {
      store(chunk.second_moments, index, narrow<float>(second));
    }
  });
  squares = block_sum(squares);
  if (threadIdx.x == 0) {
    a.squares[blockIdx.x] = chunk.decays ? squares : 0;
  }
}

}  // namespace

cudaError_t find_overflow(const Update& update, Queue queue) {
  return with_type(update.narrow, [&](auto type) {
    return launch(overflow_kernel<decltype(type)>, {update.chunk_count, kThreads}, queue, update);
  });
}

cudaError_t update(const Update& update, Queue queue) {
  return with_type(update.narrow, [&](auto type) {
    using T = decltype(type);
    void (*const kernels[])(Pdl, Update) = {
        update_kernel<T, Method::kSgd>, update_kernel<T, Method::kMomentum>,
        update_kernel<T, Method::kRmsProp>, update_kernel<T, Method::kAdam>};
    return launch(kernels[static_cast<int>(update.rule.method)], {update.chunk_count, kThreads},
                  queue, update);
  });
}

}  // namespace cnnbench::kernels::cuda
