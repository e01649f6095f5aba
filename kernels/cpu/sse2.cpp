#include "kernels/cpu/prelude.h"

#define CNNBENCH_LANES 8
#include "kernels/cpu/table.h"

namespace cnnbench::kernels::cpu {

Kernels sse2_kernels(Element element) {
  return kernel_table(element);
}

}  // namespace cnnbench::kernels::cpu
