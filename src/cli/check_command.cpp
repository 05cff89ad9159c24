#include <algorithm>

#include "check/check.h"
#include "check/matrix.h"
#include "cli/output.h"
#include "project/project.h"

namespace kvcontract {
namespace {

Project with_options(Project project, const Arguments& arguments) {
  const std::vector<std::string>& folders = arguments.contract_folders;
  project.contract_folders.insert(project.contract_folders.begin(), folders.begin(), folders.end());
  for (ProjectEntry& entry : project.entries) {
    entry.options.strict |= arguments.request.strict;
    entry.options.headers_only |= arguments.request.headers_only;
    entry.options.plots_memory = arguments.request.plots_memory;
  }
  return project;
}

std::vector<Report> checked(const Arguments& arguments) {
  try {
    if (auto project = project_of(arguments.request))
      return check(with_options(std::move(*project), arguments));
    Library library(arguments.contract_folders);
    if (arguments.request.runtime == "all")
      return check_on_every_runtime(library, arguments.request);
    return check(library, arguments.request);
  } catch (const InputError& error) {
    return {Report{.unchecked = {blocked_by(error)}}};
  }
}

}  // namespace

Exit exit_for(const std::vector<Report>& reports) {
  const Verdict verdict = overall_verdict(reports);
  if (verdict == Verdict::pass) return Exit::holds;
  return verdict == Verdict::fail ? Exit::violated : Exit::could_not_check;
}

Exit run_check(const Arguments& arguments, const Console& console) {
  std::vector<Report> reports = checked(arguments);
  const Exit exit = exit_for(reports);
  write_reports(std::move(reports), false, arguments, console);
  return exit;
}

Exit run_report(const Arguments& arguments, const Console& console) {
  std::vector<Report> reports = checked(arguments);
  const bool all_read = std::all_of(reports.begin(), reports.end(),
                                    [](const Report& report) { return report.model.has_value(); });
  write_reports(std::move(reports), true, arguments, console);
  return all_read ? Exit::holds : Exit::could_not_check;
}

}  // namespace kvcontract
