kvcontract_layer(checks
  SOURCES explain.cpp known_messages.cpp runtime_errors.cpp latent.cpp matrix.cpp
          check.cpp compare.cpp comparison.cpp deployment.cpp expectations.cpp findings.cpp fit.cpp
          flags.cpp gather.cpp observations.cpp proposals.cpp repair.cpp repair_finding.cpp roles.cpp
          rules.cpp settings.cpp signatures.cpp statements.cpp stored_weights.cpp trials.cpp
          weights.cpp whole_files.cpp wording.cpp
  USES contracts diagnosis)
