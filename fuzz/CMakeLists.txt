# kvcontract_fuzzer(NAME SOURCES ... LIBRARIES ...)
#
# Makes the libFuzzer program `NAME_fuzzer`, and a test that replays the inputs in corpus/NAME.
function(kvcontract_fuzzer name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${name}_fuzzer ${arg_SOURCES})
  target_link_libraries(${name}_fuzzer PRIVATE ${arg_LIBRARIES})
  target_link_options(${name}_fuzzer PRIVATE -fsanitize=fuzzer)
  add_test(NAME fuzz.${name}
           COMMAND ${name}_fuzzer -runs=0 ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
endfunction()

kvcontract_layer(fuzz SOURCES reader.cpp USES readers)
foreach(format any_format gguf irpa json mlir onnx safetensors yaml)
  kvcontract_fuzzer(${format} SOURCES reader_entry.cpp LIBRARIES kvcontract_fuzz)
  target_compile_definitions(${format}_fuzzer PRIVATE KVCONTRACT_FORMAT="${format}")
endforeach()

include(kernel_fuzzers.cmake)
