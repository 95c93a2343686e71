# A user's project that builds the Trivet in TRIVET_SOURCE, with the optional parts left out.
cmake_minimum_required(VERSION 3.21)
project(enclosing C)

function(describe_settings out)
  get_directory_property(options COMPILE_OPTIONS)
  get_directory_property(definitions COMPILE_DEFINITIONS)
  get_directory_property(link_options LINK_OPTIONS)
  set(${out} "${options} ${definitions} ${link_options} ${CMAKE_BUILD_TYPE} ${CMAKE_C_FLAGS}"
             "${CMAKE_C_FLAGS_RELEASE} ${CMAKE_C_STANDARD} ${CMAKE_C_VISIBILITY_PRESET}"
             "${CMAKE_RUNTIME_OUTPUT_DIRECTORY} ${CMAKE_INSTALL_LIBDIR} ${CPACK_GENERATOR}"
      PARENT_SCOPE)
endfunction()

describe_settings(before)
set(TRIVET_TEXT OFF)
set(TRIVET_APPS ON)
add_subdirectory(${TRIVET_SOURCE} trivet)
describe_settings(after)

if(NOT before STREQUAL after)
  message(FATAL_ERROR "Trivet changed this project's settings from ${before} to ${after}")
endif()

add_executable(policy ${TRIVET_SOURCE}/examples/policy.c)
target_link_libraries(policy PRIVATE trivet::static)

# The shared library lacks nothing that the left-out parts had.
target_link_options(trivet_shared PRIVATE LINKER:--no-undefined)
