#include "cli/output_paths.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "core/text.h"
#include "core/utf8.h"
#include "project/project_file.h"
#include "readers/utf16.h"

namespace kvcontract {
namespace {

bool is_same_file(const std::filesystem::path& a, const std::filesystem::path& b) {
  std::error_code absent;
  return std::filesystem::equivalent(a, b, absent);
}

// Of the files that --output can name, only a JSON object could be a folder's model or config.
bool may_be_config(const std::string& path) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(path, absent)) return false;
  std::string start(256, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  if (is_utf16(start)) return true;  // no report is
  return trimmed_front(without_byte_order_mark(start)).starts_with('{') &&
         start.find("\"verdict\"") == std::string::npos && start.find("sarif") == std::string::npos;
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

bool is_input(const std::string& output, const Arguments& arguments) {
  const std::vector<std::string>& paths = arguments.request.paths;
  std::vector<std::string> named = paths;
  named.insert(named.end(), {arguments.log_path, arguments.fuzz.replay,
                             arguments.fuzz.kernel.substr(0, arguments.fuzz.kernel.rfind(':'))});
  const auto is_output = [&](const auto& path) { return is_same_file(path, output); };
  if (std::any_of(named.begin(), named.end(), is_output)) return true;
  if (!may_be_config(output)) return false;
  const auto may_reach_output = [&](const std::string& path) {
    std::error_code no_folder;
    const std::filesystem::directory_iterator files(path, no_folder);
    return is_project_path(path) || std::any_of(begin(files), end(files), is_output);
  };
  // kvcontract.toml may name any file.
  return paths.empty() || std::any_of(paths.begin(), paths.end(), may_reach_output);
}

void require_outputs(const Arguments& arguments) {
  for (const std::string& path : arguments.output_paths) {
    format_of_file(path);
    if (is_input(path, arguments)) {
      throw InputError({.flag = "--output " + path},
                       "this file may be an input, and the report would replace it");
    }
  }
}

}  // namespace kvcontract
