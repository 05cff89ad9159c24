file(GLOB_RECURSE built_in CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/contracts/*.toml)
kvcontract_embed(built_in_contracts.cpp built_in_contracts ${built_in})

add_executable(pack_contracts pack_contracts.cpp)
target_link_libraries(pack_contracts PRIVATE kvcontract_readers fmt::fmt)
target_compile_options(pack_contracts PRIVATE -O0)
set(packer pack_contracts)
if(NOT can_run_programs)
  find_program(KVCONTRACT_PACKER pack_contracts REQUIRED DOC "pack_contracts, from a build for this machine")
  set(packer ${KVCONTRACT_PACKER})
endif()
add_custom_command(
  OUTPUT packed_contracts.cpp
  COMMAND ${packer} packed_contracts.cpp ${PROJECT_SOURCE_DIR} ${built_in}
  DEPENDS ${packer} ${built_in}
  VERBATIM)
set_source_files_properties(packed_contracts.cpp PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings
                                                            SKIP_UNITY_BUILD_INCLUSION ON)

kvcontract_layer(language
  SOURCES addressing.cpp all_cores.cpp axes.cpp built_in.cpp built_in_contracts.cpp
          command_line_rules.cpp contract.cpp contract_checks.cpp contract_reader.cpp
          evaluation.cpp example_scope.cpp expression.cpp family_scope.cpp flag_table.cpp flag_type.cpp
          functions.cpp gpus.cpp includes.cpp judgement.cpp
          library.cpp members.cpp names.cpp overrides.cpp packed_contracts.cpp
          recognition.cpp rule_examples.cpp rulebook.cpp
          runtime.cpp runtime_scope.cpp scope.cpp shapes.cpp stores.cpp tokens.cpp
          written_rules.cpp
          launch_rules.cpp manifest.cpp manifest_reader.cpp name_pattern.cpp
  USES core readers
  LIBRARIES external::re2 Threads::Threads
  TESTS addressing_test.cpp contract_checks_test.cpp expression_test.cpp library_test.cpp
        manifest_test.cpp scope_test.cpp transformers_families_test.cpp)
kvcontract_link_first(language_test language readers core)
