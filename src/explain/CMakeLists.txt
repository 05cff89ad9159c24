kvcontract_layer(explain
  SOURCES clashes.cpp error_finding.cpp explain.cpp known_messages.cpp known_sizes.cpp limits.cpp
          log_scan.cpp log_text.cpp messages.cpp readings.cpp runtime_errors.cpp size_pairs.cpp
  USES check
  LIBRARIES ${RE2_LIBRARY}
  TESTS log_scan_test.cpp planted_test.cpp)
