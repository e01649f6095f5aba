#pragma once

#include "kernels/arguments.h"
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

}  // namespace cnnbench
