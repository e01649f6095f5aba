#include "kernels/cuda/block.cuh"
#include "kernels/cuda/positions.cuh"

namespace cnnbench::kernels::cuda {
namespace {

// Returns the loss of this block's image, and its label's rank among the logits, with ties in class
// order.
template <class T>
CNNBENCH_DEVICE float2 score_image(const Loss& a) {
  const unsigned first = blockIdx.x * a.images.padded_channels;
  const auto classes = static_cast<unsigned>(a.images.channels);
  const bool has_label = a.labels[blockIdx.x] >= 0;
  const auto label = static_cast<unsigned>(has_label ? a.labels[blockIdx.x] : 0);
  const auto logit = [&](unsigned c) { return load_float<T>(a.logits, first + c); };
  const float own = logit(label);
  float largest = own;
  float rank = 0;
  for (unsigned c = threadIdx.x; c < classes; c += blockDim.x) {
    largest = fmaxf(largest, logit(c));
    rank += logit(c) > own || (logit(c) == own && c < label) ? 1 : 0;
  }
  largest = block_reduce(largest, [](float x, float y) { return fmaxf(x, y); });
  float sum = 0;
  for (unsigned c = threadIdx.x; c < classes; c += blockDim.x) {
    sum += expf(logit(c) - largest);
  }
  sum = block_sum(sum);
  const float scale = has_label ? a.control->loss_scale / a.images.count : 0;
  const unsigned gradients = a.dlogits != nullptr ? a.images.padded_channels : 0;
  for (unsigned c = threadIdx.x; c < gradients; c += blockDim.x) {
    const float probability = c < classes ? expf(logit(c) - largest) / sum : 0;
    store_float<T>(a.dlogits, first + c, scale * (probability - (c == label ? 1 : 0)));
  }
  rank = block_sum(rank);
  return has_label ? float2{logf(sum) + (largest - own), rank} : float2{0, 5};
}

template <class T>
__global__ void __launch_bounds__(kThreads) loss_kernel(Pdl pdl, Loss a, Reduction reduction) {
  pdl.wait_for_previous_kernel();
  auto* scores = static_cast<float2*>(reduction.partials);
  const float2 score = score_image<T>(a);
  if (threadIdx.x == 0) {
    scores[blockIdx.x] = score;
  }
  if (!is_last_block(reduction.tickets, gridDim.x)) {
    return;
  }
  float total = 0;
  float top_1 = 0;
  float top_5 = 0;
  for (unsigned image = threadIdx.x; image < gridDim.x; image += blockDim.x) {
    const float2 other = __ldcg(&scores[image]);
    total += other.x;
    top_1 += other.y < 1 ? 1 : 0;
    top_5 += other.y < 5 ? 1 : 0;
  }
  total = block_sum(total);
  top_1 = block_sum(top_1);
  top_5 = block_sum(top_5);
  if (threadIdx.x == 0) {
    a.loss[0] = total / gridDim.x + (a.earlier != nullptr ? *a.earlier : 0);
  }
  if (threadIdx.x == 0 && a.accuracy != nullptr) {
    a.accuracy[0] = top_1 / gridDim.x;
    a.accuracy[1] = top_5 / gridDim.x;
  }
}

constexpr int kErrorBlocksPerSm = 8;

// The padding of both inputs is zero, so it adds nothing to the loss and gets a zero gradient.
template <class P>
__global__ void __launch_bounds__(kThreads)
    squared_error_kernel(Pdl pdl, SquaredError a, Reduction reduction) {
  pdl.wait_for_previous_kernel();
  using T = typename P::Type;
  const float share = __fdividef(1, static_cast<float>(a.images.rows()) * a.images.channels);
  const float scale = 2 * share * a.control->loss_scale;
  float squares = 0;
  for (unsigned i = thread_number(); i < a.images.size() / P::kWidth; i += gridDim.x * kThreads) {
    auto errors = load_floats<T, P::kWidth>(a.y, i);
    const auto targets = load_floats<T, P::kWidth>(a.target, i);
    CNNBENCH_UNROLL
    for (int k = 0; k < P::kWidth; ++k) {
      const float error = errors[k] - targets[k];
      squares += error * error;
      errors[k] = scale * error;
    }
    if (a.dy != nullptr) {
      store(a.dy, i, narrow<T>(errors));
    }
  }
  squares = block_sum(squares);
  auto* of_blocks = static_cast<float*>(reduction.partials);
  if (threadIdx.x == 0) {
    of_blocks[blockIdx.x] = squares;
  }
  if (!is_last_block(reduction.tickets, gridDim.x)) {
    return;
  }
  float total = 0;
  for (unsigned block = threadIdx.x; block < gridDim.x; block += kThreads) {
    total += __ldcg(&of_blocks[block]);
  }
  total = block_sum(total);
  if (threadIdx.x == 0) {
    a.loss[0] = total * share + (a.earlier != nullptr ? *a.earlier : 0);
  }
}

}  // namespace

size_t loss_partial_bytes(const Images& images) {
  return images.count * sizeof(float2);
}

cudaError_t loss(const Loss& loss, const Reduction& reduction, Queue queue) {
  const int warps = std::min<int>(divide_up(loss.images.channels, kWarp), kThreads / kWarp);
  return with_type(loss.images.element, [&](auto type) {
    return launch(loss_kernel<decltype(type)>, {loss.images.count, warps * kWarp}, queue, loss,
                  reduction);
  });
}

size_t squared_error_partial_bytes(int sm_count) {
  return sizeof(float) * kErrorBlocksPerSm * sm_count;
}

cudaError_t squared_error(const SquaredError& error, const Reduction& reduction, Queue queue) {
  const Images& images = error.images;
  const bool whole_packs = images.size() % pack_width(images.element) == 0;
  return with_packing(images.element, whole_packs, [&](auto packing) {
    const unsigned blocks =
        std::min<unsigned>(divide_up(images.size() / decltype(packing)::kWidth, kThreads),
                           kErrorBlocksPerSm * queue.sm_count);
    return launch(squared_error_kernel<decltype(packing)>, {blocks, kThreads}, queue, error,
                  reduction);
  });
}

}  // namespace cnnbench::kernels::cuda
