#include "cli/output.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "cli/output_file.h"
#include "cli/output_paths.h"
#include "language/rulebook.h"
#include "reports/entries.h"
#include "reports/formats.h"
#include "reports/masking.h"

namespace kvcontract {
namespace {

std::vector<RuleEntry> rules_found(const std::vector<Report>& reports, const Arguments& arguments) {
  std::vector<std::string> ids;
  for (const Report& report : reports) {
    for (const Entry& entry : entries_of(report)) ids.push_back(entry.finding.rule);
  }
  try {
    Library library(arguments.contract_folders);
    return rule_entries(library, ids);
  } catch (const InputError&) {
    return {};  // a bad contract must not keep the report from saying so
  }
}

RenderOptions render_options(bool with_needs) {
  RenderOptions options{.with_needs = with_needs, .version = KVCONTRACT_VERSION};
  std::error_code gone;
  options.source_root = options.working_folder = std::filesystem::current_path(gone);
  // GitHub names files from the top of the checkout, wherever in it a step runs.
  if (const char* workspace = std::getenv("GITHUB_WORKSPACE")) {
    const std::string root = std::filesystem::canonical(workspace, gone);
    if (!gone && options.working_folder.starts_with(root + '/')) options.source_root = root;
  }
  return options;
}

}  // namespace

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  for (const Format& format : report_formats) names.emplace_back(format.name);
  return names;
}

bool draws_pictures(const Arguments& arguments) {
  const std::vector<std::string>& paths = arguments.output_paths;
  return arguments.format == "html" ||
         std::any_of(paths.begin(), paths.end(),
                     [](const std::string& path) { return format_of_file(path).name == "html"; });
}

void write_reports(std::vector<Report> reports, bool with_needs, const Arguments& arguments,
                   const Console& console) {
  if (reports.empty()) reports.emplace_back();
  mask_secrets(console.secrets, reports);
  RenderOptions options = render_options(with_needs);
  options.rule_entries = [&] { return rules_found(reports, arguments); };
  options.colour = console.colour;
  for (const Format& format : report_formats) {
    if (format.name == arguments.format)
      console.out << format.render(reports, options) << std::flush;
  }
  options.colour = false;
  std::optional<InputError> failure;
  for (const std::string& path : arguments.output_paths) {
    try {
      replace_file(path, format_of_file(path).render(reports, options));
    } catch (const InputError& error) {
      if (!failure) failure = error;
    }
  }
  if (failure) throw InputError(*failure);
}

void retire_earlier_reports(const Arguments& arguments) {
  for (const std::string& path : arguments.output_paths) {
    if (!holds_data(path)) continue;
    const InputError unfinished({.flag = "the command"},
                                "the run has not finished, or was stopped");
    replace_file(path, format_of_file(path).render({Report{.unchecked = {blocked_by(unfinished)}}},
                                                   {.version = KVCONTRACT_VERSION}));
  }
}

}  // namespace kvcontract
