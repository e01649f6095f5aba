#pragma once

#include "backend/cuda/ops/layout.h"
#include "backend/cuda/ops/settings.h"
#include "backend/memory_map.h"

namespace cnnbench::cuda {

constexpr int kReportCount = 64;
// The device has room for this many streamed batches: one is uploaded while a step reads the other.
constexpr int kDeviceBatches = 2;

// These values may differ between launches of one program.
struct LaunchSettings {
  gpu::Report* reports;  // a ring of kReportCount reports, at its device address
  bool pdl = false;      // see gpu::Queue
  int min_blocks_per_sm = 1;
};

using Launch = std::function<void(const LaunchSettings&, const StreamContext&)>;
// An initialiser gives a persistent buffer its first value.
using Initialiser = std::function<void(const StreamContext&)>;

class ChoiceLog;

// A Program is a plan translated for the GPU: a list of launches for each fused op, and a memory
// map of the buffers that they use.
//
// describe_program calls `describe` for each fused op in order. `describe` runs nothing. It
// requests the op's buffers from `map`, which records their lifetimes, and adds launches. Those
// cannot run yet, since no buffer has an address, but the program tells how much memory it needs.
// Once the executable has allocated the arena, bind_program describes the same program again with
// addresses.
struct Program {
  using Images = gpu::Images;

  const Plan& plan;
  Layout layout;
  int sm_count;
  Settings settings;
  std::shared_ptr<ChoiceLog> engines;  // null for a program without engines
  MemoryMap map;
  Buffer control{}, tickets{}, fingerprint{}, persistent_partials{}, batches{};

  struct Work {
    std::vector<Launch> launches;
    bool may_use_side_stream = false;
    int blocks_per_sm = 1;  // for the kernels that are added from now on
  };
  std::vector<Work> work{};  // one per fused op
  std::vector<Initialiser> initialisers{};

  Images images(TensorId id) const { return layout.images(id); }
  // Declares a use of the tensor, which may be an alias into a wider one.
  gpu::View view(TensorId id, double share = 1);
  gpu::Control* step_control() const { return map.at<gpu::Control>(control); }
  // Declares a workspace of this size for partial sums.
  gpu::Reduction reduction(size_t bytes) {
    return {.partials = map.at(map.workspace(bytes)), .tickets = map.at<unsigned>(tickets)};
  }
  // Returns the device's copy of these values, which must outlive the program.
  template <class T>
  const T* table(const char* name, const std::vector<T>& values) {
    const size_t bytes = values.size() * sizeof(T);
    T* copy = map.at<T>(map.persistent_buffer(name, bytes));
    initialisers.emplace_back([=, first = values.data()](const StreamContext& context) {
      upload(copy, first, bytes, context.stream());
    });
    return copy;
  }
  EngineChooser::NormChoice choose_norm(TensorId x, bool is_gradient, bool has_shortcut,
                                        int norms = 1) const;

  void add(Launch launch) {
    ++map.fused_op().launches;
    work.back().launches.push_back(std::move(launch));
  }
  // Adds a launch of kernel(arguments..., queue).
  template <class Kernel, class... Arguments>
  void add_kernel(Kernel kernel, const Arguments&... arguments) {
    add([=, blocks_per_sm = work.back().blocks_per_sm](const LaunchSettings& bound,
                                                       const StreamContext& context) {
      gpu::Queue queue = context.queue(bound.pdl);
      queue.blocks_per_sm = std::max(blocks_per_sm, bound.min_blocks_per_sm);
      check(kernel(arguments..., queue), "launching a kernel");
    });
  }
  template <class Arguments>
  void add_shared_kernel(const Arguments& arguments) {
    add_kernel(gpu::run<Arguments>, arguments);
  }
};

// Without `engines`, convolutions are described as if they needed no workspace, and the program
// cannot run.
Program describe_program(const Plan& plan, const Layout& layout, int sm_count,
                         const Settings& settings, EngineChooser* engines);
Program bind_program(const Program& described, const Arena& arena);

// Returns the convolution problem that a chain gives to the libraries, and its workspace limit in
// bytes.
std::pair<ConvProblem, size_t> request_of(const Plan& plan, const Layout& layout,
                                          const Settings& settings, const ConvolutionChain& chain);

// There is one overload for each kind of work in a Fusion. Each adds the launches of the current
// fused op.
void describe(Program& program, const ConvolutionChain& chain, const Engine& engine);
void describe(Program& program, const ForwardChain& chain);
void describe(Program& program, const BackwardChain& chain);
void describe(Program& program, const Updates& updates);
void describe(Program& program, const PoolGradientChain& chain);
void describe(Program& program, const SingleOp& op);

// These launch the kernels whose arguments backend/shared_ops.h has filled in.
void add_prelu(Program& program, const kernels::Prelu<gpu::Images>& prelu);
void add_group_norm(Program& program, const kernels::GroupNorm<gpu::Images>& norm);

// `id` has one pixel, or is absent.
gpu::PerImage declare_per_image(Program& program, TensorId id, double factor = 1);
gpu::Moments declare_moments(Program& program, const op::Statistics& s);

// `x` and `y` are the tensors on the input and output sides of the pool, either values or
// gradients. `forward_y` is the forward output, which identifies the pool's argmax buffer.
gpu::Pool declare_pool(Program& program, const op::PoolWindow& window, TensorId x, TensorId y,
                       TensorId forward_y);

// Adds the first launch of a PoolGradientChain with an activation. Returns the gradient of the
// pool's output, multiplied by the activation's derivative.
gpu::View describe_pooled_slope(Program& program, const PoolGradientChain& chain);

// Adds the last launch of a step. `squares` holds `square_count` partial sums of squared weights.
void describe_end(Program& program, const float* squares, int square_count);
gpu::Control first_control(const Training& training);

}  // namespace cnnbench::cuda
