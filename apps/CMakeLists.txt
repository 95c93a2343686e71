file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.c)
if(NOT TRIVET_TEXT)
  list(FILTER sources EXCLUDE REGEX
       "^(hub/|answer|chat_|encoder|language_model|line_editor|sampling)")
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
endif()

# The command sees the public API alone. Its JSON wrapper is the one exception, so that the project
# has one JSON parser without promising that parser's interface to users.
set_property(SOURCE json.c PROPERTY INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/src)
