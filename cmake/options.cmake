# The parts that a build can leave out. Inside another project, the default is the library alone.
include(CMakeDependentOption)

option(TRIVET_TEXT "Build tokenizers, language models and encoders" ON)
option(TRIVET_APPS "Build the trivet command" ${PROJECT_IS_TOP_LEVEL})
cmake_dependent_option(TRIVET_SERVER "Build `trivet serve`" ON "TRIVET_APPS;TRIVET_TEXT" OFF)
option(TRIVET_PYTHON "Build the Python package" OFF)
option(TRIVET_INSTALL "Install the libraries, the headers and the command" ${PROJECT_IS_TOP_LEVEL})

if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED TRIVET_MPI)
  find_package(MPI QUIET COMPONENTS C)
  set(has_mpi ${MPI_C_FOUND})
else()
  set(has_mpi OFF)
endif()
option(TRIVET_MPI "Build the library that runs collectives over MPI" ${has_mpi})

option(TRIVET_TESTS "Build the tests, the examples and the benchmarks" OFF)
option(TRIVET_WERROR "Treat warnings as errors" OFF)
set(TRIVET_SANITIZE "" CACHE STRING "Sanitizers, as given to -fsanitize=")

if(TRIVET_TESTS AND NOT TRIVET_TEXT)
  message(FATAL_ERROR "TRIVET_TESTS needs TRIVET_TEXT")
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
