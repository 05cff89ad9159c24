kvcontract_layer(check
  SOURCES check.cpp compare.cpp comparison.cpp findings.cpp fit.cpp latent.cpp matrix.cpp
          mistakes.cpp observations.cpp operations.cpp proposals.cpp repair.cpp repair_finding.cpp
          rules.cpp search.cpp signatures.cpp statements.cpp trials.cpp settings_used.cpp weights.cpp
          wording.cpp
          manifest.cpp manifest_ledger.cpp manifest_storage.cpp
  USES resolve
  TESTS fixes_test.cpp)
