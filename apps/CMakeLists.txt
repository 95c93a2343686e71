file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
list(FILTER sources EXCLUDE REGEX "^mpi/")
if(NOT TRIVET_TEXT)
  list(FILTER sources EXCLUDE REGEX "^(hub|language)/")
  list(FILTER sources EXCLUDE REGEX
       "^commands/(chat|embed|generate|list|perplexity|pull|rerank|tokenize)")
endif()
if(NOT TRIVET_SERVER)
  list(FILTER sources EXCLUDE REGEX "^(server/|commands/serve)")
  set_property(SOURCE main.c APPEND PROPERTY COMPILE_DEFINITIONS WITHOUT_SERVER)
endif()

add_executable(trivet_command ${sources})
set_target_properties(trivet_command PROPERTIES OUTPUT_NAME trivet)
target_include_directories(trivet_command PRIVATE .)
target_link_libraries(trivet_command PRIVATE trivet)

# libcurl and the thirty libraries behind it are loaded only for a download, so only its headers
# are needed here.
if(TRIVET_TEXT)
  target_include_directories(trivet_command PRIVATE ${trivet_curl_INCLUDE_DIRS})
  target_link_libraries(trivet_command PRIVATE PkgConfig::trivet_edit PkgConfig::trivet_nettle)
endif()

if(TRIVET_SERVER)
  target_link_libraries(trivet_command PRIVATE PkgConfig::trivet_event)

  # The chat page becomes a list of bytes, which server/page.c includes.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS server/chat.html)
  file(READ server/chat.html page HEX)
  string(REGEX REPLACE "(..)" "0x\\1," page ${page})
  file(CONFIGURE OUTPUT chat_page.inc CONTENT "${page}\n")
  set_property(SOURCE server/page.c PROPERTY INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
endif()

# MPI too is loaded only when it is needed, through a module that calls back into the command.
if(TRIVET_MPI)
  include(GNUInstallDirs)
  add_library(trivet_mpi_module MODULE mpi/module.c)
  target_link_libraries(trivet_mpi_module PRIVATE trivet_mpi_objects)
  set_target_properties(trivet_mpi_module PROPERTIES
    PREFIX ""
    OUTPUT_NAME trivet-mpi
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

  add_dependencies(trivet_command trivet_mpi_module)
  file(RELATIVE_PATH to_modules ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/trivet)
  set_target_properties(trivet_command PROPERTIES
    BUILD_RPATH $ORIGIN
    INSTALL_RPATH $ORIGIN/${to_modules})
  foreach(symbol trv_communicator_create trv_status_create)
    target_link_options(trivet_command PRIVATE
                        LINKER:--undefined=${symbol},--export-dynamic-symbol=${symbol})
  endforeach()
endif()

# The command sees the public API alone. Its wrappers for JSON and for writing files are the
# exceptions, so that the project has one of each without promising their interfaces to users.
set_property(SOURCE json.c files.c PROPERTY INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/src)
