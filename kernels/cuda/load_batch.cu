#include "kernels/cuda/divisor.cuh"
#include "kernels/cuda/pack.cuh"
#include "kernels/shuffle.h"

namespace cnnbench::kernels::cuda {
namespace {

// Each block loads one image.
template <class T>
__global__ void __launch_bounds__(kThreads)
    load_batch_kernel(Pdl pdl, LoadBatch a, Divisor channels) {
  pdl.wait_for_previous_kernel();
  __shared__ uint32_t drawn;
  if (threadIdx.x == 0) {
    drawn =
        drawn_image(a.key, a.set.batch_at(a.control->step) * gridDim.x + blockIdx.x, a.set.count);
    a.labels[blockIdx.x] = a.set.labels[drawn];
  }
  __syncthreads();
  const unsigned pixels = a.images.pixels();
  const unsigned size = pixels * a.images.channels;
  const uint8_t* bytes = a.set.bytes + size_t{drawn} * size;
  const unsigned first = blockIdx.x * pixels * a.images.padded_channels;
  const float scale = 1 / a.set.deviation;
  for (unsigned i = threadIdx.x; i < size; i += kThreads) {
    unsigned pixel = i;
    const unsigned c = channels.divide(pixel);
    const unsigned at =
        a.images.channels_last ? pixel * a.images.padded_channels + c : c * pixels + pixel;
    store_float<T>(a.input, first + at, (bytes[i] - a.set.mean) * scale);
  }
}

}  // namespace

cudaError_t load_batch(const LoadBatch& batch, Queue queue) {
  return with_type(batch.images.element, [&](auto type) {
    return launch(load_batch_kernel<decltype(type)>, {batch.images.count, kThreads}, queue, batch,
                  Divisor(batch.images.channels));
  });
}

}  // namespace cnnbench::kernels::cuda
