# What `cmake --install` puts in place. The tree can be moved: nothing in it names its prefix.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/trivet)

# trivet_install_library(TARGET PART COMPONENT). Each part has a file of targets to itself, so that
# a user needs the dependencies of only those that they ask for.
function(trivet_install_library target part component)
  install(TARGETS ${target} EXPORT trivet-${part} COMPONENT ${component}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT trivet-${part} NAMESPACE trivet:: DESTINATION ${package_folder}
          COMPONENT ${component})
endfunction()

# trivet_install_pkg_config(NAME COMPONENT)
function(trivet_install_pkg_config name component)
  file(RELATIVE_PATH to_prefix ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_PREFIX} ${CMAKE_INSTALL_FULL_LIBDIR})
  string(REGEX REPLACE "/$" "" to_prefix ${to_prefix})
  list(JOIN library_modules " " requires)
  if(NOT TRIVET_TEXT)
    set(definitions " -DTRV_WITHOUT_TEXT")
  endif()

  configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
          COMPONENT ${component})
endfunction()

trivet_install_library(trivet_shared shared trivet)
trivet_install_library(trivet static trivet)
trivet_install_pkg_config(trivet trivet)
install(DIRECTORY include/trivet TYPE INCLUDE COMPONENT trivet)
install(FILES LICENSE README.md TYPE DOC COMPONENT trivet)
install(DIRECTORY docs TYPE DOC COMPONENT trivet)

if(TRIVET_APPS)
  install(TARGETS trivet_command COMPONENT trivet)
endif()

if(TRIVET_MPI)
  trivet_install_library(trivet_mpi mpi mpi)
  trivet_install_pkg_config(trivet-mpi mpi)
  install(DIRECTORY src/mpi/include/trivet TYPE INCLUDE COMPONENT mpi)
endif()

if(TRIVET_MPI AND TRIVET_APPS)
  install(TARGETS trivet_mpi_module DESTINATION ${CMAKE_INSTALL_LIBDIR}/trivet COMPONENT mpi)
endif()

configure_package_config_file(cmake/trivet-config.cmake.in package/trivet-config.cmake
                              INSTALL_DESTINATION ${package_folder} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(package/trivet-config-version.cmake
                                 COMPATIBILITY SameMajorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder} COMPONENT trivet)
