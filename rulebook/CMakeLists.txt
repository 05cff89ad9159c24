file(GLOB pages CONFIGURE_DEPENDS *.toml)
kvcontract_embed(built_in_rulebook.cpp built_in_rulebook ${pages})

kvcontract_layer(rulebook
  SOURCES built_in_rulebook.cpp rulebook.cpp
  USES contracts)
