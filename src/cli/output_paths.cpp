#include "cli/output_paths.h"

#include <algorithm>
#include <filesystem>

#include "cli/output_file.h"
#include "core/text.h"
#include "reports/own_reports.h"

namespace kvcontract {
namespace {

bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code absent;
  return std::filesystem::equivalent(a, b, absent);
}

}  // namespace

const Format& format_of_file(const std::string& path) {
  std::vector<std::string> extensions;
  for (const Format& format : report_formats) {
    if (format.extension.empty()) continue;
    if (path.ends_with(format.extension)) return format;
    extensions.emplace_back(format.extension);
  }
  throw InputError({.flag = "--output " + path},
                   "the name must end in " + listed(extensions, "or", 16) +
                       (path.starts_with("/dev/") ? "; for standard output, give --format" : ""));
}

bool holds_data(const std::string& path) {
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent) &&
         !std::filesystem::is_empty(path, absent) && !standard_stream_of(path);
}

bool is_input(const std::string& output, const Arguments& arguments) {
  std::vector<std::string> named = arguments.request.paths;
  named.insert(named.end(), {arguments.log_path, arguments.fuzz.replay,
                             arguments.fuzz.kernel.substr(0, arguments.fuzz.kernel.rfind(':'))});
  return std::ranges::any_of(named, [&](const auto& path) { return is_same_file(path, output); });
}

std::string why_not_to_replace(const std::string& output, const Arguments& arguments) {
  if (is_input(output, arguments)) return "this file is an input, and the report would replace it";
  if (holds_data(output) && !is_own_report(output))
    return "this file is no report of kvcontract's, so it was left as it is; remove it or choose "
           "another name";
  return {};
}

void require_outputs(const Arguments& arguments) {
  for (const std::string& path : arguments.output_paths) {
    format_of_file(path);
    if (const std::string reason = why_not_to_replace(path, arguments); !reason.empty())
      throw InputError({.flag = "--output " + path}, reason);
  }
}

}  // namespace kvcontract
