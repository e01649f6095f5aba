# The program links no MPI. This module does, and is loaded only under mpirun or srun.
option(CNNBENCH_MPI "Build the module for mpirun and srun, where MPI is found" ON)

if(CNNBENCH_MPI)
  set(MPI_CXX_SKIP_MPICXX ON)
  find_package(MPI QUIET COMPONENTS CXX)
endif()
if(CNNBENCH_MPI AND MPI_CXX_FOUND)
  add_library(cnnbench_mpi MODULE src/distributed/mpi/module.cpp)
  target_link_libraries(cnnbench_mpi PRIVATE cnnbench_os MPI::MPI_CXX Threads::Threads)
  target_link_options(cnnbench_mpi PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
  add_dependencies(cnnbench cnnbench_mpi)
endif()
