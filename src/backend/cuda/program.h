#pragma once

#include "backend/cuda/layout.h"
#include "backend/memory_map.h"

namespace cnnbench::cuda {

// A weight gradient is not needed before the update, so it can run on a branch beside this many of
// the operations that follow it.
constexpr int kBranchSpan = 4;
constexpr int kReportCount = 64;

// What launches need once memory is allocated.
struct Bound {
  const Arena& arena;
  gpu::Report* reports;  // kReportCount of them, at their address on the device
};

using Launch = std::function<void(const Bound&, const Lane&)>;
// Gives a fixture its first value.
using Initialiser = std::function<void(const Arena&, const Lane&)>;

struct Settings {
  bool fuse = true;
  bool deterministic = false;
  bool branches = false;
  size_t workspace_limit = kLeastWorkspaceLimit;
  // A ReLU inside a product leaves no gate, so its whole output is kept for the backward pass.
  bool epilogues = true;
};

// The plan's operations as launches, while they are being described and after.
struct Program {
  const Plan& plan;
  Layout layout;
  int multiprocessors;
  MemoryMap map;
  Buffer control, tickets;

  struct Work {
    std::vector<Launch> launches;
    bool may_branch = false;
  };
  std::vector<Work> work{};  // for each operation
  std::vector<Initialiser> initialisers{};

  void add(Launch launch) {
    ++map.operation().launches;
    work.back().launches.push_back(std::move(launch));
  }
  // Adds kernel(arena, queue), which returns the status of its launch.
  template <class Kernel>
  void add_kernel(const Kernel& kernel) {
    add([kernel](const Bound& bound, const Lane& lane) {
      check(kernel(bound.arena, lane.queue()), "launching a kernel");
    });
  }
};

// With no `engines`, products are described as if they needed no workspace, and cannot run.
Program describe_program(const Plan& plan, const Layout& layout, int multiprocessors,
                         const Settings& settings, EngineChooser* engines);

// One function for each kind of work in a Fusion. Each describes the current operation.
void describe(Program& program, const ConvolutionChain& chain, const Engine& engine);
void describe(Program& program, const ForwardChain& chain);
void describe(Program& program, const BackwardChain& chain);
void describe(Program& program, const Updates& updates);
void describe(Program& program, const step::Pool* s);
void describe(Program& program, const step::PoolGradient* s);
void describe(Program& program, const step::Gather* s);
void describe(Program& program, const step::Dropout* s);
void describe(Program& program, const step::DropoutGradient* s);
void describe(Program& program, const step::Lrn* s);
void describe(Program& program, const step::LrnGradient* s);
void describe(Program& program, const step::Loss* s);
void describe(Program& program, const step::LoadBatch* s);
void describe(Program& program, const step::SquaredError* s);
void describe(Program& program, const step::TiedGradient* s);

// The last launch of a step. `squares` holds `square_count` partial sums of squared weights.
void describe_end(Program& program, Buffer squares, int square_count);
gpu::Control first_control(const Training& training);

}  // namespace cnnbench::cuda
