add_library(kvcontract_kernel_fuzzer STATIC kernel_fuzzer.cpp)
target_include_directories(kvcontract_kernel_fuzzer PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(kvcontract_kernel_fuzzer PUBLIC kvcontract_properties)
target_compile_features(kvcontract_kernel_fuzzer PUBLIC cxx_std_20)

# Only the kernels' coverage should steer a run, and the harness is far faster without it.
foreach(harness kvcontract_properties kvcontract_kernel_fuzzer)
  target_compile_options(${harness} PRIVATE -fno-sanitize=fuzzer-no-link)
endforeach()

# A project that includes this one does not get its flags, so these go with the library.
set(instrumentation -fsanitize=fuzzer)
if(KVCONTRACT_SANITIZE)
  list(APPEND instrumentation -fsanitize=address,undefined -fno-sanitize-recover=all)
endif()
target_compile_options(kvcontract_kernel_fuzzer
                       INTERFACE "$<$<COMPILE_LANGUAGE:C,CXX>:${instrumentation}>")
target_link_options(kvcontract_kernel_fuzzer INTERFACE ${instrumentation})

# kvcontract_add_kernel_fuzzer(TARGET OPERATION name [SOURCES ...] [LIBRARIES ...])
#
# Makes a libFuzzer program that tests one operation. The sources or libraries hold the kernel, and
# define the function that fuzz/kernel_fuzzer.h declares.
function(kvcontract_add_kernel_fuzzer target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "OPERATION" "SOURCES;LIBRARIES")
  set(operation_source ${CMAKE_CURRENT_BINARY_DIR}/${target}_operation.cpp)
  file(CONFIGURE OUTPUT ${operation_source}
       CONTENT "extern const char* const kvcontract_fuzzed_operation = \"${arg_OPERATION}\";\n")
  add_executable(${target} ${operation_source} ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE kvcontract_kernel_fuzzer ${arg_LIBRARIES})
endfunction()

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

add_library(kvcontract_own_kernels OBJECT own_kernels.cpp)
target_link_libraries(kvcontract_own_kernels PRIVATE kvcontract_kernel_fuzzer)
foreach(operation decode prefill mixed append copy roll resize merge)
  kvcontract_add_kernel_fuzzer(${operation}_fuzzer OPERATION ${operation}
                               LIBRARIES kvcontract_own_kernels)
  add_test(NAME fuzz.${operation} COMMAND ${operation}_fuzzer -seed=1 -runs=30)
endforeach()

if(KVCONTRACT_TESTS)
  kvcontract_add_kernel_fuzzer(faulty_example OPERATION decode SOURCES faulty_kernel.cpp)
  add_test(NAME fuzz.finds_a_fault COMMAND faulty_example -seed=1 -runs=2000)
  set_tests_properties(fuzz.finds_a_fault PROPERTIES
                       PASS_REGULAR_EXPRESSION "faulty: decode [^\n]*\ncase-v1,[^\n]*block_size=[0-9]*[13579],")
endif()
