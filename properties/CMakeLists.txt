find_package(rapidcheck REQUIRED)

kvcontract_layer(properties
  SOURCES arena.cpp attention_properties.cpp cache_properties.cpp case.cpp generate.cpp inputs.cpp
          invalid_calls.cpp layouts.cpp merge_properties.cpp oracle.cpp properties.cpp replay.cpp
          search.cpp shrink.cpp space.cpp staging.cpp
  USES core kernels
  LIBRARIES rapidcheck
  TESTS cuda_test.cpp reference_test.cpp simd_test.cpp
  TEST_LIBRARIES kvcontract_cuda_emulator)
