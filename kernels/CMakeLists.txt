kvcontract_layer(kernels
  SOURCES block_float.cpp element.cpp implementation.cpp reference.cpp validate.cpp views.cpp
  USES core
  TESTS block_float_test.cpp element_test.cpp reference_test.cpp)

add_subdirectory(simd)

add_subdirectory(cuda)
