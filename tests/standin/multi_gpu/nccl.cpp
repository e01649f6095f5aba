// A stand-in for NCCL, between processes that each have a stand-in GPU. Ranks leave their values in
// files of a shared folder. It ends the process where they break one of NCCL's rules, which the
// real one answers by hanging. STANDIN_NCCL_FAULT is "wrong_sum", "lost_link" or
// "other_version", on rank 1.
//
// Like the real one, it picks an algorithm by the size of a sum, and connects each at its first use
// unless NCCL_RUNTIME_CONNECT is 0. Connecting takes device memory. Under the fault "full_card"
// there is none left once the program has allocated anything more, as when a plan fills the card.
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "backend/cuda/nccl/nccl_api.h"
#include "os/environment.h"
#include "tests/standin/allocation.h"
#include "tests/standin/state.h"
#include "tests/standin/stream.h"

namespace nccl = cnnbench::cuda::nccl;

struct nccl::OpaqueComm {
  std::string folder;
  int size, rank;
  int64_t queued = 0;
  int64_t done = 0;
  int late_error = nccl::kSuccess;
  std::array<void*, 3> buffers{};  // for small, medium and large sums; null until connected
  int64_t expected_allocations = standin::counters().allocations;  // if only NCCL makes more
  std::shared_ptr<int> held_by_work = std::make_shared<int>();
};

namespace {

constexpr int kCudaError = 1;
constexpr int kRemoteError = 6;
constexpr size_t kBufferBytes = size_t{1} << 16;

// What all ranks must agree on. A graph's sum keeps the number that it had when it was captured, so
// `call` also shows ranks that launch different graphs, or a graph on one side only.
struct Heading {
  int64_t call;
  size_t count;
  bool operator==(const Heading&) const = default;
};

void demand(bool holds, const char* rule) {
  if (!holds) {
    std::fprintf(stderr, "stand-in NCCL: %s\n", rule);
    std::abort();
  }
}

bool has_fault(const char* fault) {
  return cnnbench::os::environment("STANDIN_NCCL_FAULT") == fault;
}

bool has_fault(const nccl::OpaqueComm& comm, const char* fault) {
  return comm.rank == 1 && has_fault(fault);
}

// The small sums are smaller than any full bucket.
size_t algorithm_for(size_t count) {
  return count < 1000 ? 0 : (count < 1000000 ? 1 : 2);
}

bool connect(nccl::OpaqueComm& comm, size_t algorithm) {
  void*& buffer = comm.buffers.at(algorithm);
  if (buffer != nullptr) {
    return true;
  }
  const bool program_has_allocated = standin::counters().allocations > comm.expected_allocations++;
  return !(program_has_allocated && has_fault(comm, "full_card")) &&
         cudaMalloc(&buffer, kBufferBytes) == cudaSuccess;
}

std::string file_of(const nccl::OpaqueComm& comm, int64_t turn, int rank) {
  return comm.folder + "/" + std::to_string(turn) + "." + std::to_string(rank);
}

void publish(const std::string& path, const Heading& heading, const void* values) {
  std::FILE* file = std::fopen((path + ".new").c_str(), "wb");
  demand(file != nullptr && std::fwrite(&heading, sizeof heading, 1, file) == 1 &&
             std::fwrite(values, sizeof(float), heading.count, file) == heading.count &&
             std::fclose(file) == 0 && std::rename((path + ".new").c_str(), path.c_str()) == 0,
         "cannot write to the shared folder");
}

std::vector<float> await_values(const std::string& path, const Heading& mine) {
  std::FILE* file = nullptr;
  while ((file = std::fopen(path.c_str(), "rb")) == nullptr) {
    usleep(500);
  }
  Heading theirs{};
  std::vector<float> values(mine.count);
  demand(std::fread(&theirs, sizeof theirs, 1, file) == 1 && theirs == mine &&
             std::fread(values.data(), sizeof(float), mine.count, file) == mine.count,
         "the ranks' collectives differ");
  std::fclose(file);
  return values;
}

void sum_over_ranks(nccl::OpaqueComm& comm, const Heading& heading, const void* from, float* to) {
  const int64_t turn = comm.done++;
  publish(file_of(comm, turn, comm.rank), heading, from);
  std::memset(to, 0, heading.count * sizeof(float));
  for (int rank = 0; rank < comm.size; ++rank) {
    const std::vector<float> values = await_values(file_of(comm, turn, rank), heading);
    for (size_t i = 0; i < values.size(); ++i) {
      to[i] += values[i];
    }
  }
  std::remove(file_of(comm, turn - 1, comm.rank).c_str());
  to[heading.count / 2] += has_fault(comm, "wrong_sum") ? 1 : 0;
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

int ncclGetVersion(int* version) {
  const bool is_odd = standin::state().card.index == 1 && has_fault("other_version");
  *version = is_odd ? 22707 : 22809;
  return nccl::kSuccess;
}

int ncclGetUniqueId(nccl::UniqueId* id) {
  std::strcpy(id->bytes.data(), "nccl-XXXXXX");  // NOLINT: it fits
  demand(mkdtemp(id->bytes.data()) != nullptr, "cannot make the shared folder");
  return nccl::kSuccess;
}

int ncclCommInitRank(nccl::Comm* comm, int size, nccl::UniqueId id, int rank) {
  *comm = new nccl::OpaqueComm{id.bytes.data(), size, rank};
  if (cnnbench::os::environment("NCCL_RUNTIME_CONNECT") == "0") {
    for (size_t algorithm = 0; algorithm < (*comm)->buffers.size(); ++algorithm) {
      if (!connect(**comm, algorithm)) {
        return kCudaError;
      }
    }
  }
  return nccl::kSuccess;
}

int ncclCommDestroy(nccl::Comm comm) {
  demand(comm->held_by_work.use_count() == 1, "a graph or a stream still holds the communicator");
  for (void* buffer : comm->buffers) {
    cudaFree(buffer);
  }
  delete comm;
  return nccl::kSuccess;
}

int ncclCommGetAsyncError(nccl::Comm comm, int* error) {
  *error = comm->late_error;
  return nccl::kSuccess;
}

const char* ncclGetErrorString(int error) {
  return error == kRemoteError ? "remote process exited or there was a network error" : "failed";
}

int ncclAllReduce(const void* from, void* to, size_t count, int type, int operation,
                  nccl::Comm comm, cudaStream_t stream) {
  demand(type == nccl::kFloat32 && operation == nccl::kSum, "it knows only sums of fp32");
  if (!connect(*comm, algorithm_for(count))) {
    return kCudaError;
  }
  return standin::library_call(__func__, kCudaError, [&] {
    demand(standin::on_device(from, count * sizeof(float)) &&
               standin::on_device(to, count * sizeof(float)),
           "the values are not all on the device");
    const Heading heading{comm->queued++, count};
    const bool hangs = heading.call > 0 && has_fault(*comm, "lost_link");
    comm->late_error = hangs ? kRemoteError : nccl::kSuccess;
    standin::submit(stream, {[=, held = comm->held_by_work] {
                               sum_over_ranks(*comm, heading, from, static_cast<float*>(to));
                             },
                             hangs ? INFINITY : 10 + 1e-3 * count});
  });
}

}  // extern "C"
#pragma GCC visibility pop
