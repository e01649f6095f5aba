#include "kernels/cuda/block.cuh"

// The last kernel of a step reports the loss to the host and advances the step's state.
namespace cnnbench::kernels::cuda {
namespace {

constexpr float kMaxLossScale = 0x1p60F;

CNNBENCH_DEVICE void adjust_loss_scale(Control& control, int steps_to_double) {
  if (control.overflowed != 0) {
    control.loss_scale = fmaxf(control.loss_scale / 2, 1);
    control.good_steps = 0;
  } else if (++control.good_steps >= steps_to_double) {
    control.loss_scale = fminf(control.loss_scale * 2, kMaxLossScale);
    control.good_steps = 0;
  }
}

CNNBENCH_DEVICE void advance(const StepEnd& a, Control& control) {
  ++control.step;
  if (a.steps_to_double > 0) {
    adjust_loss_scale(control, a.steps_to_double);
  }
  if (a.is_adam && control.overflowed == 0) {
    control.first_power *= a.first_beta;
    control.second_power *= a.second_beta;
    control.rate_correction = sqrtf(static_cast<float>(1 - control.second_power)) /
                              static_cast<float>(1 - control.first_power);
  }
}

__global__ void __launch_bounds__(kThreads) end_step_kernel(Pdl pdl, StepEnd a) {
  pdl.wait_for_previous_kernel();
  Control control = *a.control;
  Report& report = a.reports[static_cast<unsigned>(control.step) % a.report_count];
  // The next learning rate is loaded first, since it comes from host memory and arrives late.
  const float next_rate = threadIdx.x == 0 ? report.next_rate : 0;
  float squares = 0;
  for (int i = static_cast<int>(threadIdx.x); i < a.square_count; i += kThreads) {
    squares += a.squares[i];
  }
  squares = block_sum(squares);
  if (threadIdx.x != 0) {
    return;
  }
  if (control.frozen == 0) {
    report = {next_rate,     a.loss[0],          squares,           a.accuracy[0],
              a.accuracy[1], control.loss_scale, control.overflowed};
    control.rate = next_rate;
    advance(a, control);
  }
  control.overflowed = 0;
  *a.control = control;
}

}  // namespace

cudaError_t end_step(const StepEnd& end, Queue queue) {
  return launch(end_step_kernel, {1, kThreads}, queue, end);
}

}  // namespace cnnbench::kernels::cuda
