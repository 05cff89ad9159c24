kvcontract_layer(reports
  SOURCES json_report.cpp json_writer.cpp terminal.cpp text_finding.cpp text_fuzz.cpp
          text_matrix.cpp text_needs.cpp text_report.cpp
  USES core)
