#include "kernels/cpu/prelude.h"

// Only the kernels for bf16 use its instructions, and they run only where the processor has them.
#ifndef __clang__
#pragma GCC target("avx2,fma,bmi2,avx512f,avx512bw,avx512dq,avx512vl,prefer-vector-width=512")
#pragma GCC target("avx512bf16")
#define CNNBENCH_HAS_BF16
#endif
#define CNNBENCH_LANES 16
#include "kernels/cpu/table.h"

namespace cnnbench::kernels::cpu {

Kernels avx512_kernels() {
  return kernels_for<float>();
}

Kernels avx512_bf16_kernels() {
  return kernels_for<Bfloat16>();
}

}  // namespace cnnbench::kernels::cpu
