#include "device/rank_device.h"

#include "nvidia/gpu_diagnosis.h"
#include "nvidia/gpu_properties.h"
#include "os/environment.h"
#include "os/host.h"
#include "text/words.h"

namespace cnnbench {
namespace {

// This rank's index among the ranks that share something, such as a host, and their count.
struct LocalRank {
  int index, size;
};

LocalRank local_rank_in(ProcessGroup& process_group, const std::string& mine) {
  const std::vector<std::string> all = process_group.all_gather(mine);
  return {static_cast<int>(std::count(all.begin(), all.begin() + process_group.rank(), mine)),
          static_cast<int>(std::ranges::count(all, mine))};
}

// Slurm may show each rank only its own GPU, as number 0.
int gpu_for(LocalRank neighbours, const std::vector<int>& indices) {
  if (indices.empty()) {
    return nvidia::ask_driver().gpus.size() == 1 ? 0 : neighbours.index;
  }
  if (neighbours.size > std::ssize(indices)) {
    refuse("this machine has {} ranks, and the flags name {} GPU{} for them", neighbours.size,
           indices.size(), indices.size() == 1 ? "" : "s");
  }
  return indices[neighbours.index];
}

}  // namespace

bool ranks_may_share_gpus() {
  return os::environment("CNNBENCH_SHARE_GPUS") == "1";
}

void require_gpus(const std::vector<int>& indices) {
  const nvidia::GpuMachine machine = nvidia::survey_gpus();
  for (const int index : indices) {
    if (const auto broken = nvidia::diagnose(machine, index)) {
      fail(Status::kDevice, "{} GPUs are asked for, but {}", indices.size(), broken->cause_and_fix);
    }
  }
}

ChosenDevice choose_rank_device(ProcessGroup& process_group, DeviceRequest request,
                                const std::vector<int>& gpu_indices) {
  const std::string machine = os::machine_identity();
  const LocalRank neighbours = local_rank_in(process_group, machine);
  const LocalRank on_same_cores = local_rank_in(process_group, machine + os::allowed_cpus());
  if (request.threads == 0 && on_same_cores.size > 1) {
    request.threads = std::max(os::usable_cores() / on_same_cores.size, 1);
  }
  if (request.kind == DeviceRequest::Kind::kAuto && gpu_indices.size() > 1) {
    request.kind = DeviceRequest::Kind::kGpu;
  }
  if (request.kind == DeviceRequest::Kind::kAuto || request.kind == DeviceRequest::Kind::kGpu) {
    request.gpu_index = gpu_for(neighbours, gpu_indices);
  }
  ChosenDevice device = choose_device(request);
  const std::string card = device.gpu && device.gpu->cuda ? device.gpu->cuda->uuid : "";
  const LocalRank on_same_card = local_rank_in(process_group, machine + card);
  if (!card.empty() && on_same_card.size > 1 && !ranks_may_share_gpus()) {
    fail(Status::kDevice, "{} ranks would share gpu:{}: start one process for each GPU",
         on_same_card.size, request.gpu_index);
  }
  return device;
}

}  // namespace cnnbench
