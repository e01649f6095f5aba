#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backend/memory_map.h"
#include "kernels/cpu/kernels.h"

namespace cnnbench::cpu {

// This state changes from step to step.
struct StepState {
  int64_t number = 0;
  double decay_loss = 0;
  const uint8_t* batch = nullptr;  // if the input is streamed
};

using Launch = std::function<void(StepState&)>;

// A Program is a plan translated into CPU launches. `describe` adds each fused op to it: it
// requests the op's buffers from `map` and appends launches, but runs nothing. The launches can run
// only if the map has addresses.
struct Program {
  using Images = kernels::cpu::Images;

  const Plan& plan;
  kernels::cpu::Kernels kernels;
  MemoryMap map;
  std::vector<std::vector<int>> ops_reading = readers(plan);
  std::vector<std::vector<Launch>> launches{};  // one list per fused op

  void add(Launch launch) {
    ++map.fused_op().launches;
    launches.back().push_back(std::move(launch));
  }
  template <class Arguments>
  void add_kernel(void (*kernel)(const Arguments&),
                  const std::type_identity_t<Arguments>& arguments) {
    add([=](StepState&) { kernel(arguments); });
  }
  void add_shared_kernel(const kernels::SharedKernel<Images>& arguments) {
    add_kernel(kernels.shared, arguments);
  }

  // Returns where a kernel finds these values, which belong to the plan.
  template <class T>
  const T* table(const char* /*name*/, const std::vector<T>& values) const {
    return values.data();
  }

  // Stores `result` in the memory of `input`, if nothing after this fused op reads that. A store to
  // a line that was just read costs no second read from memory.
  void overwrite_if_dead(TensorId input, TensorId result) {
    if (ops_reading[input].back() < map.fused_op().group.end) {
      map.set_alias(result, {input});
    }
  }

  Images images(TensorId id) const {
    const Dims& dims = plan.dims(id);
    return {dims.n, static_cast<int>(dims.h), static_cast<int>(dims.w), static_cast<int>(dims.c)};
  }
};

Program describe_program(const Plan& plan, const kernels::cpu::Kernels& kernels, bool fused,
                         const Arena* arena = nullptr);

// There is one overload for each kind of work in a Fusion. Each adds the launches of the current
// fused op.
void describe(Program& program, const ConvolutionChain& chain);
void describe(Program& program, const ForwardChain& chain);
void describe(Program& program, const BackwardChain& chain);
void describe(Program& program, const Updates& updates);
void describe(Program& program, const PoolGradientChain& chain);
void describe(Program& program, const SingleOp& op);

// `x` and `y` are the tensors on the input and output sides of the pool, either values or
// gradients. `forward_y` is the forward output, which identifies the pool's argmax buffer.
kernels::cpu::Pool declare_pool(Program& program, const op::PoolWindow& window, TensorId x,
                                TensorId y, TensorId forward_y, float* planes = nullptr);
// The workspace in which a pool sums a 16-bit gradient `dx`.
float* gradient_planes(Program& program, TensorId dx);

// These launch the kernels whose arguments backend/shared_ops.h has filled in.
inline void add_prelu(Program& program, const kernels::Prelu<Program::Images>& prelu) {
  program.add_kernel(program.kernels.prelu, prelu);
}
inline void add_group_norm(Program& program, const kernels::GroupNorm<Program::Images>& norm) {
  program.add_kernel(program.kernels.group_norm, norm);
}

// Whether the convolution's weights are prepared once (see PreparedWeights).
inline bool is_prepared(const Plan& plan, const op::Convolution& s) {
  return plan.training.forward_only && s.pass == Pass::kFprop;
}

// Writes a kernel's own form of the weights from `w`, which is as the plan stores them.
using Rearrange = std::function<void(float* w, void* rearranged)>;

// Requests a chain's prepared weights: so many bytes from `rearrange`, or else the plan's own form.
const PreparedWeights& declare_prepared(Program& program, const ConvolutionChain& chain,
                                        size_t bytes, const Rearrange& rearrange);

// Whether the kernel that runs the chain's convolution can do the rest of the chain.
bool can_fuse(const Program& program, const ConvolutionChain& chain);

// Returns the rows and the columns of the window outside which no tap ever meets the image.
std::pair<kernels::Span, kernels::Span> live_taps(const Plan& plan, const op::Convolution& s);

bool suits_direct(const Program& program, const op::Convolution& s);
void describe_direct(Program& program, const ConvolutionChain& chain);

void describe_dense(Program& program, const ConvolutionChain& chain);

bool suits_depthwise(const Plan& plan, const op::Convolution& s, int lanes);
void describe_depthwise(Program& program, const ConvolutionChain& chain);

bool suits_winograd(const Program& program, const op::Convolution& s);
void describe_winograd(Program& program, const ConvolutionChain& chain);

// Sets channels [first, end) of `y`, padding included, to zero.
void clear_channels(Program& program, TensorId y, int64_t first, int64_t end);

}  // namespace cnnbench::cpu
