#include "kernels/cpu/prelude.h"

#ifndef __clang__
#pragma GCC target("avx2,fma,bmi2")
#endif
#define CNNBENCH_LANES 8
#include "kernels/cpu/table.h"

namespace cnnbench::kernels::cpu {

Kernels avx2_kernels(Element element) {
  return kernel_table(element);
}

}  // namespace cnnbench::kernels::cpu
