# An example links to the shared library, so it can reach only the public API.
file(GLOB examples CONFIGURE_DEPENDS *.c)
if(NOT TRIVET_MPI)
  list(FILTER examples EXCLUDE REGEX "/data_parallel\\.c$")
endif()

foreach(source ${examples})
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE trivet_shared m)
endforeach()

if(TRIVET_MPI)
  target_link_libraries(example_data_parallel PRIVATE trivet_mpi)
endif()
