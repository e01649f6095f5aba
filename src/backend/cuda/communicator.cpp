#include "backend/cuda/communicator.h"

#include <cstdlib>
#include <filesystem>
#include <future>
#include <thread>

#include "backend/buckets.h"
#include "backend/cuda/libraries.h"
#include "backend/unsupported.h"
#include "system/host.h"
#include "system/kernel_files.h"
#include "system/shared_library.h"

namespace cnnbench::cuda {
namespace {

constexpr std::chrono::seconds kConnectionLimit{300};

// One beside cuDNN, or in the wheel next to cuDNN's, is for the same CUDA. It is returned even if
// it does not load, so that the user learns why.
system::SharedLibrary open_nccl() {
  if (const std::string file = system::environment("CNNBENCH_NCCL"); !file.empty()) {
    return system::SharedLibrary(file);
  }
  const std::string cudnn = system::SharedLibrary("libcudnn.so.9").file_of("cudnnGetVersion");
  const std::string folder = cudnn.substr(0, cudnn.rfind('/') + 1);
  for (const char* path : {"libnccl.so.2", "../../nccl/lib/libnccl.so.2"}) {
    if (std::error_code absent; !folder.empty() && std::filesystem::exists(folder + path, absent)) {
      return system::SharedLibrary(folder + path);
    }
  }
  return system::SharedLibrary("libnccl.so.2");
}

struct Nccl {
  system::SharedLibrary file = open_nccl();
  nccl::GetVersion* get_version = file.find<nccl::GetVersion>("ncclGetVersion");
  nccl::GetUniqueId* get_unique_id = file.find<nccl::GetUniqueId>("ncclGetUniqueId");
  nccl::CommInitRank* init_rank = file.find<nccl::CommInitRank>("ncclCommInitRank");
  nccl::CommDestroy* destroy = file.find<nccl::CommDestroy>("ncclCommDestroy");
  nccl::CommGetAsyncError* late_error = file.find<nccl::CommGetAsyncError>("ncclCommGetAsyncError");
  nccl::AllReduce* all_reduce = file.find<nccl::AllReduce>("ncclAllReduce");
  nccl::GetErrorString* error_string = file.find<nccl::GetErrorString>("ncclGetErrorString");
  nccl::GetLastError* last_error = file.find<nccl::GetLastError>("ncclGetLastError");  // from 2.13

  int version() const {
    int number = 0;
    return get_version != nullptr && get_version(&number) == nccl::kSuccess ? number : 0;
  }

