# NAME.c and any sources in the folder NAME are the program bench_NAME.
file(GLOB benchmarks CONFIGURE_DEPENDS *.c)
foreach(source ${benchmarks})
  get_filename_component(name ${source} NAME_WE)
  file(GLOB parts CONFIGURE_DEPENDS ${name}/*.c)
  add_executable(bench_${name} ${source} ${parts})
  target_include_directories(bench_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(bench_${name} PRIVATE trivet)
endforeach()
