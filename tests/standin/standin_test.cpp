// Shows that the stand-in's runtime accepts right code, and that each rule and shuffle can fail.
#include <cmath>

#include "fixture.h"

namespace standin {
namespace {

constexpr int kSeeds = 40;

template <typename... Params, typename... Args>
cudaError_t launch(void (*kernel)(Params...), dim3 grid, dim3 block, cudaStream_t stream,
                   Args... args) {
  const cudaLaunchConfig_t config{grid, block, 0, stream, nullptr, 0};
  return cudaLaunchKernelEx(&config, kernel, args...);
}

cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
  return stream;
}

cudaEvent_t record(cudaStream_t stream, unsigned flags = cudaEventRecordDefault) {
  cudaEvent_t event = nullptr;
  cudaEventCreateWithFlags(&event, cudaEventDefault);
  cudaEventRecordWithFlags(event, stream, flags);
  return event;
}

void follow(cudaStream_t later, cudaStream_t earlier) {
  cudaStreamWaitEvent(later, record(earlier));
}

template <typename Body>
cudaError_t capture(cudaStream_t stream, cudaGraphExec_t* executable, const Body& body) {
  cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal);
  body();
  cudaGraph_t graph = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &graph);
  return status == cudaSuccess ? cudaGraphInstantiateWithFlags(executable, graph) : status;
}

template <typename Trial>
int failing_seeds(const Trial& succeeds) {
  int failures = 0;
  for (int seed = 0; seed < kSeeds; ++seed) {
    reset({}, seed);
    failures += succeeds(seed) ? 0 : 1;
    EXPECT_EQ(violations(), std::vector<std::string>{});
  }
  return failures;
}

__global__ void __launch_bounds__(512) block_sum(float* sums, float addend, bool barrier) {
  __shared__ float warp_sums[16];  // NOLINT: shared memory is a C array
  float sum = static_cast<float>(threadIdx.x) + addend;
  for (int lanes = 16; lanes > 0; lanes /= 2) {
    sum += __shfl_xor_sync(~0U, sum, lanes);
  }
  warp_sums[threadIdx.x / 32] = sum;
  if (barrier) {
    __syncthreads();
  }
  if (threadIdx.x == 0) {
    sums[blockIdx.x] = 0;
    for (unsigned warp = 0; warp < blockDim.x / 32; ++warp) {
      sums[blockIdx.x] += warp_sums[warp];
    }
  }
}

__global__ void increment(float* to, const float* from) {
  *to = *from + 1;
}

__global__ void note_order(unsigned* order) {
  order[1 + atomicAdd(order, 1)] = blockIdx.x;
}

__global__ void half_at_barrier() {
  if (threadIdx.x % 2 == 0) {
    __syncthreads();
  }
}

__global__ void half_at_shuffle() {
  if (threadIdx.x % 2 == 0) {
    __shfl_xor_sync(~0U, 1, 1);
  }
  __syncthreads();
}

bool sums_rightly(int addend, bool barrier) {
  float* sums = upload({0, 0});
  launch(block_sum, 2, 512, nullptr, sums, addend, barrier);
  return download(sums, 2) == Floats(2, static_cast<float>(511 * 256 + 512 * addend));
}

TEST_F(Standin, MissingBarrierGivesWrongNumbers) {
  EXPECT_EQ(failing_seeds([](int seed) { return sums_rightly(seed, true); }), 0);
  EXPECT_GT(failing_seeds([](int seed) { return sums_rightly(seed, false); }), kSeeds / 2);
}

TEST_F(Standin, BlocksRunInShuffledOrder) {
  const auto in_order = [](int) {
    unsigned* order = upload(std::vector<unsigned>(5));
    launch(note_order, 4, 1, nullptr, order);
    return download(order, 5) == std::vector<unsigned>{4, 0, 1, 2, 3};
  };
  EXPECT_GT(failing_seeds(in_order), kSeeds / 2);
}

