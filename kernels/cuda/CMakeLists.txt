target_sources(kvcontract_kernels PRIVATE cuda.cpp job.cpp plan.cpp)

if(KVCONTRACT_HAS_CUDA)
  target_sources(kvcontract_kernels PRIVATE gpu.cu)
else()
  target_sources(kvcontract_kernels PRIVATE no_gpu.cpp)
endif()

if(KVCONTRACT_TESTS)
  add_library(kvcontract_cuda_emulator STATIC emulator.cpp fiber.cpp)
  target_link_libraries(kvcontract_cuda_emulator PUBLIC kvcontract_kernels
                                                 PRIVATE fmt::fmt ${CMAKE_DL_LIBS})

  target_sources(kernels_test PRIVATE emulator_test.cpp job_test.cpp plan_test.cpp)
  target_link_libraries(kernels_test PRIVATE kvcontract_cuda_emulator)
endif()
