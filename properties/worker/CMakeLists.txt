file(GLOB python CONFIGURE_DEPENDS kvcontract_worker/*.py)
kvcontract_embed(built_in_python.cpp built_in_python ${python})

kvcontract_layer(worker
  SOURCES arguments.cpp cuda_memory.cpp keeper.cpp native_host.cpp process.cpp python.cpp shared_memory.cpp
          cache_calls.cpp user_kernel.cpp built_in_python.cpp
  USES core kernels readers
  LIBRARIES ${CMAKE_DL_LIBS}
  TESTS process_test.cpp)
target_include_directories(kvcontract_worker PRIVATE ${PROJECT_SOURCE_DIR}/include)
if(KVCONTRACT_TESTS)
  kvcontract_pytest(worker worker_test.py)
  kvcontract_pytest(cache_class cache_class_test.py)
endif()
