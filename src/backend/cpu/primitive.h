#pragma once

#include <vector>

#include "backend/cpu/onednn.h"
#include "backend/cpu/program.h"

namespace cnnbench::cpu {

using Sizes = dnnl::memory::dims;

const dnnl::engine& engine();
dnnl::memory::data_type onednn_type(DataType type);

struct Operand {
  int argument;  // DNNL_ARG_*
  dnnl::memory::desc stored;
  Buffer buffer;
};

void add_reorder(Program& program, const Operand& from, const Operand& to);

// Adds a primitive to the current fused op. If the primitive wants an operand in another layout or
// type, that operand is reordered through a workspace. An `addend` is first copied to where the
// primitive writes, for a sum post-op.
void add_primitive(Program& program, const dnnl::primitive_desc& primitive,
                   const std::vector<Operand>& inputs, const Operand& output, Buffer addend = {});

}  // namespace cnnbench::cpu
