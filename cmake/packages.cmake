# `cpack` makes a tarball and, where dpkg is installed, Debian packages.
set(CPACK_GENERATOR TGZ)
find_program(TRIVET_SHLIBDEPS dpkg-shlibdeps)
if(TRIVET_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_FILE_NAME trivet-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT "The Trivet project")
set(CPACK_PACKAGE_DESCRIPTION
    "Runs language models, ONNX and JAX models, eager tensor code and sparse programs.")
set(CPACK_STRIP_FILES ON)
set(CPACK_SOURCE_GENERATOR "")

# Left to itself, CPack ignores a component's settings when there is only one.
set(CPACK_COMPONENTS_ALL trivet)
if(TRIVET_MPI)
  list(APPEND CPACK_COMPONENTS_ALL mpi)
endif()

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_TRIVET_PACKAGE_NAME trivet)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")

# MPI is a package of its own, so that the main one does not need it.
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_COMPONENT_MPI_DEPENDS trivet)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS ${PROJECT_BINARY_DIR})

# pkg-config refuses trivet.pc without the files of the libraries that it names.
list(JOIN library_packages ", " CPACK_DEBIAN_TRIVET_PACKAGE_RECOMMENDS)

# libcurl is loaded at run time, where dpkg-shlibdeps cannot see it.
if(TRIVET_APPS AND TRIVET_TEXT)
  set(CPACK_DEBIAN_TRIVET_PACKAGE_DEPENDS "libcurl4, ca-certificates")
endif()

include(CPack)
