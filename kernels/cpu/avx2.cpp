#include "kernels/cpu/prelude.h"

#ifndef __clang__
#pragma GCC target("avx2,fma,bmi2")
#endif
#define CNNBENCH_LANES 8
// The direct kernel has only twelve multiplications for each word here, so a loop would slow it.
#define CNNBENCH_UNROLLS_WORDS
#include "kernels/cpu/table.h"

namespace cnnbench::kernels::cpu {

Kernels avx2_kernels() {
  return kernels_for<float>();
}

}  // namespace cnnbench::kernels::cpu
