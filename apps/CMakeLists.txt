pkg_check_modules(COMMAND REQUIRED IMPORTED_TARGET libedit nettle)
pkg_check_modules(CURL REQUIRED libcurl)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_executable(trivet_command ${sources})
set_target_properties(trivet_command PROPERTIES OUTPUT_NAME trivet)
target_link_libraries(trivet_command PRIVATE trivet PkgConfig::COMMAND)

# libcurl and the thirty libraries behind it are loaded only for a download, so only its headers
# are needed here.
target_include_directories(trivet_command PRIVATE . ${CURL_INCLUDE_DIRS})

# The command sees the public API alone. Its JSON wrapper is the one exception, so that the project
# has one JSON parser without promising that parser's interface to users.
set_property(SOURCE json.c PROPERTY INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/src)
