#include "backend/backend.h"

#include "error/error.h"
#include "os/stopwatch.h"

namespace cnnbench {

NamedValues Backend::join_process_group(ProcessGroup& /*process_group*/) {
  refuse("the {} device exchanges no gradients: use gpu or cpu", to_string(device().kind));
}

double OpProfiler::time_alone(size_t index) {
  const Stopwatch stopwatch;
  run_fused_op(index);
  return stopwatch.seconds();
}

uint8_t* Executable::allocate_on_host(size_t bytes) {
  batches_.resize(bytes);
  return batches_.data();
}

}  // namespace cnnbench
