# It stands on the public API alone, and the command's MPI module is built from the same objects.
add_library(trivet_mpi_objects OBJECT transport.c)
target_include_directories(trivet_mpi_objects PUBLIC include ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(trivet_mpi_objects PUBLIC MPI::MPI_C)

add_library(trivet_mpi SHARED $<TARGET_OBJECTS:trivet_mpi_objects>)
add_library(trivet::mpi ALIAS trivet_mpi)
target_include_directories(trivet_mpi INTERFACE
                           $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
target_link_libraries(trivet_mpi PUBLIC trivet_shared MPI::MPI_C)
set_target_properties(trivet_mpi PROPERTIES
  EXPORT_NAME mpi
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR}
  INSTALL_RPATH $ORIGIN
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
