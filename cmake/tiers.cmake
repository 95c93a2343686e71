# Only the files of a kernel tier are compiled for its instructions. They run after the processor is
# known. A file belongs to the tier that its name ends with.

set(tier_flags_avx2 -mavx2 -mfma -mf16c)
set(tier_flags_avx_vnni ${tier_flags_avx2} -mavxvnni)
set(tier_flags_avx512 ${tier_flags_avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni)
set(tier_flags_neon -march=armv8.2-a+dotprod)

# GCC's early scheduling hoists a tile's loads until its sums no longer fit the registers.
list(APPEND tier_flags_neon $<$<C_COMPILER_ID:GNU>:-fno-schedule-insns>)

foreach(tier avx2 avx_vnni avx512 neon)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS kernels/*_${tier}.c)
  set_property(SOURCE ${files} APPEND PROPERTY COMPILE_OPTIONS ${tier_flags_${tier}})
endforeach()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(FILTER sources EXCLUDE REGEX "^kernels/arm/")
else()
  list(FILTER sources EXCLUDE REGEX "^kernels/x86/")
endif()
