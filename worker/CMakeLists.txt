file(GLOB python CONFIGURE_DEPENDS kvcontract_worker/*.py)
list(FILTER python EXCLUDE REGEX "_test\\.py$")
kvcontract_embed(built_in_python.cpp built_in_python ${python})

kvcontract_layer(worker
  SOURCES process.cpp python.cpp built_in_python.cpp
  USES core
  TESTS process_test.cpp)
