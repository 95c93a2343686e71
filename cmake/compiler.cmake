# The compiler settings of every target in the project. They end with its folder, so a project that
# adds Trivet keeps its own.

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_definitions(_GNU_SOURCE)

# A multiply and an add fuse only where a kernel asks for it, so that the compiler's choices cannot
# change a result's bits.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-math-errno)

# An enclosing project may have chosen no build type, and would get kernels that crawl.
add_compile_options($<$<CONFIG:>:-O2>)

# The linker drops the functions and the libraries that nothing uses.
add_compile_options(-ffunction-sections -fdata-sections)
add_link_options(LINKER:--gc-sections,--as-needed)

add_compile_options(-Wall -Wextra -Wshadow -Wvla -Wstrict-prototypes -Wmissing-prototypes
                    -Wformat=2 -Wno-format-nonliteral -Wno-missing-field-initializers)
if(TRIVET_WERROR)
  add_compile_options(-Werror)
endif()

if(TRIVET_SANITIZE)
  add_compile_definitions(TRV_SANITIZED)
  add_compile_options(-fsanitize=${TRIVET_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${TRIVET_SANITIZE})
endif()
