find_library(RE2_LIBRARY re2 REQUIRED)

file(GLOB data CONFIGURE_DEPENDS *.toml)
kvcontract_embed(built_in_diagnosis.cpp built_in_diagnosis ${data})

kvcontract_layer(diagnosis
  SOURCES built_in_diagnosis.cpp clashes.cpp data.cpp error_finding.cpp log_scan.cpp log_text.cpp
          mistakes.cpp ranking.cpp size_pairs.cpp
  USES contracts
  LIBRARIES ${RE2_LIBRARY})
