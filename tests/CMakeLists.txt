file(GLOB support CONFIGURE_DEPENDS support/*.c)
add_library(test_support STATIC ${support})
target_include_directories(test_support PUBLIC . ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(test_support PUBLIC trivet PkgConfig::trivet_cmocka)
target_link_options(test_support INTERFACE
                    LINKER:--wrap=trv_arena_init,--undefined=__wrap_trv_arena_init)

# FOLDER/NAME_test.c is a cmocka program. FOLDER/NAME_driver.c is a program that a comparison with
# a Python oracle starts. Both are built as tests/FOLDER_NAME_test or _driver.
file(GLOB_RECURSE programs CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
     *_test.c *_driver.c)
if(NOT TARGET trivet_command OR NOT TRIVET_SERVER)
  list(FILTER programs EXCLUDE REGEX "^apps/")
endif()
foreach(source ${programs})
  string(REGEX REPLACE "\\.c$" "" name ${source})
  string(REPLACE "/" "_" name ${name})
  list(APPEND program_names ${name})
  add_library(${name}_object OBJECT ${source})
  target_link_libraries(${name}_object PRIVATE test_support)
  add_executable(${name})
  target_link_libraries(${name} PRIVATE ${name}_object test_support)
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  if(name MATCHES "_test$")
    add_test(NAME ${name} COMMAND ${name})
  endif()
endforeach()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_subdirectory(emulation EXCLUDE_FROM_ALL)
endif()

target_compile_definitions(compatibility_formats_test_object PRIVATE
                           STORED_FILES="${CMAKE_CURRENT_SOURCE_DIR}/compatibility/files")

# The tests of the promises share their workloads, and one of them makes system calls fail.
file(GLOB workloads CONFIGURE_DEPENDS promises/*.c)
list(FILTER workloads EXCLUDE REGEX "_(test|driver)\\.c$")
add_library(test_workloads STATIC ${workloads})
target_link_libraries(test_workloads PUBLIC test_support)
foreach(name failures_test sharing_threads_test files_driver)
  target_link_libraries(promises_${name}_object PUBLIC test_workloads)
endforeach()
target_link_options(promises_failures_test_object INTERFACE
                    LINKER:--wrap=mmap,--wrap=mprotect,--wrap=pthread_create)

# The one part of the command that is tested on its own.
if(TARGET apps_reply_test)
  target_sources(apps_reply_test PRIVATE
                 ../apps/server/reply.c ../apps/buffer.c ../apps/json.c ../apps/report.c)
  target_include_directories(apps_reply_test_object PUBLIC ../apps)
endif()

# A library for LD_PRELOAD, which makes the command's calls to the system fail.
add_library(faults MODULE support/preload/faults.c)
target_link_libraries(faults PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(faults PROPERTIES
  C_VISIBILITY_PRESET default
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# A program for mpirun to start. It exports its stand-in for a call of MPI's.
if(TRIVET_MPI)
  add_executable(mpi_collectives mpi/collectives.c)
  target_link_libraries(mpi_collectives PRIVATE trivet_mpi)
  set_target_properties(mpi_collectives PROPERTIES
    ENABLE_EXPORTS ON
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()

# The fuzz targets are compiled in every build, and linked where libFuzzer can run them.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c)
add_library(fuzz_targets OBJECT ${fuzz_sources})
target_link_libraries(fuzz_targets PUBLIC test_support)
if(TRIVET_SANITIZE MATCHES "address")
  add_executable(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_targets)
  target_link_options(fuzz PRIVATE -fsanitize=fuzzer
                      LINKER:--wrap=mmap,--wrap=munmap,--wrap=trv_hash
                      LINKER:--wrap=trv_jinja_state_init,--wrap=trv_dfa_build)
  set_target_properties(fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