TEST_F(Standin, DivergenceFaultsTheDevice) {
  for (const auto kernel : {half_at_barrier, half_at_shuffle}) {
    reset();
    EXPECT_EQ(launch(kernel, 1, 64, nullptr), cudaSuccess);
    EXPECT_EQ(cudaStreamSynchronize(nullptr), cudaErrorLaunchFailure);
    EXPECT_EQ(violations().size(), 1);
  }
}

TEST_F(Standin, BadLaunchesAreRefused) {
  float host = 0;
  EXPECT_EQ(launch(half_at_barrier, 1, {64, 32}, nullptr), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(half_at_barrier, {1, 65536}, 1, nullptr), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(half_at_barrier, 0, 1, nullptr), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(increment, 1, 1, nullptr, &host, &host), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaErrorIllegalAddress);
  EXPECT_EQ(cudaGetLastError(), cudaSuccess);
}

// The side branch reads what the main one writes.
bool branches_agree(bool depends, bool captured) {
  float* values = upload({0, 0, 0});
  cudaStream_t main = new_stream();
  cudaStream_t side = new_stream();
  const auto step = [&] {
    follow(side, main);
    launch(increment, 1, 1, main, values + 1, values);
    if (depends) {
      follow(side, main);
    }
    launch(increment, 1, 1, side, values + 2, values + 1);
    follow(main, side);
  };
  if (cudaGraphExec_t graph = nullptr; captured) {
    capture(main, &graph, step);
    cudaGraphLaunch(graph, main);
  } else {
    step();
  }
  return download(values, 3, main) == Floats{0, 1, 2};
}

TEST_F(Standin, MissingDependencyGivesWrongNumbers) {
  for (const bool captured : {false, true}) {
    EXPECT_EQ(failing_seeds([&](int) { return branches_agree(true, captured); }), 0);
    EXPECT_GT(failing_seeds([&](int) { return branches_agree(false, captured); }), kSeeds / 4);
  }
}

TEST_F(Standin, PinnedCopyRunsOnlyWhenAwaited) {
  void* pinned = nullptr;
  cudaHostAlloc(&pinned, sizeof(float), cudaHostAllocMapped);
  cudaMemcpyAsync(pinned, upload({7}), sizeof(float), cudaMemcpyDeviceToHost);
  EXPECT_EQ(cudaStreamQuery(nullptr), cudaErrorNotReady);
  EXPECT_TRUE(std::isnan(*static_cast<float*>(pinned)));
  EXPECT_EQ(cudaStreamQuery(nullptr), cudaSuccess);
  EXPECT_EQ(*static_cast<float*>(pinned), 7);
}

TEST_F(Standin, CopiesStayInsideTheirAllocationAndDirection) {
  float* device = upload({1, 2});
  Floats host(3);
  EXPECT_EQ(cudaMemcpyAsync(host.data(), device, 12, cudaMemcpyDeviceToHost),
            cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemcpyAsync(host.data(), device, 8, cudaMemcpyHostToDevice), cudaErrorInvalidValue);
  EXPECT_EQ(cudaMemsetAsync(host.data(), 0, 4), cudaErrorInvalidValue);
  EXPECT_EQ(violations().size(), 3);
}

#ifdef __SANITIZE_ADDRESS__
TEST_F(Standin, SanitizerSeesHostAccessAndKernelOverrun) {
  float* device = upload({1});
  EXPECT_DEATH(*static_cast<volatile float*>(device) = 0, "AddressSanitizer");
  launch(increment, 1, 1, nullptr, device + 1, device);
  EXPECT_DEATH(cudaStreamSynchronize(nullptr), "heap-buffer-overflow");
}
#endif

