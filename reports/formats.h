// The formats. Each says the same things, in the words of entries.h, outline.h and tables.h.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "core/report.h"
#include "core/rule_entry.h"

namespace kvcontract {

struct RenderOptions {
  bool colour = false;
  bool with_needs = false;  // the model, its tensors and their memory, as `report` shows them
  std::string version;      // of this program
  // Absolute. Files were named from the first; a CI system names them from the second.
  std::string working_folder = "/";
  std::string source_root = "/";
  // Called only by a format that describes rules, as it parses every contract.
  std::function<std::vector<RuleEntry>()> rule_entries = [] { return std::vector<RuleEntry>(); };
};

// Each needs at least one report.
std::string text_report(const std::vector<Report>& reports, const RenderOptions& options);
// The document that docs/report.schema.json describes.
std::string json_report(const std::vector<Report>& reports, const RenderOptions& options);
std::string sarif_report(const std::vector<Report>& reports, const RenderOptions& options);
std::string junit_report(const std::vector<Report>& reports, const RenderOptions& options);
std::string github_report(const std::vector<Report>& reports, const RenderOptions& options);
std::string markdown_report(const std::vector<Report>& reports, const RenderOptions& options);
std::string html_report(const std::vector<Report>& reports, const RenderOptions& options);

struct Format {
  std::string_view name;
  std::string_view extension;  // empty if it makes sense only on standard output
  std::string (*render)(const std::vector<Report>&, const RenderOptions&);
};

inline constexpr Format report_formats[] = {
    {"text", ".txt", text_report},     {"json", ".json", json_report},
    {"sarif", ".sarif", sarif_report}, {"junit", ".xml", junit_report},
    {"github", "", github_report},     {"markdown", ".md", markdown_report},
    {"html", ".html", html_report},
};

}  // namespace kvcontract
