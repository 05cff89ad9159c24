cmake_minimum_required(VERSION 3.22)
project(kvcontract VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

option(KVCONTRACT_TESTS "Build the tests and benchmarks" OFF)
option(KVCONTRACT_WERROR "Treat warnings as errors" OFF)
option(KVCONTRACT_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(KVCONTRACT_LIBFUZZER "Build the libFuzzer targets (needs clang)" OFF)

include(cmake/flags.cmake)
include(cmake/cuda.cmake)
include(cmake/layers.cmake)

find_package(fmt REQUIRED)
if(KVCONTRACT_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
endif()

# Data flows one way: a folder may use only those above it.
add_subdirectory(core)
if(KVCONTRACT_TESTS)
  add_subdirectory(testing)
endif()
add_subdirectory(readers)
add_subdirectory(kernels)
add_subdirectory(properties)

if(KVCONTRACT_TESTS)
  add_subdirectory(bench)
endif()
