#pragma once

#include "backend/cuda/layout.h"
#include "backend/cuda/settings.h"
#include "backend/memory_map.h"

namespace cnnbench::cuda {

constexpr int kReportCount = 64;

// What launches need once memory is allocated.
struct Bound {
  const Arena& arena;
  gpu::Report* reports;   // kReportCount of them, at their address on the device
  bool overlaps = false;  // see gpu::Queue
  int min_blocks_per_sm = 1;
};

using Launch = std::function<void(const Bound&, const Lane&)>;
// Gives a fixture its first value.
using Initialiser = std::function<void(const Arena&, const Lane&)>;

// A tensor that one of our kernels will touch, which may lie within another.
struct Operand {
  Buffer buffer;
  unsigned gap = 0;

  gpu::View in(const Arena& arena) const { return {arena.at(buffer), gap}; }
};

// The plan's operations as launches, while they are being described and after.
struct Program {
  const Plan& plan;
  Layout layout;
  int multiprocessors;
  Settings settings;
  EngineChooser* engines;  // null once it is described
  MemoryMap map;
  Buffer control{}, tickets{}, fingerprint{}, persistent_partials{};

  struct Work {
    std::vector<Launch> launches;
    bool may_branch = false;
  };
  std::vector<Work> work{};  // for each operation
  std::vector<Initialiser> initialisers{};

  // Declares its use, as MemoryMap::tensor does.
  Operand operand(TensorId id, double share = 1);
  EngineChooser::NormChoice choose_norm(TensorId x, bool is_gradient, bool has_shortcut,
                                        int norms = 1) const;

  void add(Launch launch) {
    ++map.operation().launches;
    work.back().launches.push_back(std::move(launch));
  }
  // Adds kernel(arena, queue), which returns the status of its launch.
  template <class Kernel>
  void add_kernel(const Kernel& kernel, int blocks_per_sm = 1) {
    add([=](const Bound& bound, const Lane& lane) {
      gpu::Queue queue = lane.queue(bound.overlaps);
      queue.blocks_per_sm = std::max(blocks_per_sm, bound.min_blocks_per_sm);
      check(kernel(bound.arena, queue), "launching a kernel");
    });
  }
};

// With no `engines`, products are described as if they needed no workspace, and cannot run.
Program describe_program(const Plan& plan, const Layout& layout, int multiprocessors,
                         const Settings& settings, EngineChooser* engines);

// The product that a chain gives to the libraries, and the workspace that it may take.
std::pair<Product, size_t> request_of(const Plan& plan, const Layout& layout,
                                      const Settings& settings, const ConvolutionChain& chain);

// One function for each kind of work in a Fusion. Each describes the current operation.
void describe(Program& program, const ConvolutionChain& chain, const Engine& engine);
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
std::function<gpu::Pool(const Arena&)> declare_pool(Program& program,
                                                    const step::PoolWindow& window, TensorId x,
                                                    TensorId y, TensorId forward_y);

// The first launch of a PoolGradientChain with an activation. Returns the pool's gated gradient.
Operand describe_pooled_slope(Program& program, const PoolGradientChain& chain);

// The last launch of a step. `squares` holds `square_count` partial sums of squared weights.
void describe_end(Program& program, Buffer squares, int square_count);
gpu::Control first_control(const Training& training);

}  // namespace cnnbench::cuda
