file(GLOB_RECURSE built_in CONFIGURE_DEPENDS models/*.toml runtimes/*.toml)
kvcontract_embed(built_in_contracts.cpp built_in_contracts ${built_in})

kvcontract_layer(contracts
  SOURCES addressing.cpp axes.cpp built_in_contracts.cpp contract.cpp contract_reader.cpp
          evaluation.cpp expression.cpp family_scope.cpp functions.cpp library.cpp names.cpp
          recognition.cpp runtime.cpp runtime_scope.cpp scope.cpp shapes.cpp tokens.cpp
  USES core readers
  TESTS addressing_test.cpp expression_test.cpp library_test.cpp transformers_families_test.cpp)
