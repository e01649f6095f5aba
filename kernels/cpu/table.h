#pragma once

// This table of kernels is compiled once per instruction set. All kernels are in an unnamed
// namespace, so that the copies do not collide.

#include "kernels/cpu/batch_norm_pool.h"
#include "kernels/cpu/copy_channels.h"
#include "kernels/cpu/depthwise.h"
#include "kernels/cpu/direct.h"
#include "kernels/cpu/dropout.h"
#include "kernels/cpu/group_norm.h"
#include "kernels/cpu/layer_norm.h"
#include "kernels/cpu/load_batch.h"
#include "kernels/cpu/loss.h"
#include "kernels/cpu/lrn.h"
#include "kernels/cpu/multiply.h"
#include "kernels/cpu/pool.h"
#include "kernels/cpu/prelu.h"
#include "kernels/cpu/rearrange.h"
#include "kernels/cpu/resample.h"
#include "kernels/cpu/thin_dense.h"
#include "kernels/cpu/thin_gradients.h"
#include "kernels/cpu/update.h"
#include "kernels/cpu/winograd.h"

namespace cnnbench::kernels::cpu {
namespace {

template <class T>
void run_shared(const SharedKernel<Images>& kernel) {
  std::visit([](const auto& arguments) { run<T>(arguments); }, kernel);
}

template <class T>
Kernels kernels_for() {
  return {.lanes = kLanes,
          .forward_chain = forward_chain<T>,
          .backward_chain = backward_chain<T>,
          .pool_forward = pool_forward<T>,
          .pool_backward = pool_backward<T>,
          .norm_pool_forward = norm_pool_forward<T>,
          .norm_pool_backward = norm_pool_backward<T>,
          .copy_channels = copy_channels<T>,
          .draw_mask = draw_mask<T>,
          .dropout = dropout<T>,
          .draw_paths = draw_paths<T>,
          .shared = run_shared<T>,
          .image_dots = image_dots<T>,
          .layer_norm = layer_norm<T>,
          .layer_norm_gradient = layer_norm_gradient<T>,
          .group_norm = group_norm<T>,
          .prelu = prelu<T>,
          .depthwise_scratch_bytes = depthwise::scratch_bytes,
          .depthwise = depthwise::run<T>,
          .phases = phases<T>,
          .lrn = lrn<T>,
          .loss = loss<T>,
          .thin_dense = thin_dense,
          .thin_dgrad = thin_dgrad,
          .thin_wgrad = thin_wgrad,
          .direct_panel_bytes = direct::panel_bytes<T>,
          .write_direct_panels = direct::write_panels<T>,
          .direct_scratch_bytes = direct::scratch_bytes<T>,
          .direct = direct::run<T>,
          .winograd_point_bytes = winograd::point_bytes,
          .write_winograd_points = winograd::write_points,
          .winograd_scratch_bytes = winograd::scratch_bytes,
          .winograd = winograd::run<T>,
          .load_batch = load_batch<T>,
          .squared_error = squared_error<T>,
          .add_floats = add_floats,
          .update = update};
}

}  // namespace
}  // namespace cnnbench::kernels::cpu
