#include <fmt/core.h>

#include <cerrno>
#include <functional>

#include "campaign/fuzz.h"
#include "cli/output.h"
#include "cli/output_file.h"
#include "core/text.h"

namespace kvcontract {
namespace {

std::string shell_word(const std::string& word) {
  constexpr std::string_view safe =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@";
  if (!word.empty() && word.find_first_not_of(safe) == std::string::npos) return word;
  return single_quoted(word);
}

// The command that was run, with what is to be replayed in place of the options of a search.
std::string replay_command(const Arguments& arguments, const std::string& replayed,
                           const std::vector<std::string>& runtime_flags, const Secrets& secrets) {
  const Request& request = arguments.request;
  std::vector<std::string> words{program_invocation_name, "fuzz"};
  const auto add = [&](const char* flag, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {flag, value});
  };
  words.insert(words.end(), request.paths.begin(), request.paths.end());
  if (request.headers_only) words.emplace_back("--headers-only");
  for (const std::string& folder : arguments.contract_folders) add("--contracts", folder);
  for (const std::string& setting : request.settings) add("--set", setting);
  add("--runtime", request.runtime);
  add("--kernel", arguments.fuzz.kernel);
  add("--op", arguments.fuzz.operation);
  if (const auto seconds = arguments.fuzz.call_seconds)
    add("--timeout", fmt::format("{}", *seconds));
  add("--replay", replayed);
  if (!runtime_flags.empty()) words.emplace_back("--");
  words.insert(words.end(), runtime_flags.begin(), runtime_flags.end());
  // Masked first, so that the stars are quoted.
  for (std::string& word : words) word = shell_word(secrets.masked(word));
  return join(words, " ");
}

void keep_failure(const Arguments& arguments, const Console& console,
                  const std::vector<std::string>& cases,
                  const std::vector<std::string>& runtime_flags, Finding& finding) {
  constexpr std::size_t most_cases_shown = 4;
  const std::string case_text = join(cases, "\n");
  std::string replayed = arguments.fuzz.replay;
  if (replayed.empty()) {
    replayed = fmt::format("kvcontract-{}-{:08x}.case", finding.failing_case["operation"].plain(),
                           std::hash<std::string>()(case_text) % 0x1'0000'0000);
    try {
      replace_file(replayed,
                   fmt::format("# {}\n{}\n", console.secrets.masked(finding.message), case_text));
      // The file of a CI job is soon gone, and its log is not.
      if (cases.size() <= most_cases_shown)
        finding.notes.push_back(fmt::format("{} holds {}", replayed, join(cases, " and then ")));
    } catch (const InputError& error) {
      finding.notes.push_back(fmt::format("{} {}", replayed, error.what()));
      replayed = join(cases, " ");
    }
  }
  finding.replay = replay_command(arguments, replayed, runtime_flags, console.secrets);
}

std::vector<Report> fuzzed(const Arguments& arguments, const Console& console) {
  const FuzzHost host{
      .show_progress = [&](const std::string& line) { console.tell(line + '\n'); },
      .keep_failure = std::bind_front(keep_failure, std::cref(arguments), std::cref(console))};
  try {
    Library library(arguments.contract_folders);
    return fuzz(library, arguments.request, arguments.fuzz, load_subject(arguments.fuzz), host);
  } catch (const InputError& error) {
    return {Report{.unchecked = {blocked_by(error)},
                   .fuzz = FuzzSummary{.seed = arguments.fuzz.seed.value_or(0)}}};
  }
}

}  // namespace

Exit run_fuzz(const Arguments& arguments, const Console& console) {
  const std::vector<Report> reports = fuzzed(arguments, console);
  write_reports(reports, false, arguments, console);
  return exit_for(reports);
}

}  // namespace kvcontract
