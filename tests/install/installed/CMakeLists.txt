# A user's project that finds an installed Trivet. EXAMPLES is the folder of the examples.
cmake_minimum_required(VERSION 3.21)
project(installed C CXX)

find_package(trivet 0.1 REQUIRED COMPONENTS static text)

add_executable(generate ${EXAMPLES}/generate.c)
target_link_libraries(generate PRIVATE trivet::trivet)

add_executable(generate_static ${EXAMPLES}/generate.c)
target_link_libraries(generate_static PRIVATE trivet::static)

add_executable(literals literals.cpp)
target_link_libraries(literals PRIVATE trivet::trivet)
target_compile_options(literals PRIVATE -std=c++11 -Wall -Wextra -pedantic -Werror)
