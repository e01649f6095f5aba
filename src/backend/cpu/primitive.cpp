#include "backend/cpu/primitive.h"

namespace cnnbench::cpu {
namespace {

using Desc = dnnl::memory::desc;

void add_call(Program& program, const dnnl::primitive_desc_base& description,
              std::vector<Operand> arguments) {
  const Desc scratch = description.scratchpad_desc();
  if (const Buffer buffer = program.map.workspace(scratch.get_size())) {
    arguments.push_back({DNNL_ARG_SCRATCHPAD, scratch, buffer});
  }
  // Making the primitive generates its code, which a program without addresses does not need.
  if (!program.map.has_addresses()) {
    program.add({});
    return;
  }
  std::unordered_map<int, dnnl::memory> memories;
  for (const auto& [id, desc, buffer] : arguments) {
    memories[id] = dnnl::memory(desc, engine(), program.map.at(buffer));
  }
  program.add([primitive = dnnl::primitive(description.get()), memories,
               stream = dnnl::stream(engine())](StepState&) mutable {
    primitive.execute(stream, memories);
    stream.wait();
  });
}

}  // namespace

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

dnnl::memory::data_type onednn_type(DataType type) {
  return type == DataType::kBfloat16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

void add_reorder(Program& program, const Operand& from, const Operand& to) {
  const dnnl::reorder::primitive_desc reorder(engine(), from.stored, engine(), to.stored,
                                              onednn::attributes());
  add_call(program, reorder,
           {{DNNL_ARG_FROM, from.stored, from.buffer}, {DNNL_ARG_TO, to.stored, to.buffer}});
}

void add_primitive(Program& program, const dnnl::primitive_desc& primitive,
                   const std::vector<Operand>& inputs, const Operand& output, Buffer addend) {
  const auto as_wanted = [&](const Operand& operand) {
    const Desc wanted = primitive.query_md(dnnl::query::exec_arg_md, operand.argument);
    return wanted == operand.stored
               ? operand
               : Operand{operand.argument, wanted, program.map.workspace(wanted.get_size())};
  };
  std::vector<Operand> arguments;
  for (const Operand& input : inputs) {
    if (const Operand& wanted = arguments.emplace_back(as_wanted(input));
        wanted.stored != input.stored) {
      add_reorder(program, input, wanted);
    }
  }
  const Operand written = arguments.emplace_back(as_wanted(output));
  if (addend && addend.index != written.buffer.index) {
    add_reorder(program, {output.argument, output.stored, addend}, written);
  }
  add_call(program, primitive, arguments);
  if (written.stored != output.stored) {
    add_reorder(program, written, output);
  }
  program.map.fused_op().engine = std::string("oneDNN ") + primitive.impl_info_str();
}

}  // namespace cnnbench::cpu
