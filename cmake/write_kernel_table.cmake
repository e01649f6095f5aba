# Run with KEPT (nvcc's kept files), KERNELS (the unit of all kernels) and OUTPUT set. It writes that
# unit again, with the fatbin and the table that kernels/cuda/by_name/kernel_library.h declares.
cmake_policy(VERSION 3.22)
file(GLOB ptx_files "${KEPT}/*.ptx")
list(GET ptx_files 0 ptx)
file(STRINGS "${ptx}" entries REGEX "\\.entry ")

set(number 0)
foreach(entry IN LISTS entries)
  string(REGEX REPLACE ".*\\.entry ([A-Za-z0-9_]+).*" "\\1" name "${entry}")
  # The compilers differ only in what they call an anonymous namespace. Its length comes before it.
  set(symbol "${name}")
  if(name MATCHES "([0-9]+)(_GLOBAL__N_.*)")
    set(length ${CMAKE_MATCH_1})
    string(SUBSTRING "${CMAKE_MATCH_2}" 0 ${length} namespace)
    string(REPLACE "${length}${namespace}" "12_GLOBAL__N_1" symbol "${name}")
  endif()
  math(EXPR number "${number} + 1")
  string(APPEND declarations "void kernel_${number}() asm(\"${symbol}\");\n")
  string(APPEND rows "    {kernel_${number}, \"${name}\"},\n")
endforeach()

file(WRITE "${OUTPUT}" "#include \"${KERNELS}\"

asm(R\"(
  .data
  .balign 16
cnnbench_fatbin:
  .incbin \"${KEPT}/cuda_kernels.fatbin\"
  .text
)\");
extern \"C\" const char cnnbench_fatbin[];

namespace cnnbench::kernels::cuda::by_name {

${declarations}
std::span<const NamedKernel> kernel_table() {
  static const NamedKernel kTable[] = {
${rows}  };
  return kTable;
}

const void* fatbin() {
  return cnnbench_fatbin;
}

}
")
