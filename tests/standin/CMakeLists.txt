find_package(Boost REQUIRED COMPONENTS context)

add_library(cuda_standin STATIC
  allocation.cpp
  block.cpp
  convolution.cpp
  cublaslt.cpp
  cudnn_descriptor.cpp
  cudnn_engine.cpp
  cudnn_execute.cpp
  cudnn_finalize.cpp
  cudnn_problem.cpp
  device.cpp
  launch.cpp
  queue.cpp
  state.cpp
  stream.cpp
  tensor.cpp)
set_target_properties(cuda_standin PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_compile_features(cuda_standin PUBLIC cxx_std_20)
# Not a system directory, so the compiler finds this cuda_runtime.h before the toolkit's.
target_include_directories(cuda_standin PUBLIC include)
target_link_libraries(cuda_standin PUBLIC cnnbench_cuda_headers PRIVATE Boost::context fmt::fmt)
# Kernels read arrays through vector types, which nvcc allows.
target_compile_options(cuda_standin
  PUBLIC ${CNNBENCH_SANITIZE_FLAGS} -fno-strict-aliasing
  PRIVATE -Wall -Wextra -Wshadow -Werror)
target_link_options(cuda_standin PUBLIC ${CNNBENCH_SANITIZE_FLAGS})
# The inner loops reach the caller's memory only through ranges that were checked as a whole.
set_source_files_properties(block.cpp convolution.cpp tensor.cpp
  PROPERTIES COMPILE_OPTIONS "-O2;-fno-sanitize=all")

add_executable(standin_test standin_test.cpp library_test.cpp)
target_compile_options(standin_test PRIVATE -Wall -Wextra -Wshadow -Werror)
target_link_libraries(standin_test PRIVATE cuda_standin GTest::gtest_main)
add_test(NAME standin_test COMMAND standin_test)
