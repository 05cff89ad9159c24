kvcontract_layer(reports
  SOURCES anchors.cpp entries.cpp fuzz_lines.cpp github_report.cpp json_report.cpp json_writer.cpp
          junit_report.cpp markdown_report.cpp markdown_text.cpp markup.cpp outline.cpp
          rule_listing.cpp sarif_report.cpp tables.cpp terminal.cpp text_entry.cpp text_report.cpp
  USES core)
