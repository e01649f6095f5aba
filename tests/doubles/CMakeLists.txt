# With no GPU, cuDNN cannot plan the engines that it compiles at run time. This double of the driver
# lets it, though nothing can run. tests/cli/doubles.py puts it before the unchanged program.
foreach(module IN LISTS cuda_module_targets)
  # Not every toolkit has a stub of the driver, but cuDNN holds the names that it will look up.
  get_target_property(cudnn ${module} CUDNN_FILE)
  file(REAL_PATH "${cudnn}" cudnn)
  cmake_path(REPLACE_FILENAME cudnn libcudnn_graph.so.9 OUTPUT_VARIABLE cudnn_graph)
  file(STRINGS "${cudnn_graph}" functions REGEX "^cu[A-Z][A-Za-z0-9_]+$")
  # Status 100 is CUDA_ERROR_NO_DEVICE.
  add_stub_library(${module}_driver driver_double.cpp libcuda.so.1 100 ${functions})
  target_link_libraries(${module}_driver PRIVATE ${module}_headers)
endforeach()
