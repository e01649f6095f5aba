#pragma once

#include "device/choose_device.h"
#include "distributed/process_group.h"

// Chooses the device of each rank of a process group.
namespace cnnbench {

// CNNBENCH_SHARE_GPUS lets several ranks take one GPU, to try NCCL where there is only one.
bool ranks_may_share_gpus();

// Fails with Status::kDevice unless the machine shows all of these GPUs.
void require_gpus(const std::vector<int>& indices);

// All ranks must call this. Local rank n takes the nth of `gpu_indices`, or else the machine's nth
// GPU. Ranks on a CPU divide the cores that they have in common.
ChosenDevice choose_rank_device(ProcessGroup& process_group, DeviceRequest request,
                                const std::vector<int>& gpu_indices);

}  // namespace cnnbench
