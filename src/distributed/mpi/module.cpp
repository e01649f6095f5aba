#include <mpi.h>

#include <array>
#include <atomic>
#include <climits>
#include <cstdio>
#include <memory>
#include <numeric>
#include <string_view>
#include <thread>

#include "distributed/process_group.h"
#include "os/shared_library.h"
#include "os/stopwatch.h"
#include "os/version.h"

// MPI's default handler ends the job at any error, so no call's status is looked at.
namespace cnnbench {
namespace {

using namespace std::chrono_literals;

[[noreturn]] void end_job(int rank, const Error& error) {
  std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
  int length = 0;
  MPI_Get_processor_name(host.data(), &length);
  std::fflush(stdout);
  std::fprintf(stderr, "cnnbench: rank %d on %s: %s\n", rank, host.data(), error.what());
  MPI_Abort(MPI_COMM_WORLD, static_cast<int>(error.status()));
  std::_Exit(static_cast<int>(error.status()));
}

// mpirun ends a job when one of its processes dies, but srun by default does not, and neither
// notices a process that is frozen or cut off. So each rank sends a heartbeat to the next rank, and
// ends the job if the heartbeat from the previous rank stops.
class Heartbeat {
 public:
  Heartbeat(int rank, int size)
      : rank_(rank), next_((rank + 1) % size), last_((rank + size - 1) % size) {
    MPI_Comm_dup(MPI_COMM_WORLD, &ring_);
    thread_ = std::thread([this] { run(); });
  }
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat() {
    is_leaving_ = true;
    thread_.join();
    MPI_Comm_free(&ring_);
  }

 private:
  enum Tag { kAlive, kLeaving };
  // Silence is counted in ticks and not on a clock, so a job that is suspended as a whole survives.
  static constexpr auto kTick = 100ms;
  static constexpr int kTicksBetweenBeats = 10;
  static constexpr int kMaxSilentTicks = 200;

  void run() {
    bool has_left = false;
    for (int tick = 0; !has_left || !last_has_left_; ++tick) {
      if (!has_left && (is_leaving_ || tick % kTicksBetweenBeats == 0)) {
        has_left = is_leaving_;
        send(has_left ? kLeaving : kAlive);
      }
      std::this_thread::sleep_for(kTick);
      listen();
    }
  }

  void send(Tag tag) const {
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(nullptr, 0, MPI_BYTE, next_, tag, ring_, &request);
    MPI_Request_free(&request);
  }

  void listen() {
    ++silent_ticks_;
    for (int has_come = 1; has_come != 0;) {
      MPI_Status status{};
      MPI_Iprobe(last_, MPI_ANY_TAG, ring_, &has_come, &status);
      if (has_come != 0) {
        MPI_Recv(nullptr, 0, MPI_BYTE, last_, status.MPI_TAG, ring_, MPI_STATUS_IGNORE);
        last_has_left_ = status.MPI_TAG == kLeaving;
        silent_ticks_ = 0;
      }
    }
    if (!last_has_left_ && silent_ticks_ > kMaxSilentTicks) {
      end_job(rank_, {Status::kDevice,
                      fmt::format("rank {} has given no sign of life for {} s, so the job is ended",
                                  last_, kMaxSilentTicks * kTick / 1s)});
    }
  }

  int rank_, next_, last_;
  MPI_Comm ring_ = MPI_COMM_NULL;
  std::atomic<bool> is_leaving_ = false;
  bool last_has_left_ = false;
  int silent_ticks_ = 0;
  std::thread thread_;
};

class MpiProcessGroup : public ProcessGroup {
 public:
  MpiProcessGroup() {
    int threading = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &size_);
    if (threading == MPI_THREAD_MULTIPLE) {
      heartbeat_ = std::make_unique<Heartbeat>(rank_, size_);
    }
  }
  ~MpiProcessGroup() override {
    heartbeat_.reset();
    MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  std::vector<std::string> all_gather(const std::string& mine) override {
    const std::vector<int> counts = gather_sizes(mine.size());
    std::vector<int> starts(size_ + 1);
    std::partial_sum(counts.begin(), counts.end(), starts.begin() + 1);
    std::string joined(starts.back(), '\0');
    MPI_Allgatherv(mine.data(), counts[rank_], MPI_BYTE, joined.data(), counts.data(),
                   starts.data(), MPI_BYTE, MPI_COMM_WORLD);
    std::vector<std::string> all(size_);
    for (int rank = 0; rank < size_; ++rank) {
      all[rank] = joined.substr(starts[rank], counts[rank]);
    }
    return all;
  }

  void start_all_reduce(std::span<float> values) override {
    MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_FLOAT, MPI_SUM,
                   MPI_COMM_WORLD, &sums_.emplace_back());
  }

  bool all_reduces_are_done() override {
    int done = 0;
    MPI_Testall(static_cast<int>(sums_.size()), sums_.data(), &done, MPI_STATUSES_IGNORE);
    if (done != 0) {
      sums_.clear();
    }
    return done != 0;
  }

  [[noreturn]] void abandon(const Error& error) override { end_job(rank_, error); }

 private:
  // MPI's own waits spin, which would take a core from a rank that is still at work.
  std::vector<int> gather_sizes(uint64_t mine) const {
    constexpr double kSpinSeconds = 0.002;
    std::vector<uint64_t> sizes(size_);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgather(&mine, 1, MPI_UINT64_T, sizes.data(), 1, MPI_UINT64_T, MPI_COMM_WORLD, &request);
    const Stopwatch stopwatch;
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) {
      if (stopwatch.seconds() > kSpinSeconds) {
        std::this_thread::sleep_for(200us);
      }
    }
    if (std::accumulate(sizes.begin(), sizes.end(), uint64_t{0}) > INT_MAX) {
      refuse("the ranks have more than 2 GiB to tell each other, which is MPI's limit");
    }
    return {sizes.begin(), sizes.end()};
  }

  int rank_ = 0;
  int size_ = 1;
  std::unique_ptr<Heartbeat> heartbeat_;
  std::vector<MPI_Request> sums_;
};

}  // namespace
}  // namespace cnnbench

CNNBENCH_EXPORT cnnbench::ProcessGroup* cnnbench_mpi_process_group(const char* build_identity) {
  return std::string_view(build_identity) == cnnbench::os::build_identity()
             ? new cnnbench::MpiProcessGroup
             : nullptr;
}
