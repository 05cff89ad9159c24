kvcontract_embed(built_in_recipe.cpp built_in_recipe ${CMAKE_CURRENT_SOURCE_DIR}/recipe.toml)

kvcontract_layer(toy
  SOURCES blind_spots.cpp built_in_recipe.cpp recipe.cpp rewrite.cpp search.cpp size_keys.cpp toy.cpp
  USES check)
