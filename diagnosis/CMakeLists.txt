kvcontract_embed(built_in_confusions.cpp built_in_confusions ${CMAKE_CURRENT_SOURCE_DIR}/confusions.toml)

kvcontract_layer(diagnosis
  SOURCES built_in_confusions.cpp mistakes.cpp
  USES contracts)
