cmake_minimum_required(VERSION 3.21)
project(trivet VERSION 0.1.0 LANGUAGES C)

option(TRIVET_APPS "Build the trivet command" ${PROJECT_IS_TOP_LEVEL})
option(TRIVET_TESTS "Build the tests, the examples and the benchmarks" OFF)
option(TRIVET_WERROR "Treat warnings as errors" OFF)
set(TRIVET_SANITIZE "" CACHE STRING "Sanitizers, as given to -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
include(cmake/compiler.cmake)

add_subdirectory(src)

if(TRIVET_APPS)
  add_subdirectory(apps)
endif()

if(TRIVET_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()
