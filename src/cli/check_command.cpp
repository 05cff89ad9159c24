#include <algorithm>

#include "check/check.h"
#include "check/edits.h"
#include "check/launches.h"
#include "check/matrix.h"
#include "cli/file_edits.h"
#include "cli/output.h"
#include "core/lists.h"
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
    std::ranges::copy(arguments.request.variables, std::back_inserter(entry.options.variables));
    std::ranges::copy(arguments.request.mounts, std::back_inserter(entry.options.mounts));
  }
  return project;
}

// It lasts until another is asked for. The last is left to the end of the process, since to free
// one takes a sixth as long as to check a deployment.
const Library& library_for(const Arguments& arguments) {
  static auto* const latest =
      new std::optional<Library>;  // NOLINT(cppcoreguidelines-owning-memory)
  return latest->emplace(arguments.contract_folders);
}

// Empty if there are no launch files.
std::vector<Report> check_launches_here(const Arguments& arguments) {
  const Library& library = library_for(arguments);
  Request here = arguments.request;
  here.paths = {"."};
  LaunchFiles found = find_launches(library, here);
  found.model_folders.clear();
  return found.launches.empty() ? std::vector<Report>() : check_launches(library, here, found);
}

std::vector<Report> reports_of(const Arguments& arguments) {
  try {
    if (lacks_project(arguments.request)) {
      if (auto reports = check_launches_here(arguments); !reports.empty()) return reports;
    }
    if (auto project = project_of(arguments.request))
      return check(with_options(std::move(*project), arguments));
    const Library& library = library_for(arguments);
    if (arguments.request.runtime == "all")
      return check_on_every_runtime(library, arguments.request);
    return check(library, arguments.request);
  } catch (const InputError& error) {
    return {Report{.unchecked = {blocked_by(error)}}};
  }
}

std::vector<Report> checked(const Arguments& arguments) {
  std::vector<Report> reports = reports_of(arguments);
  doubt_shared_edits(reports);
  return reports;
}

// One edit may bring to light the next.
std::vector<Report> fixed(const Arguments& arguments, const Console& console) {
  constexpr int most_rounds = 8;
  if (contains(arguments.request.paths, "-"))
    throw InputError({.flag = "--fix"}, "standard input can be neither mended nor read again");
  std::vector<Report> reports = checked(arguments);
  for (int round = 0; round < most_rounds && apply_edits(reports, console) > 0; ++round)
    reports = checked(arguments);
  return reports;
}

}  // namespace

Exit exit_for(const std::vector<Report>& reports) {
  const Verdict verdict = overall_verdict(reports);
  if (verdict == Verdict::pass) return Exit::holds;
  return verdict == Verdict::fail ? Exit::violated : Exit::could_not_check;
}

Exit run_check(const Arguments& arguments, const Console& console) {
  std::vector<Report> reports = arguments.fixes ? fixed(arguments, console) : checked(arguments);
  const Exit exit = exit_for(reports);
  if (!arguments.shows_diff) {
    write_reports(std::move(reports), false, arguments, console);
    return exit;
  }
  console.out << diff_of(reports, console.secrets) << std::flush;
  write_reports(std::move(reports), false, arguments, console.aside());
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
