# The unit tests find the CPU module beside them, as the program does.
set_target_properties(unit_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")

# Stand-ins for NVIDIA's driver, for our CUDA module and for DXGI.
add_library(standin_driver MODULE ../standin/driver/standin_driver.cpp)
add_library(standin_module MODULE ../standin/driver/standin_module.cpp)
add_library(standin_dxgi MODULE ../standin/driver/standin_dxgi.cpp)
target_link_libraries(standin_module PRIVATE cnnbench_cpu)
foreach(target standin_driver standin_module standin_dxgi)
  target_compile_options(${target} PRIVATE -O0)
endforeach()

function(add_python_test name folder file)
  add_test(NAME ${name} COMMAND "${Python3_EXECUTABLE}" -m unittest discover -p "${file}"
           WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/tests/${folder}")
  set(path "${PROJECT_SOURCE_DIR}/scripts:${PROJECT_SOURCE_DIR}/tests/cli")
  set_tests_properties(${name} PROPERTIES ${ARGN} ENVIRONMENT
                       "CNNBENCH=${PROJECT_BINARY_DIR}/cnnbench;PYTHONPATH=${path}")
endfunction()

add_python_test(windows_program windows test_program.py)
# These tests put cards into Wine's registry, where any other test would find them.
add_python_test(windows_gpu windows test_gpu.py RUN_SERIAL ON)
foreach(name bundle linux)
  add_python_test(windows_slow_${name} windows test_slow_${name}.py LABELS slow)
endforeach()
# The other files of tests/cli are about Linux's libraries, shells, /proc or MPI.
foreach(name bound checkpoints ci_outputs compare data file_rule flags fleet gate inference logs model_file onnx outputs
             percentiles public_commands quick released trend
             report run speedup streams sweep text training_flags true_accuracy zoo)
  file(GLOB script RELATIVE "${PROJECT_SOURCE_DIR}/tests" "../cli/*/test_${name}.py")
  cmake_path(GET script PARENT_PATH folder)
  add_python_test(cli_${name} ${folder} test_${name}.py LABELS slow)
endforeach()
