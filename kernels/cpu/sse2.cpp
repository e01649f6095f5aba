#include "kernels/cpu/prelude.h"

#define CNNBENCH_LANES 8
#define CNNBENCH_SPLITS_VECTORS
#include "kernels/cpu/table.h"

namespace cnnbench::kernels::cpu {

Kernels sse2_kernels() {
  return kernels_for<float>();
}

}  // namespace cnnbench::kernels::cpu
