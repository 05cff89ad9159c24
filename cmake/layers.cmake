# kvcontract_layer(NAME SOURCES ... [USES layers...] [LIBRARIES ...] [TESTS ...] [TEST_LIBRARIES ...])
#
# Makes the library `kvcontract_NAME` from the current folder, and the program `NAME_test`.
# The folder is visible through an include directory that holds only a link to it, so including
# a layer that is not in USES fails to compile.
function(kvcontract_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES;LIBRARIES;TESTS;TEST_LIBRARIES")
  set(include_dir ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${include_dir})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_dir}/${name} SYMBOLIC)

  list(TRANSFORM arg_USES PREPEND kvcontract_)
  add_library(kvcontract_${name} STATIC ${arg_SOURCES})
  target_include_directories(kvcontract_${name} PUBLIC ${include_dir})
  target_link_libraries(kvcontract_${name} PUBLIC ${arg_USES} PRIVATE fmt::fmt ${arg_LIBRARIES})

  if(KVCONTRACT_TESTS AND arg_TESTS)
    add_executable(${name}_test ${arg_TESTS})
    target_link_libraries(${name}_test PRIVATE kvcontract_${name} fmt::fmt GTest::gtest_main
                                               ${arg_TEST_LIBRARIES})
    # Tests build in half the time unoptimised, and spend their own in the libraries.
    target_compile_options(${name}_test PRIVATE -O0)
    set_target_properties(${name}_test PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
    gtest_discover_tests(${name}_test WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                         DISCOVERY_MODE PRE_TEST)
  endif()
endfunction()

# The linker keeps the first copy of an inline function that it meets, and a test's own are
# unoptimised. Putting these layers before them makes a test of whole commands several times faster.
function(kvcontract_link_first test)
  if(NOT TARGET ${test})
    return()
  endif()
  list(TRANSFORM ARGN REPLACE "(.+)" "$<TARGET_FILE:kvcontract_\\1>" OUTPUT_VARIABLE archives)
  target_link_options(${test} PRIVATE -Wl,--whole-archive ${archives} -Wl,--no-whole-archive)
endfunction()

include(GoogleTest)
