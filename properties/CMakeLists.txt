find_package(rapidcheck REQUIRED)

kvcontract_layer(properties
  SOURCES arena.cpp attention_properties.cpp block_managers.cpp cache_model.cpp cache_properties.cpp
          case.cpp generate.cpp imitation.cpp inputs.cpp invalid_calls.cpp layouts.cpp
          merge_properties.cpp mistakes.cpp oracle.cpp properties.cpp reach.cpp recognise.cpp
          replay.cpp rounding.cpp search.cpp sequence_properties.cpp shape_groups.cpp shrink.cpp
          shrink_steps.cpp space.cpp staging.cpp state_machine.cpp step_text.cpp triage.cpp
  USES core kernels
  LIBRARIES rapidcheck Threads::Threads
  TESTS cuda_test.cpp mistakes_test.cpp properties_test.cpp reference_test.cpp search_test.cpp
        sequence_test.cpp simd_test.cpp
  TEST_LIBRARIES kvcontract_cuda_emulator)
