file(GLOB data CONFIGURE_DEPENDS *.toml)
kvcontract_embed(built_in_diagnosis.cpp built_in_diagnosis ${data})

kvcontract_layer(diagnosis
  SOURCES built_in_diagnosis.cpp clashes.cpp data.cpp error_finding.cpp known_sizes.cpp limits.cpp
          log_scan.cpp log_text.cpp messages.cpp mistakes.cpp ranking.cpp size_pairs.cpp
  USES contracts
  LIBRARIES ${RE2_LIBRARY}
  TESTS log_scan_test.cpp planted_test.cpp)
