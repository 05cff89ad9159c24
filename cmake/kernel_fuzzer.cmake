# For another project: including this file gives it kvcontract_add_kernel_fuzzer(), and leaves its
# other targets and flags alone. docs/fuzzing.md has an example.
include_guard(GLOBAL)
enable_language(CXX)
if(NOT CMAKE_CXX_COMPILER_ID MATCHES Clang)
  message(FATAL_ERROR "libFuzzer needs clang: configure a new folder with CC=clang CXX=clang++")
endif()

function(kvcontract_add_harness)
  set(KVCONTRACT_LIBFUZZER ON)
  set(KVCONTRACT_PROGRAM OFF)
  set(KVCONTRACT_CUDA OFF)
  if(NOT DEFINED KVCONTRACT_SANITIZE)
    set(KVCONTRACT_SANITIZE ON)
  endif()
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
  string(PREPEND CMAKE_CXX_FLAGS "-O1 ") # unoptimised, the harness takes most of a run
  add_subdirectory(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/.. kvcontract_harness EXCLUDE_FROM_ALL)
endfunction()
kvcontract_add_harness()
