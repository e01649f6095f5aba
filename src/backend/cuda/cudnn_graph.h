#pragma once

#include <optional>

#include "backend/cuda/descriptor.h"
#include "backend/cuda/product.h"

namespace cnnbench::cuda {

// A product as cuDNN's operation graph. Empty where cuDNN has no such graph. `handle` may be null.
std::optional<Descriptor> operation_graph(const Product& product, cudnnHandle_t handle);

// The addresses of that graph's tensors.
Descriptor variant_pack(const Product& product, const Operands& operands);

}  // namespace cnnbench::cuda
