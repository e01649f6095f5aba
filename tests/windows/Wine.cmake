# What any test of the build for Windows needs: GoogleTest from its sources, and Wine to run it.
set(CMAKE_CROSSCOMPILING_EMULATOR "${PROJECT_BINARY_DIR}/wine")
file(COPY "${CMAKE_CURRENT_LIST_DIR}/wine" DESTINATION "${PROJECT_BINARY_DIR}")
# Linux programs start cnnbench.exe by this name.
file(CREATE_LINK wine "${PROJECT_BINARY_DIR}/cnnbench" SYMBOLIC)
foreach(name msvcp140 vcomp140 vcruntime140 vcruntime140_1)
  place_dlls(runtime "${windows_tools}/runtime/${name}.dll")
endforeach()

set(sources /usr/src/googletest)
add_library(googletest STATIC ${sources}/googletest/src/gtest-all.cc ${sources}/googlemock/src/gmock-all.cc
                              ${sources}/googletest/src/gtest_main.cc)
target_include_directories(googletest SYSTEM PUBLIC ${sources}/googletest/include ${sources}/googlemock/include
                           PRIVATE ${sources}/googletest ${sources}/googlemock)
target_compile_options(googletest PRIVATE -O0 -w)
add_library(GTest::gmock ALIAS googletest)
add_library(GTest::gtest_main ALIAS googletest)
