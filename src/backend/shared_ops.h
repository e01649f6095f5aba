#pragma once

#include "backend/memory_map.h"
#include "kernels/arguments.h"
#include "kernels/group_norm.h"
#include "plan/op.h"

// These ops are described once for the CPU and for CUDA, whose kernels take the same arguments.
namespace cnnbench {

template <class Program>
void describe_single(Program& program, const op::Multiply& s) {
  program.add_shared_kernel(
      kernels::Multiply<typename Program::Images>{.images = program.images(s.y),
                                                  .a = program.map.read(s.a),
                                                  .b = program.map.read(s.b),
                                                  .y = program.map.write(s.y)});
}

template <class Program>
void describe_single(Program& program, const op::Shuffle& s) {
  program.add_shared_kernel(
      kernels::Shuffle<typename Program::Images>{.images = program.images(s.x),
                                                 .groups = s.groups,
                                                 .x = program.map.read(s.x),
                                                 .y = program.map.write(s.y)});
}

template <class Program>
void describe_single(Program& program, const op::Pad& s) {
  program.add_shared_kernel(kernels::Pad<typename Program::Images>{.in = program.images(s.x),
                                                                   .out = program.images(s.y),
                                                                   .top = s.top,
                                                                   .left = s.left,
                                                                   .x = program.map.read(s.x),
                                                                   .y = program.map.write(s.y)});
}

template <class Program>
void describe_single(Program& program, const op::Resample& s) {
  const auto taps_of = [&](const AxisMap& map) {
    return kernels::Taps{program.table("a resampling's starts", map.starts),
                         program.table("a resampling's taps", map.taps)};
  };
  program.add_shared_kernel(
      kernels::Resample<typename Program::Images>{.in = program.images(s.x),
                                                  .out = program.images(s.y),
                                                  .rows = taps_of(s.map->rows),
                                                  .columns = taps_of(s.map->columns),
                                                  .x = program.map.read(s.x),
                                                  .y = program.map.write(s.y)});
}

template <class Program>
void describe_single(Program& program, const op::MoveBlocks& s) {
  const auto in = program.images(s.x);
  const auto out = program.images(s.y);
  const bool to_space = out.pixels() > in.pixels();
  const auto& deep = to_space ? in : out;
  const auto& wide = to_space ? out : in;
  // With one pixel in a block, the two orders are the same.
  const bool is_dcr = s.order == BlockOrder::kDcr || in.channels == out.channels;
  program.add_shared_kernel(kernels::MoveBlocks<typename Program::Images>{
      .in = in,
      .out = out,
      .to_space = to_space,
      .block_height = wide.height / deep.height,
      .block_width = wide.width / deep.width,
      .channel_step = is_dcr ? 1 : deep.channels / wide.channels,
      .place_step = is_dcr ? wide.channels : 1,
      .x = program.map.read(s.x),
      .y = program.map.write(s.y)});
}

// For the forward pass, `dy` is absent and `dx` is y.
template <class Program>
void describe_single(Program& program, const op::PreluGradient& s) {
  MemoryMap& map = program.map;
  add_prelu(program, {.images = program.images(s.x),
                      .is_shared = program.plan.dims(s.slope).c == 1,
                      .x = map.write(s.x),
                      .slope = map.floats(s.slope),
                      .result = map.write(s.dx),
                      .dy = map.write(s.dy),
                      .dslope = map.floats(s.dslope)});
}

template <class Program>
void describe_single(Program& program, const op::Prelu& s) {
  describe_single(program, op::PreluGradient{kNoTensor, s.x, s.slope, s.y, kNoTensor});
}

// For the forward pass, `dy` is absent and `dx` is y. Both passes read x and dy twice.
template <class Program>
void describe_single(Program& program, const op::GroupNormGradient& s) {
  MemoryMap& map = program.map;
  const op::GroupNorm& norm = s.forward;
  const Dims& padded = map.storage(norm.x).padded;
  const size_t bytes = padded.n * padded.c * sizeof(float);
  const auto kept = [&](Auxiliary kind) {
    return map.at<float>(map.auxiliary(norm.y, kind, bytes));
  };
  const auto scratch = [&] { return map.at<float>(map.workspace(bytes)); };
  add_group_norm(program, {.images = program.images(norm.x),
                           .padded_channels = static_cast<int>(padded.c),
                           .groups = norm.groups,
                           .epsilon = static_cast<float>(norm.epsilon),
                           .x = map.write(norm.x, 2),
                           .gamma = map.floats(norm.gamma),
                           .beta = map.floats(norm.beta),
                           .result = map.write(s.dx),
                           .dy = map.write(s.dy, 2),
                           .dgamma = map.floats(s.dgamma),
                           .dbeta = map.floats(s.dbeta),
                           .mean = kept(Auxiliary::kGroupMeans),
                           .scale = kept(Auxiliary::kGroupScales),
                           .first_sum = scratch(),
                           .second_sum = scratch(),
                           .tilt = scratch(),
                           .shift = scratch()});
}

template <class Program>
void describe_single(Program& program, const op::GroupNorm& s) {
  describe_single(program, op::GroupNormGradient{s, kNoTensor, s.y, kNoTensor, kNoTensor});
}

}  // namespace cnnbench
