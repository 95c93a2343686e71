# The package's extension module. The build folder gets a whole package, for the tests:
# PYTHONPATH=BUILD/python.
set(package ${CMAKE_CURRENT_BINARY_DIR}/trivet)

file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} native/*.c)
if(NOT TRIVET_TEXT)
  list(FILTER sources EXCLUDE REGEX "(encoder|language_model|tokenizer)\\.c$")
endif()

add_library(trivet_python MODULE ${sources})
target_link_libraries(trivet_python PRIVATE trivet Python::Module)
target_link_options(trivet_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(trivet_python PROPERTIES
  OUTPUT_NAME _native
  PREFIX ""
  SUFFIX .abi3.so
  LIBRARY_OUTPUT_DIRECTORY ${package})

file(MAKE_DIRECTORY ${package})
file(GLOB files CONFIGURE_DEPENDS trivet/*.py trivet/*.pyi trivet/py.typed)
foreach(file ${files})
  get_filename_component(name ${file} NAME)
  file(CREATE_LINK ${file} ${package}/${name} SYMBOLIC)
endforeach()

if(TRIVET_APPS)
  add_dependencies(trivet_python trivet_command)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/trivet ${package}/trivet SYMBOLIC)
endif()

if(SKBUILD)
  install(TARGETS trivet_python DESTINATION trivet COMPONENT python)
  install(FILES _trivet_command.py DESTINATION . COMPONENT python)
  if(TRIVET_APPS)
    install(TARGETS trivet_command DESTINATION trivet COMPONENT python)
  endif()
endif()
