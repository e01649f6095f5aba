#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "backend/memory_map.h"
#include "kernels/cpu/kernels.h"

namespace cnnbench::cpu {

// What changes from step to step.
struct StepState {
  int64_t number = 0;
  double decay_loss = 0;
};

using Launch = std::function<void(StepState&)>;

// Makes a launch once addresses are known.
using Binder = std::function<Launch(const Arena&)>;

// The plan's operations while they are being described.
struct Program {
  const Plan& plan;
  kernels::cpu::Kernels kernels;
  MemoryMap map;
  std::vector<std::vector<Binder>> binders{};  // for each operation

  void add(Binder binder) {
    ++map.operation().launches;
    binders.back().push_back(std::move(binder));
  }

  // Adds kernel(arguments(arena)).
  template <class Arguments, class Make>
  void add_kernel(void (*kernel)(const Arguments&), const Make& arguments) {
    add([=](const Arena& arena) -> Launch {
      return [kernel, bound = arguments(arena)](StepState&) { kernel(bound); };
    });
  }

  kernels::cpu::Images images(TensorId id) const {
    const Dims& dims = plan.dims(id);
    return {dims.n, static_cast<int>(dims.h), static_cast<int>(dims.w), static_cast<int>(dims.c)};
  }
};

Program describe_program(const Plan& plan, const kernels::cpu::Kernels& kernels, bool fused);

// One function for each kind of work in a Fusion. Each describes the current operation.
void describe(Program& program, const ConvolutionChain& chain);
void describe(Program& program, const ForwardChain& chain);
void describe(Program& program, const BackwardChain& chain);
void describe(Program& program, const Updates& updates);
void describe(Program& program, const step::Pool* s);
void describe(Program& program, const PoolGradientChain& chain);
void describe(Program& program, const step::Gather* s);
void describe(Program& program, const step::Dropout* s);
void describe(Program& program, const step::DropoutGradient* s);
void describe(Program& program, const step::Lrn* s);
void describe(Program& program, const step::LrnGradient* s);
void describe(Program& program, const step::Loss* s);
void describe(Program& program, const step::LoadBatch* s);
void describe(Program& program, const step::SquaredError* s);
void describe(Program& program, const step::TiedGradient* s);

// `x` and `y` are the tensors on the two sides of the pool, values or gradients. `forward_y` names
// the pool's record of its maxima.
std::function<kernels::cpu::Pool(const Arena&)> declare_pool(Program& program,
                                                             const step::PoolWindow& window,
                                                             TensorId x, TensorId y,
                                                             TensorId forward_y,
                                                             Buffer planes = {});
// The workspace in which a pool sums a 16-bit gradient `dx`.
Buffer gradient_planes(Program& program, TensorId dx);

void describe_dense(Program& program, const step::Convolution& s);

bool suits_winograd(const Program& program, const step::Convolution& s);
void describe_winograd(Program& program, const ConvolutionChain& chain);

// Sets channels [first, end) of `y`, padding included, to zero.
void clear_channels(Program& program, TensorId y, int64_t first, int64_t end);

}  // namespace cnnbench::cpu
