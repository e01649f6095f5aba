// What the stand-in's own tests share.
#pragma once

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <vector>

#include "standin/control.h"

namespace standin {

using Floats = std::vector<float>;

class Standin : public testing::Test {
 protected:
  void SetUp() override { reset(); }
};

template <typename T = float>
T* upload(const std::vector<T>& values) {
  void* memory = nullptr;
  EXPECT_EQ(cudaMalloc(&memory, values.size() * sizeof(T)), cudaSuccess);
  cudaMemcpyAsync(memory, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
  cudaStreamSynchronize(nullptr);
  return static_cast<T*>(memory);
}

template <typename T>
std::vector<T> download(const T* memory, std::size_t count, cudaStream_t stream = nullptr) {
  std::vector<T> values(count);
  cudaMemcpyAsync(values.data(), memory, count * sizeof(T), cudaMemcpyDeviceToHost, stream);
  return values;
}

}  // namespace standin
