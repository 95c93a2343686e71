cmake_minimum_required(VERSION 3.21)

file(STRINGS include/trivet/api.h version REGEX "define TRV_VERSION ")
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version}")
project(trivet VERSION ${version} LANGUAGES C
        DESCRIPTION "An embeddable tensor compiler and runtime")

include(cmake/options.cmake)
include(cmake/dependencies.cmake)
include(cmake/compiler.cmake)

add_subdirectory(src)

if(TRIVET_APPS)
  add_subdirectory(apps)
endif()

if(TRIVET_PYTHON)
  add_subdirectory(python)
endif()

if(TRIVET_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()

if(TRIVET_INSTALL)
  include(cmake/install.cmake)
endif()

if(TRIVET_INSTALL AND PROJECT_IS_TOP_LEVEL)
  include(cmake/packages.cmake)
endif()
