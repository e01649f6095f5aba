#pragma once

#include <cuda_runtime_api.h>

#include <array>
#include <cstddef>

// This is the small part of NCCL 2's interface that we call. It is declared here so that a build
// needs no NCCL, and a test compares it with nccl.h.
namespace cnnbench::cuda::nccl {

// NCCL 2.9 is the first release that can be captured in a graph.
constexpr int kOldestVersion = 20900;

constexpr int kSuccess = 0;
constexpr int kFloat32 = 7;
constexpr int kSum = 0;

using Comm = struct OpaqueComm*;

struct UniqueId {
  std::array<char, 128> bytes;
};

using GetVersion = int(int* version);
using GetUniqueId = int(UniqueId* id);
using CommInitRank = int(Comm* comm, int size, UniqueId id, int rank);
using CommDestroy = int(Comm comm);
using CommGetAsyncError = int(Comm comm, int* error);
using AllReduce = int(const void* from, void* to, size_t count, int type, int operation, Comm comm,
                      cudaStream_t stream);
using GetErrorString = const char*(int error);
using GetLastError = const char*(Comm comm);

}  // namespace cnnbench::cuda::nccl
