find_package(hwy REQUIRED)

# Highway's headers alone. Its library calibrates a timer when it is loaded, which would add about
# 5 ms to every run of every command.
add_library(kvcontract_highway INTERFACE)
get_target_property(highway_headers hwy::hwy INTERFACE_INCLUDE_DIRECTORIES)
target_include_directories(kvcontract_highway SYSTEM INTERFACE ${highway_headers})

target_sources(kvcontract_kernels PRIVATE simd.cpp targets.cpp task.cpp tile.cpp)
target_link_libraries(kvcontract_kernels PRIVATE kvcontract_highway Threads::Threads)
# This file includes itself once for each instruction set.
set_source_files_properties(targets.cpp TARGET_DIRECTORY kvcontract_kernels
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
