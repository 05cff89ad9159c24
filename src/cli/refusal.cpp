#include "cli/refusal.h"

#include <filesystem>

#include "cli/output.h"
#include "cli/output_paths.h"
#include "core/lists.h"

namespace kvcontract {
namespace {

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

void write_refusal(const std::vector<std::string>& words, const InputError& error,
                   const Console& console) {
  constexpr std::string_view reporting[] = {"check", "report", "explain", "fuzz"};
  if (words.empty() || !contains(reporting, words[0])) return;
  Arguments arguments = output_arguments(words);
  if (arguments.format == "text") arguments.format.clear();
  std::erase_if(arguments.output_paths, [&](const std::string& path) {
    return !why_not_to_replace(path, arguments).empty();
  });
  try {
    write_reports({Report{.unchecked = {blocked_by(error)}}}, false, arguments, console);
  } catch (const InputError&) {
    return;  // the first mistake has been told, and the exit status is the same
  }
}

}  // namespace kvcontract
