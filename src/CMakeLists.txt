file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "^mpi/")
if(NOT TRIVET_TEXT)
  list(FILTER sources EXCLUDE REGEX "^(text|llm)/")
endif()

set(for_speed $<NOT:$<CONFIG:Debug,MinSizeRel>>)

include(${PROJECT_SOURCE_DIR}/cmake/tiers.cmake)

file(GLOB_RECURSE kernels CONFIGURE_DEPENDS kernels/*.c)
set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS $<${for_speed}:-O3>)

# GCC would write out the tail of each of these many small loops, and so double their size.
file(GLOB_RECURSE maps CONFIGURE_DEPENDS kernels/*/vector*.c)
set_property(SOURCE ${maps} APPEND PROPERTY COMPILE_OPTIONS
             $<$<C_COMPILER_ID:GNU>:--param=max-completely-peel-times=2>)

# Code that runs once for a model or a message is compiled for size, except where it loops over a
# tensor's elements.
set(cold ${sources})
list(FILTER cold INCLUDE REGEX
     "^(import|export|backends/pjrt|text/template|llm/models|llm/encoders)/|^ir/print")
list(FILTER cold EXCLUDE REGEX "/(tokens|parse_dense|literals|weights|tensor[a-z_]*)\\.c$")
set_property(SOURCE ${cold} APPEND PROPERTY COMPILE_OPTIONS $<${for_speed}:-Os>)

if(TRIVET_SANITIZE MATCHES fuzzer)
  set_property(SOURCE backends/cpu/plan.c APPEND PROPERTY COMPILE_DEFINITIONS TRV_FUZZED)
endif()

add_library(trivet_objects OBJECT ${sources})
target_include_directories(trivet_objects PRIVATE ${PROJECT_SOURCE_DIR}/include .)
target_link_libraries(trivet_objects PRIVATE ${library_dependencies})

add_library(trivet STATIC $<TARGET_OBJECTS:trivet_objects>)
add_library(trivet_shared SHARED $<TARGET_OBJECTS:trivet_objects>)
add_library(trivet::static ALIAS trivet)
add_library(trivet::trivet ALIAS trivet_shared)

set_target_properties(trivet PROPERTIES EXPORT_NAME static)
set_target_properties(trivet_shared PROPERTIES
  EXPORT_NAME trivet
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR})

foreach(library trivet trivet_shared)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${library_dependencies})
  set_target_properties(${library} PROPERTIES
    OUTPUT_NAME trivet
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()

if(NOT TRIVET_TEXT)
  target_compile_definitions(trivet INTERFACE TRV_WITHOUT_TEXT)
  target_compile_definitions(trivet_shared INTERFACE TRV_WITHOUT_TEXT)
endif()

# The library calls its own public functions directly.
target_link_options(trivet_shared PRIVATE LINKER:-Bsymbolic-functions)

# A pointer in a table then takes a bit of the file, and not 24 bytes. It needs glibc 2.36.
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_QUIET ON)
set(CMAKE_REQUIRED_LINK_OPTIONS LINKER:-z,pack-relative-relocs,--fatal-warnings)
check_c_source_compiles("#include <features.h>
                         int main(void) { return sizeof(char[__GLIBC_PREREQ(2, 36) - 1]); }"
                        TRIVET_CAN_PACK_RELOCATIONS)
if(TRIVET_CAN_PACK_RELOCATIONS)
  target_link_options(trivet_shared PRIVATE LINKER:-z,pack-relative-relocs)
endif()

if(TRIVET_MPI AND EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/mpi)
  add_subdirectory(mpi)
endif()
