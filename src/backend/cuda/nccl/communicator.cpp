#include "backend/cuda/nccl/communicator.h"

#include <cstdlib>
#include <future>
#include <thread>

#include "backend/cuda/runtime/libraries.h"
#include "distributed/buckets.h"
#include "error/error.h"
#include "os/environment.h"
#include "os/files.h"
#include "os/host.h"
#include "os/shared_library.h"
#include "os/system.h"

namespace cnnbench::cuda {
namespace {

constexpr std::chrono::seconds kConnectionLimit{300};

// An NCCL in cuDNN's folder, or in the wheel next to cuDNN's, is built for the same CUDA. It is
// returned even if it does not load, so that the user learns why.
os::SharedLibrary open_nccl() {
  if (const std::string file = os::environment("CNNBENCH_NCCL"); !file.empty()) {
    return os::SharedLibrary(file);
  }
  const std::string cudnn =
      os::SharedLibrary(os::cuda_library("cudnn", 9)).file_of("cudnnGetVersion");
  const std::string folder = os::folder_of(cudnn);
  for (const char* path : {"libnccl.so.2", "../../nccl/lib/libnccl.so.2"}) {
    if (!folder.empty() && os::exists(folder + path)) {
      return os::SharedLibrary(folder + path);
    }
  }
  return os::SharedLibrary("libnccl.so.2");
}

struct Nccl {
  os::SharedLibrary file = open_nccl();
  nccl::GetVersion* get_version = file.find<nccl::GetVersion>("ncclGetVersion");
  nccl::GetUniqueId* get_unique_id = file.find<nccl::GetUniqueId>("ncclGetUniqueId");
  nccl::CommInitRank* init_rank = file.find<nccl::CommInitRank>("ncclCommInitRank");
  nccl::CommDestroy* destroy = file.find<nccl::CommDestroy>("ncclCommDestroy");
  nccl::CommGetAsyncError* late_error = file.find<nccl::CommGetAsyncError>("ncclCommGetAsyncError");
  nccl::AllReduce* all_reduce = file.find<nccl::AllReduce>("ncclAllReduce");
  nccl::GetErrorString* error_string = file.find<nccl::GetErrorString>("ncclGetErrorString");
  // This function exists since NCCL 2.13.
  nccl::GetLastError* last_error = file.find<nccl::GetLastError>("ncclGetLastError");

  int version() const {
    int number = 0;
    return get_version != nullptr && get_version(&number) == nccl::kSuccess ? number : 0;
  }

