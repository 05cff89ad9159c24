# A kernel's own project, with an installed kvcontract: `ctest` fuzzes the kernel.
cmake_minimum_required(VERSION 3.22)
project(decode LANGUAGES C)
find_package(kvcontract REQUIRED)

add_library(decode MODULE decode.c)
target_link_libraries(decode PRIVATE kvcontract::headers m)

enable_testing()
add_test(NAME fuzz COMMAND kvcontract::kvcontract fuzz --kernel $<TARGET_FILE:decode>:decode
                           --set cache_dtype=f32 --seed 1 --cases 200)
