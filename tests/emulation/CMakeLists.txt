# emulated_NAME is the test or driver NAME, with AVX-512 and AVX-VNNI on AVX2's instructions. The
# objects here are linked first, so the linker never takes the library's own.
file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/kernels/x86/*_avx512.c
     ${PROJECT_SOURCE_DIR}/src/kernels/x86/*_avx_vnni.c)
add_library(emulated_tiers OBJECT ${kernels} processor.c)
target_include_directories(emulated_tiers PRIVATE ${PROJECT_SOURCE_DIR}/include
                           ${PROJECT_SOURCE_DIR}/src)
set_property(SOURCE ${kernels} PROPERTY COMPILE_OPTIONS -O1 -mavx2 -mfma -mf16c -Wno-psabi
             -include ${CMAKE_CURRENT_SOURCE_DIR}/intrinsics.h)
set_target_properties(emulated_tiers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

foreach(name ${program_names})
  add_executable(emulated_${name})
  target_link_libraries(emulated_${name} PRIVATE ${name}_object emulated_tiers test_support)
  set_target_properties(emulated_${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endforeach()
