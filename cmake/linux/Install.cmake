# What `cmake --install` and the .deb hold. The folders are fixed, because the program finds its
# modules in ../lib/cnnbench.
set(module_folder lib/cnnbench)
set(doc_folder share/doc/cnnbench)

# The program itself prints its man page and completions, so they always have its flags.
function(install_program name)
  set(made "${PROJECT_BINARY_DIR}/generated/${name}")
  file(MAKE_DIRECTORY "${PROJECT_BINARY_DIR}/generated")
  foreach(kind man bash zsh fish)
    add_custom_command(TARGET ${name} POST_BUILD COMMAND ${name} --generate=${kind} > "${made}.${kind}"
                       VERBATIM)
  endforeach()
  set_target_properties(${name} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  set(part COMPONENT program ${ARGN})
  install(TARGETS ${name} DESTINATION bin ${part})
  install(FILES "${made}.man" DESTINATION share/man/man1 RENAME ${name}.1 ${part})
  install(FILES "${made}.bash" DESTINATION share/bash-completion/completions RENAME ${name} ${part})
  install(FILES "${made}.fish" DESTINATION share/fish/vendor_completions.d ${part})
  # Debian's zsh reads site-functions only under /usr/local.
  install(CODE "set(zsh_folder site-functions)
    if(CMAKE_INSTALL_PREFIX MATCHES /usr$ AND EXISTS /etc/debian_version)
      set(zsh_folder vendor-completions)
    endif()" COMPONENT program)
  install(FILES "${made}.zsh" DESTINATION "share/zsh/\${zsh_folder}" RENAME _${name} ${part})
endfunction()

# A toolkit that was fetched into the source folder goes away with it, so its libraries are copied.
# Any other is used where it is.
function(install_module target)
  string(REPLACE cnnbench_ "" name ${target})
  install(TARGETS ${target} ${target}_planning ${target}_planning_driver DESTINATION ${module_folder} COMPONENT ${name})
  get_target_property(toolkit ${target} TOOLKIT_ROOT)
  cmake_path(IS_PREFIX PROJECT_SOURCE_DIR "${toolkit}" NORMALIZE is_fetched)
  if(is_fetched)
    install(CODE "set(module_name ${name})
      set(source_folder [[${PROJECT_SOURCE_DIR}]])
      set(built_program [[$<TARGET_FILE:cnnbench>]])
      include([[${PROJECT_SOURCE_DIR}/cmake/linux/install_nvidia_libraries.cmake]])"
            COMPONENT ${name}_libraries)
  endif()
endfunction()

install_program(cnnbench)
if(TARGET cnnbench-micro)
  install_program(cnnbench-micro OPTIONAL)
endif()
if(TARGET cnnbench_mpi)
  set_target_properties(cnnbench_mpi PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON
                                                BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS cnnbench_mpi DESTINATION ${module_folder} COMPONENT program OPTIONAL)
endif()
foreach(target IN LISTS cuda_module_targets)
  install_module(${target})
endforeach()
install(FILES README.md CHANGELOG.md CONTRIBUTING.md DESTINATION ${doc_folder} COMPONENT program)
install(DIRECTORY docs DESTINATION ${doc_folder} COMPONENT program)
install(DIRECTORY models/examples DESTINATION ${doc_folder}/models COMPONENT program)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY "${PROJECT_BINARY_DIR}")
set(CPACK_PACKAGE_CONTACT "The cnnbench project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "benchmark of CNN training on GPUs and CPUs")
set(CPACK_PACKAGE_DESCRIPTION
    "Reports images/sec and each layer's time, validates GPU machines and compares\nruns. It takes the flags of tf_cnn_benchmarks.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS openmpi-bin)
include(CPack)