  std::string problem() const {
    if (!file) {
      return fmt::format("it does not load ({})", file.problem());
    }
    return version() < nccl::kOldestVersion ? "the one that loads is older" : "";
  }
};

const Nccl& nccl_library() {
  static const Nccl library;
  return library;
}

// Further sentences for the message of a failure, or nothing.
std::string likely_causes() {
  std::string text;
  for (const std::string& limit : system::limits_on_nccl()) {
    text += ". " + limit;
  }
  return text;
}

void check_nccl(int status, const char* doing) {
  if (status == nccl::kSuccess) {
    return;
  }
  const Nccl& library = nccl_library();
  const std::string detail = library.last_error != nullptr ? library.last_error(nullptr) : "";
  fail(Status::kDevice, "NCCL failed while {}: {}{}. NCCL_DEBUG=INFO says more{}", doing,
       library.error_string(status), detail.empty() ? "" : " (" + detail + ")", likely_causes());
}

void require_nccl_on_all(Team& team) {
  for (const std::string& problem : team.gather(nccl_library().problem())) {
    if (!problem.empty()) {
      throw Unsupported(Status::kDevice,
                        fmt::format("several GPUs need NCCL 2.9 or later, and {}. Install it for "
                                    "CUDA {}, or name its libnccl.so.2 in CNNBENCH_NCCL",
                                    problem, CUDART_VERSION / 1000));
    }
  }
}

// Ranks with unlike cards may load different modules, and with them different NCCLs.
void require_one_version(Team& team, const std::string& mine) {
  const std::vector<std::string> versions = team.gather(mine);
  for (size_t rank = 1; rank < versions.size(); ++rank) {
    if (versions[rank] != versions[0]) {
      fail(Status::kDevice,
           "NCCL is {} on rank 0 and {} on rank {}, and all ranks need the same version. A "
           "bundle has one version for all cards, and CNNBENCH_NCCL names another libnccl.so.2",
           versions[0], versions[rank], rank);
    }
  }
}

nccl::UniqueId share_unique_id(Team& team) {
  nccl::UniqueId id{};
  const int status = team.rank() == 0 ? nccl_library().get_unique_id(&id) : nccl::kSuccess;
  if (team.any(status != nccl::kSuccess)) {
    check_nccl(status, "starting");
    fail(Status::kDevice, "NCCL did not start on rank 0");
  }
  team.gather({id.bytes.begin(), id.bytes.end()})[0].copy(id.bytes.data(), id.bytes.size());
  return id;
}

// NCCL has no time limit of its own, and behind a firewall it waits for ever.
nccl::Comm within_limit(std::function<nccl::Comm()> connect) {
  std::packaged_task<nccl::Comm()> task(std::move(connect));
  std::future<nccl::Comm> comm = task.get_future();
  std::thread(std::move(task)).detach();
  if (comm.wait_for(kConnectionLimit) != std::future_status::ready) {
    abandon_gpu();
    fail(Status::kDevice,
         "NCCL has not connected the GPUs after {} s. NCCL_DEBUG=INFO shows where it waits, and "
         "NCCL_SOCKET_IFNAME names the network to use{}",
         kConnectionLimit.count(), likely_causes());
  }
  return comm.get();
}

}  // namespace

// NCCL must take its memory here, before a plan is sized, and connect within the time limit. Since
// 2.22 it would connect each algorithm in the first sum whose size selects it, and a model's first
// bucket can have any size. So it is told to connect all of them at once. The one sum below loads
// its kernels and shows that the links work.
Communicator::Communicator(Team& team, int gpu_index) : team_(team) {
  setenv("NCCL_RUNTIME_CONNECT", "0", 0);
  require_nccl_on_all(team);
  version_ = dotted_version(nccl_library().version());
  require_one_version(team, version_);
  const nccl::UniqueId id = share_unique_id(team);
  stream_ = make_stream(Urgency::kMostUrgent);
  bucket_ = allocate(kMostBucketValues * sizeof(float), "a bucket of gradients");
  check(cudaMemsetAsync(bucket(), 0, kMostBucketValues * sizeof(float), stream()),
        "filling memory");
  comm_ =
      within_limit([=, size = team.size(), rank = team.rank(), values = bucket(), on = stream()] {
        nccl::Comm comm = nullptr;
        check(cudaSetDevice(gpu_index), "opening the GPU");
        check_nccl(nccl_library().init_rank(&comm, size, id, rank), "connecting the GPUs");
        check_nccl(nccl_library().all_reduce(values, values, kMostBucketValues, nccl::kFloat32,
                                             nccl::kSum, comm, on),
                   "connecting the GPUs");
        return comm;
      });
  check_while_waiting([comm = comm_] {
    int error = nccl::kSuccess;
    check_nccl(nccl_library().late_error(comm, &error), "summing");
    check_nccl(error, "summing");
  });
  wait_for(stream());
}

// After a failure both ncclCommDestroy and ncclCommAbort can block, so the process's end frees it.
Communicator::~Communicator() {
  check_while_waiting({});
  if (!gpu_is_abandoned() && std::uncaught_exceptions() == 0) {
    nccl_library().destroy(comm_);
  }
}

void Communicator::sum(float* values, size_t count) const {
  check_nccl(
      nccl_library().all_reduce(values, values, count, nccl::kFloat32, nccl::kSum, comm_, stream()),
      "summing");
}

// Small whole numbers add up exactly in any order.
std::string describe_nccl() {
  const Nccl& library = nccl_library();
  if (const std::string problem = library.problem(); !problem.empty()) {
    return "only several GPUs need it, and " + problem;
  }
  return dotted_version(library.version()) + ", " + library.file.file_of("ncclGetVersion");
}

AllReduceTest test_all_reduce(Team& team, int gpu_index, size_t count, int repeats) {
  const Communicator communicator(team, gpu_index);
  cudaStream_t stream = communicator.stream();
  const DeviceMemory memory = allocate(count * sizeof(float), "an all-reduce");
  const auto sum = [&] { communicator.sum(static_cast<float*>(memory.get()), count); };
  const auto term = [](size_t i) { return static_cast<int64_t>(i % 251); };
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(term(i) + team.rank());
  }
  upload(memory.get(), values.data(), count * sizeof(float), stream);
  sum();
  download(values.data(), memory.get(), count * sizeof(float), stream);
  AllReduceTest test{.library = "NCCL " + communicator.version()};
  const int64_t size = team.size();
  const int64_t sum_of_ranks = size * (size - 1) / 2;
  for (size_t i = 0; i < count; ++i) {
    test.wrong_values += values[i] == size * term(i) + sum_of_ranks ? 0 : 1;
  }
  const Event start = make_event(Timing::kOn);
  const Event end = make_event(Timing::kOn);
  // The ranks leave a sum together, so their clocks start behind one.
  sum();
  record(start, stream);
  for (int repeat = 0; repeat < repeats; ++repeat) {
    sum();
  }
  record(end, stream);
  wait_for(end);
  test.seconds = seconds_between(start, end) / repeats;
  return test;
}

}  // namespace cnnbench::cuda