  std::string problem() const {
    if (os::kSystem.why_no_nccl != nullptr) {
      return os::kSystem.why_no_nccl;
    }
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

// Returns further sentences for an error message, or an empty string.
std::string likely_causes() {
  std::string text;
  for (const std::string& limit : os::limits_on_nccl()) {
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

void require_nccl_on_all(ProcessGroup& process_group) {
  if (os::kSystem.why_no_nccl != nullptr) {
    throw Unsupported(Status::kDevice,
                      fmt::format("several GPUs need NCCL, and {}", os::kSystem.why_no_nccl));
  }
  for (const std::string& problem : process_group.all_gather(nccl_library().problem())) {
    if (!problem.empty()) {
      throw Unsupported(Status::kDevice,
                        fmt::format("several GPUs need NCCL 2.9 or later, and {}. Install it for "
                                    "CUDA {}, or name its libnccl.so.2 in CNNBENCH_NCCL",
                                    problem, CUDART_VERSION / 1000));
    }
  }
}

// Ranks with different cards may load different CUDA modules, and with them different NCCL
// versions.
void require_one_version(ProcessGroup& process_group, const std::string& mine) {
  const std::vector<std::string> versions = process_group.all_gather(mine);
  for (size_t rank = 1; rank < versions.size(); ++rank) {
    if (versions[rank] != versions[0]) {
      fail(Status::kDevice,
           "NCCL is {} on rank 0 and {} on rank {}, and all ranks need the same version. A "
           "bundle has one version for all cards, and CNNBENCH_NCCL names another libnccl.so.2",
           versions[0], versions[rank], rank);
    }
  }
}

nccl::UniqueId share_unique_id(ProcessGroup& process_group) {
  nccl::UniqueId id{};
  const int status = process_group.rank() == 0 ? nccl_library().get_unique_id(&id) : nccl::kSuccess;
  if (process_group.any(status != nccl::kSuccess)) {
    check_nccl(status, "starting");
    fail(Status::kDevice, "NCCL did not start on rank 0");
  }
  process_group.all_gather({id.bytes.begin(), id.bytes.end()})[0].copy(id.bytes.data(),
                                                                       id.bytes.size());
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

// NCCL must allocate its memory here, before a plan is sized, and connect within the time limit.
// Since 2.22 it connects each algorithm lazily, in the first all-reduce whose size selects it, and
// a model's first bucket can have any size. So NCCL is told to connect all algorithms at once. The
// one all-reduce below loads its kernels and shows that the links work.
Communicator::Communicator(ProcessGroup& process_group, int gpu_index)
    : process_group_(process_group) {
  os::default_environment("NCCL_RUNTIME_CONNECT", "0");
  require_nccl_on_all(process_group);
  version_ = dotted_version(nccl_library().version());
  require_one_version(process_group, version_);
  const nccl::UniqueId id = share_unique_id(process_group);
  stream_ = make_stream(Priority::kHighest);
  bucket_ = allocate(kMaxBucketValues * sizeof(float), "a bucket of gradients");
  check(cudaMemsetAsync(bucket(), 0, kMaxBucketValues * sizeof(float), stream()), "filling memory");
  comm_ = within_limit([=, size = process_group.size(), rank = process_group.rank(),
                        values = bucket(), on = stream()] {
    nccl::Comm comm = nullptr;
    check(cudaSetDevice(gpu_index), "opening the GPU");
    check_nccl(nccl_library().init_rank(&comm, size, id, rank), "connecting the GPUs");
    check_nccl(nccl_library().all_reduce(values, values, kMaxBucketValues, nccl::kFloat32,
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

// After a failure, both ncclCommDestroy and ncclCommAbort can block, so the communicator is then
// left for the process's exit to free.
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

std::string describe_nccl() {
  const Nccl& library = nccl_library();
  if (const std::string problem = library.problem(); !problem.empty()) {
    return "only several GPUs need it, and " + problem;
  }
  return dotted_version(library.version()) + ", " + library.file.file_of("ncclGetVersion");
}

AllReduceTest test_all_reduce(ProcessGroup& process_group, int gpu_index, size_t count,
                              int repeats) {
  const Communicator communicator(process_group, gpu_index);
  cudaStream_t stream = communicator.stream();
  const DeviceMemory memory = allocate(count * sizeof(float), "an all-reduce");
  const auto sum = [&] { communicator.sum(static_cast<float*>(memory.get()), count); };
  // Small whole numbers add up exactly in any order.
  const auto term = [](size_t i) { return static_cast<int64_t>(i % 251); };
  std::vector<float> values(count);
  for (size_t i = 0; i < count; ++i) {
    values[i] = static_cast<float>(term(i) + process_group.rank());
  }
  upload(memory.get(), values.data(), count * sizeof(float), stream);
  sum();
  download(values.data(), memory.get(), count * sizeof(float), stream);
  AllReduceTest test{.library = "NCCL " + communicator.version()};
  const int64_t size = process_group.size();
  const int64_t sum_of_ranks = size * (size - 1) / 2;
  for (size_t i = 0; i < count; ++i) {
    test.wrong_values += values[i] == size * term(i) + sum_of_ranks ? 0 : 1;
  }
  const Event start = make_event(Timing::kOn);
  const Event end = make_event(Timing::kOn);
  // The ranks finish an all-reduce together, so one untimed all-reduce aligns their start times.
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
