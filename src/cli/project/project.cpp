#include "project/project.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <set>

#include "check/check.h"
#include "language/all_cores.h"
#include "project/patterns.h"
#include "project/waivers.h"

namespace kvcontract {
namespace {

namespace fs = std::filesystem;

// One command line's worth of an entry.
struct Job {
  std::string match;  // of a pattern, if the entry has one
  Request request;
  const Value* pattern = nullptr;
  std::vector<Report> reports;  // filled beforehand if there is nothing to run
};

// The pattern that matched each path.
using Matches = std::map<std::string, const Value*>;

// The parts of one export would each pass alone, whatever they disagree on.
InputError checked_apart(const Value& pattern, const std::string& first,
                         const std::string& second) {
  return {*pattern.origin(),
          fmt::format(
              "{} and {} would be checked apart; to check them together, match "
              "their folder or name one without a pattern, and else give each a table of its own",
              first, second)};
}

void refuse_parts_of_one(const Matches& matches) {
  std::map<fs::path, const Matches::value_type*> first_in_folder;
  for (const auto& match : matches) {
    const fs::path path = match.first;
    std::error_code ignored;
    if (!fs::is_regular_file(path, ignored)) continue;
    const auto& [first, pattern] =
        *first_in_folder.emplace(path.parent_path(), &match).first->second;
    if (pattern == match.second && fs::path(first).extension() == path.extension()) continue;
    throw checked_apart(*match.second, first, match.first);
  }
}

// Each match of a pattern is a deployment, and the plain paths are part of every one.
std::vector<Job> jobs_of(const ProjectEntry& entry, const fs::path& folder) {
  std::vector<Job> jobs;
  Request shared = entry.options;
  shared.site.folder = folder;
  Matches matches;
  const auto unless_refused = [&](const std::string& name, const auto& step) {
    try {
      step();
    } catch (const InputError& error) {
      jobs.push_back({.match = name, .reports = {Report{.unchecked = {blocked_by(error)}}}});
    }
  };
  for (const Value& written : entry.paths) {
    const std::string& path = written.text();
    const bool is_remote = path.find("://") != std::string::npos;
    std::error_code ignored;
    if (is_remote || !has_wildcard(path) || fs::exists(folder / path, ignored)) {
      shared.paths.push_back(is_remote ? path : (folder / path).native());
      continue;
    }
    unless_refused(path, [&] {
      const std::vector<std::string> found = paths_matching(folder, path);
      if (found.empty()) throw InputError(*written.origin(), "this pattern matches nothing");
      for (const std::string& match : found) matches.emplace(match, &written);
    });
  }
  unless_refused("", [&] { refuse_parts_of_one(matches); });
  if (matches.empty() && jobs.empty()) matches[""] = nullptr;
  for (const auto& [match, pattern] : matches) {
    for (const Value& runtime : entry.runtimes.empty() ? Value::List{""} : entry.runtimes) {
      Request& request = jobs.emplace_back(Job{match, shared, pattern}).request;
      request.runtime = runtime.text();
      if (!match.empty()) request.paths.insert(request.paths.begin(), match);
    }
  }
  return jobs;
}

void run_jobs(const std::vector<Job*>& jobs, const std::vector<std::string>& contract_folders) {
  constexpr std::size_t least_jobs_per_thread = 4;
  const Library library(contract_folders);
  on_all_cores(library, jobs.size(), least_jobs_per_thread, [&](const Library& own, Tasks& tasks) {
    while (const auto index = tasks.take())
      jobs[*index]->reports = check(own, jobs[*index]->request);
  });
}

// Matches show only when they are read that one is a model, and another a runtime's. That one is a
// part if it lies beside the model, or if it has a pattern of its own and describes no model
// itself.
void block_parts_without_their_model(std::vector<Job>& jobs) {
  const auto has_model_file = [](const Job& job) {
    return std::ranges::count(job.reports[0].compared, "hyperparameters", &Compared::rule) > 0;
  };
  const auto folder_of = [](const Job& job) {
    std::error_code ignored;
    const fs::path match = job.match;
    return fs::is_regular_file(match, ignored) ? match.parent_path() : match;
  };
  std::map<fs::path, std::string> model_in_folder;
  std::set<const Value*> patterns_of_models;
  for (const Job& job : jobs) {
    if (!has_model_file(job)) continue;
    model_in_folder.emplace(folder_of(job), job.match);
    patterns_of_models.insert(job.pattern);
  }
  for (Job& job : jobs) {
    Report& report = job.reports[0];
    if (job.pattern == nullptr || has_model_file(job) || report.verdict() != Verdict::pass)
      continue;
    auto model = model_in_folder.find(folder_of(job));
    if (model == model_in_folder.end() && !report.model &&
        !patterns_of_models.contains(job.pattern))
      model = model_in_folder.begin();
    if (model != model_in_folder.end())
      report.unchecked.push_back(blocked_by(checked_apart(*job.pattern, model->second, job.match)));
  }
}

// What a command line would blame on a flag is in the project file.
void point_into_file(const ProjectEntry& entry, Report& report) {
  const auto move = [&](Origin& origin) {
    if (origin.flag.empty() || !origin.file.empty()) return;
    const auto place = entry.places.find(origin.flag);
    origin = place != entry.places.end() ? place->second : entry.origin;
  };
  for (Finding& finding : report.findings) {
    for (Label& label : finding.labels) move(label.origin);
  }
  for (Unchecked& item : report.unchecked) {
    if (item.origin) move(*item.origin);
  }
}

std::string name_of(const ProjectEntry& entry, const Job& job, const Report& report) {
  const std::string& part = report.name.empty() ? job.match : report.name;
  const bool names_runtime = entry.runtimes.size() > 1 && !job.request.runtime.empty();
  return fmt::format("{}{}{}", entry.name, part.empty() ? "" : ": " + part,
                     names_runtime ? " on " + job.request.runtime : "");
}

}  // namespace

std::vector<Report> check(const Project& project) {
  std::vector<std::vector<Job>> jobs_by_entry;
  std::vector<Job*> to_run;
  for (const ProjectEntry& entry : project.entries) {
    for (Job& job : jobs_by_entry.emplace_back(jobs_of(entry, project.folder))) {
      if (job.reports.empty()) to_run.push_back(&job);
    }
  }
  run_jobs(to_run, project.contract_folders);

  std::vector<Report> reports;
  for (std::size_t index = 0; index < project.entries.size(); ++index) {
    const ProjectEntry& entry = project.entries[index];
    const std::size_t first = reports.size();
    block_parts_without_their_model(jobs_by_entry[index]);
    for (Job& job : jobs_by_entry[index]) {
      for (Report& report : job.reports) {
        report.name = name_of(entry, job, report);
        report.listed_at = entry.origin;
        point_into_file(entry, report);
        reports.push_back(std::move(report));
      }
    }
    apply_waivers(entry.waivers, std::span(reports).subspan(first));
  }
  return reports;
}

}  // namespace kvcontract
