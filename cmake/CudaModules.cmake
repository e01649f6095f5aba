set(CNNBENCH_CUDA_ROOTS "" CACHE STRING "CUDA toolkits to build a module with, one for each major")
set(CNNBENCH_CUDA_ARCHITECTURES "" CACHE STRING "Compute capabilities to compile kernels for")
add_custom_target(cuda_modules ALL)
