# A toolchain file for the architecture that this machine is not, with Debian's cross compiler.
# scripts/test-tiers unpacks that architecture's libraries into build/cross-libraries.
set(CMAKE_SYSTEM_NAME Linux)
if(CMAKE_HOST_SYSTEM_PROCESSOR STREQUAL x86_64)
  set(CMAKE_SYSTEM_PROCESSOR aarch64)
else()
  set(CMAKE_SYSTEM_PROCESSOR x86_64)
endif()

set(triple ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
set(CMAKE_C_COMPILER ${triple}-gcc)

get_filename_component(libraries ${CMAKE_CURRENT_LIST_DIR}/../build/cross-libraries ABSOLUTE)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${libraries})
set(ENV{PKG_CONFIG_LIBDIR} ${libraries}/usr/lib/${triple}/pkgconfig)
set(CMAKE_C_STANDARD_INCLUDE_DIRECTORIES ${libraries}/usr/include)
set(CMAKE_LIBRARY_PATH ${libraries}/usr/lib/${triple})
