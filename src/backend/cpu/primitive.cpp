#include "backend/cpu/primitive.h"

namespace cnnbench::cpu {
namespace {

using Desc = dnnl::memory::desc;

struct Argument {
  int id;
  Desc desc;
  Buffer buffer;
};

void add_call(Program& program, const dnnl::primitive_desc_base& description,
              std::vector<Argument> arguments) {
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

void add_reorder(Program& program, const Argument& from, const Argument& to) {
  const dnnl::reorder::primitive_desc reorder(engine(), from.desc, engine(), to.desc,
                                              onednn::attributes());
  add_call(program, reorder,
           {{DNNL_ARG_FROM, from.desc, from.buffer}, {DNNL_ARG_TO, to.desc, to.buffer}});
}

}  // namespace

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

dnnl::memory::data_type onednn_type(DataType type) {
  return type == DataType::kBfloat16 ? dnnl::memory::data_type::bf16 : dnnl::memory::data_type::f32;
}

void add_primitive(Program& program, const dnnl::primitive_desc& primitive,
                   const std::vector<Operand>& inputs, const Operand& output) {
  const auto stored_and_wanted = [&](const Operand& operand) {
    const Argument stored{operand.argument, operand.stored, program.map.tensor(operand.tensor)};
    const Desc wanted = primitive.query_md(dnnl::query::exec_arg_md, operand.argument);
    const Buffer buffer =
        wanted == stored.desc ? stored.buffer : program.map.workspace(wanted.get_size());
    return std::pair{stored, Argument{operand.argument, wanted, buffer}};
  };
  std::vector<Argument> arguments;
  for (const Operand& input : inputs) {
    const auto [stored, wanted] = stored_and_wanted(input);
    if (stored.desc != wanted.desc) {
      add_reorder(program, stored, wanted);
    }
    arguments.push_back(wanted);
  }
  const auto [stored, wanted] = stored_and_wanted(output);
  arguments.push_back(wanted);
  add_call(program, primitive, arguments);
  if (stored.desc != wanted.desc) {
    add_reorder(program, wanted, stored);
  }
  program.map.fused_op().engine = std::string("oneDNN ") + primitive.impl_info_str();
}

}  // namespace cnnbench::cpu
