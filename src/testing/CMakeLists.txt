kvcontract_layer(testing
  SOURCES model_files.cpp temporary_folder.cpp toy_llama.cpp
  USES core)
target_compile_options(kvcontract_testing PRIVATE -O0)
