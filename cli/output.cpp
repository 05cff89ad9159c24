#include "cli/output.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>

#include "cli/output_file.h"
#include "core/text.h"
#include "readers/utf16.h"
#include "reports/formats.h"
#include "rulebook/rulebook.h"

namespace kvcontract {
namespace {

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
    return path.ends_with(".toml") || std::any_of(begin(files), end(files), is_output);
  };
  // kvcontract.toml may name any file.
  return paths.empty() || std::any_of(paths.begin(), paths.end(), may_reach_output);
}

std::vector<RuleEntry> known_rules(const Arguments& arguments) {
  try {
    Library library(arguments.contract_folders);
    return rule_entries(library);
  } catch (const InputError&) {
    return {};  // a bad contract must not keep the report from saying so
  }
}

RenderOptions render_options(bool with_needs, const Arguments& arguments) {
  RenderOptions options{.with_needs = with_needs, .version = KVCONTRACT_VERSION};
  options.rule_entries = [&] { return known_rules(arguments); };
  std::error_code gone;
  options.source_root = options.working_folder = std::filesystem::current_path(gone);
  // GitHub names files from the top of the checkout, wherever in it a step runs.
  if (const char* workspace = std::getenv("GITHUB_WORKSPACE")) {
    const std::string root = std::filesystem::canonical(workspace, gone);
    if (!gone && options.working_folder.starts_with(root + '/')) options.source_root = root;
  }
  return options;
}

// What can be told from words that did not parse: any other word may be an input.
Arguments output_arguments(const std::vector<std::string>& words) {
  Arguments arguments;
  for (auto word = words.begin() + 1; word != words.end() && *word != "--"; ++word) {
    const std::size_t equals = word->find('=');
    const std::string flag = word->substr(0, equals);
    if (flag != "--format" && flag != "--output") {
      if (!word->starts_with('-')) arguments.request.paths.push_back(*word);
    } else if (equals != std::string::npos || word + 1 != words.end()) {
      (flag == "--format" ? arguments.format : arguments.output_paths.emplace_back()) =
          equals != std::string::npos ? word->substr(equals + 1) : *++word;
    }
  }
  // Some were only the values of options.
  std::erase_if(arguments.request.paths, [](const std::string& path) {
    std::error_code absent;
    return !std::filesystem::exists(path, absent);
  });
  return arguments;
}

}  // namespace

std::vector<std::string> format_names() {
  std::vector<std::string> names;
  for (const Format& format : report_formats) names.emplace_back(format.name);
  return names;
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

bool draws_pictures(const Arguments& arguments) {
  const std::vector<std::string>& paths = arguments.output_paths;
  return arguments.format == "html" ||
         std::any_of(paths.begin(), paths.end(),
                     [](const std::string& path) { return format_of_file(path).name == "html"; });
}

void write_reports(const std::vector<Report>& reports, bool with_needs, const Arguments& arguments,
                   const Console& console) {
  if (reports.empty()) return write_reports({Report()}, with_needs, arguments, console);
  RenderOptions options = render_options(with_needs, arguments);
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

void write_refusal(const std::vector<std::string>& words, const InputError& error,
                   const Console& console) {
  constexpr std::string_view reporting[] = {"check", "report", "explain", "fuzz"};
  if (words.empty() || std::count(std::begin(reporting), std::end(reporting), words[0]) == 0)
    return;
  Arguments arguments = output_arguments(words);
  if (arguments.format == "text") arguments.format.clear();
  std::erase_if(arguments.output_paths,
                [&](const std::string& path) { return is_input(path, arguments); });
  try {
    write_reports({Report{.unchecked = {blocked_by(error)}}}, false, arguments, console);
  } catch (const InputError&) {
    return;  // the first mistake has been told, and the exit status is the same
  }
}

}  // namespace kvcontract