TEST_F(Standin, IllegalCallsSpoilACapture) {
  cudaStream_t main = new_stream();
  cudaEvent_t outside = record(main);
  cudaGraphExec_t graph = nullptr;
  void* memory = nullptr;
  constexpr cudaError_t kSpoiled = cudaErrorStreamCaptureInvalidated;
  EXPECT_EQ(capture(main, &graph, [&] { cudaMalloc(&memory, 4); }), kSpoiled);
  EXPECT_EQ(capture(main, &graph, [&] { cudaStreamSynchronize(main); }), kSpoiled);
  EXPECT_EQ(capture(main, &graph, [&] { cudaEventQuery(record(main)); }), kSpoiled);
  EXPECT_EQ(capture(main, &graph, [&] { cudaStreamWaitEvent(main, outside); }), kSpoiled);
  const auto fork_only = [&] {
    cudaStream_t side = new_stream();
    follow(side, main);
    launch(half_at_barrier, 1, 1, side);
  };
  EXPECT_EQ(capture(main, &graph, fork_only), cudaErrorStreamCaptureUnjoined);
  EXPECT_EQ(violations().size(), 5);
}

TEST_F(Standin, BranchesOverlapBetweenExternalEvents) {
  cudaStream_t main = new_stream();
  cudaStream_t side = new_stream();
  cudaEvent_t start = nullptr;
  cudaEvent_t end = nullptr;
  cudaGraphExec_t graph = nullptr;
  capture(main, &graph, [&] {
    start = record(main, cudaEventRecordExternal);
    follow(side, main);
    launch(half_at_barrier, 1, 1, main);
    launch(half_at_barrier, 1, 1, side);
    follow(main, side);
    end = record(main, cudaEventRecordExternal);
  });
  cudaGraphLaunch(graph, main);
  float ms = 0;
  EXPECT_EQ(cudaEventElapsedTime(&ms, start, end), cudaErrorNotReady);
  cudaStreamSynchronize(main);
  EXPECT_EQ(cudaEventElapsedTime(&ms, start, end), cudaSuccess);
  EXPECT_NEAR(ms, 0.02, 0.001);
}

TEST_F(Standin, AllocationsFailWhenToldOrTooLarge) {
  faults().failed_allocation = 2;
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, 4), cudaSuccess);
  EXPECT_EQ(cudaMalloc(&memory, 4), cudaErrorMemoryAllocation);
  EXPECT_EQ(cudaMalloc(&memory, Card{}.memory_bytes), cudaErrorMemoryAllocation);
  EXPECT_EQ(live_objects().at("device memory"), 1);
  EXPECT_EQ(cudaFree(memory), cudaSuccess);
  EXPECT_TRUE(live_objects().empty() && violations().empty());
}

TEST_F(Standin, GraphLaunchesHangOrLoseTheDeviceWhenTold) {
  float* memory = upload({0});
  cudaStream_t main = new_stream();
  cudaGraphExec_t graph = nullptr;
  faults().capture_fails = true;
  EXPECT_EQ(capture(main, &graph, [] {}), cudaErrorStreamCaptureInvalidated);
  faults() = {.device_lost_at_graph_launch = 2, .hang_at_graph_launch = 1};
  EXPECT_EQ(capture(main, &graph, [] {}), cudaSuccess);
  cudaGraphLaunch(graph, main);
  EXPECT_EQ(cudaStreamQuery(main), cudaErrorNotReady);
  EXPECT_EQ(cudaStreamQuery(main), cudaErrorNotReady);
  EXPECT_TRUE(violations().empty());
  EXPECT_EQ(cudaFree(memory), cudaErrorLaunchTimeout);
  EXPECT_EQ(violations().size(), 1);
  EXPECT_EQ(cudaGraphLaunch(graph, main), cudaSuccess);
  EXPECT_EQ(cudaStreamQuery(main), cudaErrorLaunchFailure);
  EXPECT_EQ(cudaGetLastError(), cudaErrorLaunchFailure);
  EXPECT_EQ(cudaGetLastError(), cudaErrorLaunchFailure);
}

}  // namespace
}  // namespace standin
