# Finds the system libraries that the chosen parts need, and names all that are missing at once.
find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)

set(missing_packages)
if(NOT PKG_CONFIG_FOUND)
  list(APPEND missing_packages pkg-config)
endif()

# trivet_need(NAME APT_PACKAGE MODULE...) gives the target PkgConfig::trivet_NAME.
macro(trivet_need name package)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(trivet_${name} QUIET IMPORTED_TARGET ${ARGN})
  endif()
  if(NOT trivet_${name}_FOUND)
    list(APPEND missing_packages ${package})
  endif()
endmacro()

# The same for the library itself. Whoever links it statically needs these too.
set(library_modules)
set(library_packages)
set(library_dependencies Threads::Threads m ${CMAKE_DL_LIBS})
macro(trivet_library_needs module package)
  trivet_need(${module} ${package} ${module})
  list(APPEND library_modules ${module})
  list(APPEND library_packages ${package})
  list(APPEND library_dependencies PkgConfig::trivet_${module})
endmacro()

trivet_library_needs(libxxhash libxxhash-dev)
if(TRIVET_TEXT)
  trivet_library_needs(libpcre2-8 libpcre2-dev)
  trivet_library_needs(libutf8proc libutf8proc-dev)
endif()

if(TRIVET_APPS AND TRIVET_TEXT)
  trivet_need(edit libedit-dev libedit)
  trivet_need(nettle nettle-dev nettle)
  trivet_need(curl libcurl4-openssl-dev libcurl)
endif()

if(TRIVET_SERVER)
  trivet_need(event libevent-dev libevent_core libevent_extra libevent_pthreads)
endif()

if(TRIVET_TESTS)
  trivet_need(cmocka libcmocka-dev cmocka)
endif()

if(TRIVET_MPI)
  find_package(MPI QUIET COMPONENTS C)
  if(NOT MPI_C_FOUND)
    list(APPEND missing_packages libopenmpi-dev)
  endif()
endif()

if(TRIVET_PYTHON)
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
  if(NOT Python_FOUND)
    list(APPEND missing_packages python3-dev)
  endif()
endif()

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR
          "Trivet needs system libraries that are not installed. On Debian or Ubuntu:\n"
          "  sudo apt-get install ${missing_packages}\n"
          "docs/installing.md says which parts can be left out instead.")
endif()
