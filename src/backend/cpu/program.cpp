#include "backend/cpu/program.h"

#include <algorithm>

#include "os/host.h"

namespace cnnbench::cpu {
namespace {

Storage blocked(DataType type, const Dims& dims, int64_t c_block) {
  return {type, dims, {dims.n, dims.h, dims.w, round_up(dims.c, c_block)}, c_block};
}

// oneDNN reads a few colour planes fastest as they are, with no padding to a whole vector.
bool input_stays_planar(const Plan& plan, int lanes) {
  const std::vector<int> ops = readers(plan)[plan.input];
  return plan.dims(plan.input).c < lanes && std::ranges::all_of(ops, [&](int i) {
           return convolves(plan, plan.ops[i].kind, plan.input);
         });
}

// Weights are stored as oneDNN's fprop and wgrad kernels take them, which saves two reorders.
Storage weight_storage(const Plan& plan, const op::Convolution& s, const Storage& x, int lanes) {
  const Dims& dims = plan.dims(s.w);
  if (is_dense(plan, s) && !is_prepared(plan, s)) {
    return blocked(DataType::kFloat, dims, lanes);
  }
  const bool depthwise = is_depthwise(plan, s) || suits_depthwise(plan, s, lanes);
  if (s.groups > 1 && !depthwise) {
    return blocked(DataType::kFloat, dims, dims.c);
  }
  Storage storage = blocked(DataType::kFloat, dims, x.c_block == 1 || depthwise ? dims.c : lanes);
  storage.padded.n = round_up(dims.n, lanes);
  storage.n_block = lanes;
  return storage;
}

std::vector<Storage> choose_storage(const Plan& plan, int lanes) {
  const DataType images_type = stored_type(plan.training.precision);
  std::vector<Storage> storages;
  for (const Tensor& tensor : plan.tensors) {
    storages.push_back(
        blocked(tensor.holds_images() ? images_type : DataType::kFloat, tensor.dims, lanes));
  }
  if (plan.labels != kNoTensor) {
    storages[plan.labels] = blocked(DataType::kInt32, plan.dims(plan.labels), 1);
  }
  if (input_stays_planar(plan, lanes)) {
    storages[plan.input] = blocked(images_type, plan.dims(plan.input), 1);
  }
  for (const Op& op : plan.ops) {
    if (const auto* s = std::get_if<op::Convolution>(&op.kind); s && op.phase == Phase::kForward) {
      storages[s->w] = weight_storage(plan, *s, storages[s->x], lanes);
    }
  }
  for (TensorId id = 0; id < plan.tensor_count(); ++id) {
    if (plan.tensors[id].parameter != kNoTensor) {
      storages[id] = storages[plan.tensors[id].parameter];
    }
  }
  return storages;
}

}  // namespace

const PreparedWeights& declare_prepared(Program& program, const ConvolutionChain& chain,
                                        size_t bytes, const Rearrange& rearrange) {
  const Storage storage = program.map.storage(chain.convolution->w);
  const auto arrange = [rearrange, storage](std::span<const float> folded, std::byte* prepared) {
    if (!rearrange) {
      pack(storage, folded, prepared);
      return;
    }
    const os::Pages packed = os::allocate_pages(storage.bytes());
    pack(storage, folded, static_cast<std::byte*>(packed.get()));
    rearrange(static_cast<float*>(packed.get()), prepared);
  };
  return program.map.prepare(chain, rearrange ? bytes : storage.bytes(), arrange, DataType::kFloat);
}

Program describe_program(const Plan& plan, const kernels::cpu::Kernels& kernels, bool fused,
                         const Arena* arena) {
  Program program{plan, kernels, MemoryMap(plan, choose_storage(plan, kernels.lanes), arena)};
  const auto accepts = [&](const ConvolutionChain& chain) { return can_fuse(program, chain); };
  for (const Fusion& fusion :
       fuse(plan,
            {.enabled = fused, .accepts = accepts, .paired_norms = true, .pooled_norms = true})) {
    program.map.begin_fused_op(fusion.group);
    program.map.fused_op().engine = "cnnbench";
    program.launches.emplace_back();
    std::visit([&](const auto& work) { describe(program, work); }, fusion.work);
  }
  return program;
}

}  // namespace cnnbench::cpu
