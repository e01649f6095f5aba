#pragma once

#include "kernels/cuda/kernels.h"
#include "kernels/pattern.h"

// The kernels that test a machine and take no part in training.
namespace cnnbench::kernels::cuda {

cudaError_t exponentiate(const float* x, float* y, unsigned count, Queue queue);

cudaError_t write_pattern(uint32_t* words, unsigned count, Pattern pattern, Queue queue);

// Adds to `wrong` the number of words that differ from the pattern.
cudaError_t count_wrong_words(const uint32_t* words, unsigned count, Pattern pattern,
                              unsigned* wrong, Queue queue);

}  // namespace cnnbench::kernels::cuda
