pkg_check_modules(XXHASH REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(TEXT REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)

# Only the files of a tier are compiled for its instructions. They run after the processor is known.
file(GLOB_RECURSE kernels CONFIGURE_DEPENDS kernels/*.c)
file(GLOB avx2 CONFIGURE_DEPENDS kernels/x86/*_avx2.c)
set_property(SOURCE ${kernels} APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O3>)
set_property(SOURCE ${avx2} APPEND PROPERTY COMPILE_OPTIONS -mavx2 -mfma -mf16c)

# GCC would write out the tail of each of these many small loops, and so double their size.
file(GLOB_RECURSE maps CONFIGURE_DEPENDS kernels/*/vector*.c)
set_property(SOURCE ${maps} APPEND PROPERTY COMPILE_OPTIONS
             $<$<C_COMPILER_ID:GNU>:--param=max-completely-peel-times=2>)

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(FILTER sources EXCLUDE REGEX "/kernels/x86/")
endif()

add_library(trivet_objects OBJECT ${sources})
target_include_directories(trivet_objects PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
target_link_libraries(trivet_objects
                      PUBLIC PkgConfig::XXHASH PkgConfig::TEXT Threads::Threads m ${CMAKE_DL_LIBS})

add_library(trivet STATIC)
target_link_libraries(trivet PUBLIC trivet_objects)

add_library(trivet_shared SHARED)
target_link_libraries(trivet_shared PRIVATE trivet_objects)
target_include_directories(trivet_shared PUBLIC ${PROJECT_SOURCE_DIR}/include)

set_target_properties(trivet trivet_shared PROPERTIES
  OUTPUT_NAME trivet
  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
