kvcontract_layer(checks
  SOURCES casts.cpp check.cpp compare.cpp comparison.cpp deployment.cpp expectations.cpp explain.cpp
          findings.cpp fit.cpp flag_syntax.cpp flag_uses.cpp flag_values.cpp flags.cpp gather.cpp
          known_messages.cpp latent.cpp launch_line.cpp matrix.cpp runtime_inputs.cpp
          observations.cpp operations.cpp proposals.cpp repair.cpp repair_finding.cpp roles.cpp
          rules.cpp runtime_errors.cpp settings.cpp signatures.cpp statements.cpp stored_weights.cpp
          trials.cpp unknown_values.cpp weights.cpp whole_files.cpp wording.cpp
  USES contracts diagnosis)
