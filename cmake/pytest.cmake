# kvcontract_pytest(NAME ARGUMENTS...) makes the test `pytest.NAME`. In it, `import kvcontract` gives the
# package in python/, which runs the program of this build.
#
# The system's Python comes first, as scripts/install-packages installs pytest and NumPy for it.
find_program(KVCONTRACT_TEST_PYTHON python3 HINTS /usr/bin REQUIRED)

function(kvcontract_pytest name)
  add_test(NAME pytest.${name}
           COMMAND ${KVCONTRACT_TEST_PYTHON} -B -m pytest -q --tb=short -p no:cacheprovider ${ARGN}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_property(TEST pytest.${name} PROPERTY ENVIRONMENT
               KVCONTRACT_PROGRAM=$<TARGET_FILE:kvcontract> KVCONTRACT_PYTHON=${KVCONTRACT_TEST_PYTHON}
               PYTHONPATH=${PROJECT_SOURCE_DIR}/python:${PROJECT_SOURCE_DIR}/scripts/conformance)
  if(KVCONTRACT_SANITIZE)
    # The program hosts native kernels, and the tests expect a faulty one to die of its signal.
    set_property(TEST pytest.${name} APPEND PROPERTY ENVIRONMENT
                 ASAN_OPTIONS=handle_segv=0:handle_sigbus=0)
  endif()
endfunction()
