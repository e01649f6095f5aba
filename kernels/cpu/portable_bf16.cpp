#include "kernels/cpu/prelude.h"

#define CNNBENCH_LANES 8
#define CNNBENCH_SPLITS_VECTORS
#include "kernels/cpu/table.h"

namespace cnnbench::kernels::cpu {

Kernels portable_bf16_kernels() {
  return kernels_for<Bfloat16>();
}

}  // namespace cnnbench::kernels::cpu
