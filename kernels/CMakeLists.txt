kvcontract_layer(kernels
  SOURCES element.cpp implementation.cpp reference.cpp validate.cpp views.cpp
  USES core
  TESTS element_test.cpp reference_test.cpp)

add_subdirectory(simd)

add_subdirectory(cuda)
