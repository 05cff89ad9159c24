#include "check/launches.h"

#include <fmt/core.h>

#include <deque>

#include "check/check.h"
#include "check/pairs.h"
#include "check/twins.h"
#include "core/secrets.h"
#include "language/all_cores.h"
#include "readers/input.h"
#include "resolve/gather.h"

namespace kvcontract {
namespace {

struct CheckedLaunch {
  const Launch* launch;
  std::optional<Deployment> deployment;  // empty if it could not be gathered
  Report report;
};

// The launch's own, with the options that the user gave.
Request request_of(const Launch& launch, const Request& asked, const LaunchFiles& found) {
  Request request = launch.request;
  request.paths.insert(request.paths.end(), found.other_paths.begin(), found.other_paths.end());
  request.settings = asked.settings;
  request.shapes = asked.shapes;
  request.mounts = asked.mounts;
  request.waived_rules = asked.waived_rules;
  request.headers_only = asked.headers_only;
  request.strict = asked.strict;
  request.plots_memory = asked.plots_memory;
  return request;
}

// A diff shows a whole line, which may hold a secret that only the launch marks as one.
void drop_edits_beside_secrets(const Launch& launch, Report& report) {
  if (report.findings.empty()) return;
  std::string words;
  for (const Word& word : launch.request.runtime_flags) words += word.text + ' ';
  Secrets own;
  own.learn_from(words);
  for (Finding& finding : report.findings) {
    std::erase_if(finding.fix.edits, [&](const Edit& edit) {
      const std::string& line = *edit.place.span->line_text;
      return own.masked(line) != Secrets().masked(line);
    });
  }
}

void add_own_items(const Launch& launch, Report& report) {
  report.unchecked.insert(report.unchecked.begin(), launch.unchecked.begin(),
                          launch.unchecked.end());
  std::erase_if(report.findings, [&](const Finding& finding) {
    if (!launch.doubts_flags || finding.rule != "unknown-flag") return false;
    const Origin& place = finding.labels.at(0).origin;
    report.unchecked.push_back(unmodelled(
        place.key, "the image may have a parser that we lack, and " + finding.message, place));
    return true;
  });
}

// A word that cannot be known is the one thing to say of all that waits for it. It may also hold
// the flags that make the model fit.
void drop_what_unknowns_explain(const Launch& launch, const Deployment& deployment,
                                Report& report) {
  const Report& opening = deployment.opening;
  const auto is_blocking = [&](const Word& word) {
    return !word.unknown.name.empty() &&
           std::ranges::count(opening.unchecked, word.unknown.name, &Unchecked::subject) > 0;
  };
  const bool lacks_model =
      deployment.models.empty() && opening.count(Unchecked::Kind::blocking) > 0;
  if (!lacks_model && std::ranges::none_of(launch.request.runtime_flags, is_blocking)) return;
  std::vector<Unchecked>& items = report.unchecked;
  const auto waits = [&](const Unchecked& item) { return lacks_model || !item.origin; };
  items.erase(std::remove_if(items.begin() + std::ssize(opening.unchecked), items.end(), waits),
              items.end());
  std::erase_if(report.findings, [&](const Finding& finding) {
    // Other rules would take the model for an ordinary one.
    const bool needs_no_model =
        finding.points_at(deployment.overlay.settings["gpu_count"].origin_or()) ||
        std::ranges::count(opening.findings, finding.rule, &Finding::rule) > 0;
    return finding.is_of_memory || (lacks_model && !needs_no_model);
  });
}

// An image that does not tell its release fails only if no earlier release would take it either.
void doubt_errors(const Library& library, const Launch& launch, Request request, Report& report) {
  constexpr std::ptrdiff_t most_tried = 8;
  if (!launch.doubts_flags || report.count(Severity::error) == 0 ||
      request.runtime.find('@') != std::string::npos)
    return;
  const std::string name = request.runtime;
  const std::vector<std::string>& releases = library.runtime(name)->releases();
  const std::ptrdiff_t step = 1 + std::ssize(releases) / most_tried;
  for (std::ptrdiff_t index = std::ssize(releases) - 1 - step; index >= 0; index -= step) {
    request.runtime = name + '@' + releases[index];
    const Report other = check_files(library, request)[0];
    if (other.count(Severity::error) > 0 ||
        other.count(Unchecked::Kind::blocking) > report.count(Unchecked::Kind::blocking))
      continue;
    for (const Finding& finding : report.findings) {
      if (finding.severity != Severity::error) continue;
      report.unchecked.push_back(unmodelled(
          finding.rule,
          fmt::format("in the newest release {}, but not in {}; name the image's with --runtime",
                      finding.message, request.runtime),
          finding.labels.empty() ? launch.place : finding.labels[0].origin));
    }
    std::erase_if(report.findings,
                  [](const Finding& finding) { return finding.severity == Severity::error; });
    return;
  }
}

// `twin` is an earlier launch with the same key, if there is one.
std::vector<CheckedLaunch> check_launch(const Library& library, const Launch& launch,
                                        const Request& request, const CheckedLaunch* twin) {
  if (request.runtime.empty() && launch.request.paths.empty())
    return {{&launch, {}, {.unchecked = launch.unchecked}}};
  std::vector<CheckedLaunch> all;
  try {
    for (Deployment& deployment : gather(library, request)) {
      add_own_items(launch, deployment.opening);
      deployment.is_launch = true;
      std::optional<Report> report;
      if (twin != nullptr) report = report_of_twin(*twin->launch, twin->report, launch);
      if (!report) report = check(Resolved(deployment));
      drop_what_unknowns_explain(launch, deployment, *report);
      doubt_errors(library, launch, request, *report);
      all.push_back({&launch, std::move(deployment), std::move(*report)});
    }
  } catch (const InputError& error) {
    all.push_back({&launch, {}, {.unchecked = {blocked_by(error)}}});
    add_own_items(launch, all.back().report);
  }
  return all;
}

std::deque<CheckedLaunch> check_each(const Library& library, const Request& request,
                                     const LaunchFiles& found) {
  std::map<std::string, std::vector<std::size_t>> by_key;
  for (std::size_t index = 0; index < found.launches.size(); ++index) {
    const std::string key = twin_key(found.launches[index]);
    by_key[key.empty() ? std::to_string(index) : key].push_back(index);
  }
  std::vector<const std::vector<std::size_t>*> groups;
  groups.reserve(by_key.size());
  for (const auto& [key, group] : by_key) groups.push_back(&group);

  std::vector<std::vector<CheckedLaunch>> checked(found.launches.size());
  constexpr std::size_t least_groups_per_thread = 8;
  on_all_cores(library, groups.size(), least_groups_per_thread,
               [&](const Library& own, Tasks& tasks) {
                 while (const auto group = tasks.take()) {
                   const std::vector<CheckedLaunch>& first = checked[groups[*group]->front()];
                   for (const std::size_t index : *groups[*group]) {
                     const Launch& launch = found.launches[index];
                     checked[index] = check_launch(own, launch, request_of(launch, request, found),
                                                   first.size() == 1 ? first.data() : nullptr);
                   }
                 }
               });

  std::deque<CheckedLaunch> all;
  for (std::vector<CheckedLaunch>& each : checked) std::ranges::move(each, std::back_inserter(all));
  return all;
}

// A decode server that has peers is checked again, with them.
void check_pairs(std::deque<CheckedLaunch>& all) {
  std::vector<LaunchedServer> servers;
  for (CheckedLaunch& each : all) {
    if (each.deployment) servers.push_back({&*each.deployment, each.launch->file});
  }
  pair_servers(servers);
  for (CheckedLaunch& each : all) {
    if (each.deployment && !each.deployment->peers.empty())
      each.report = check(Resolved(*each.deployment));
  }
}

std::string name_of(const Launch& launch) {
  if (launch.file.empty()) return launch.label.empty() ? "the launch line" : launch.label;
  if (!launch.label.empty()) return launch.file + ": " + launch.label;
  return launch.place.file == launch.file ? launch.place.file_and_line() : launch.file;
}

}  // namespace

std::vector<Report> check_launches(const Library& library, const Request& request,
                                   const LaunchFiles& found) {
  std::deque<CheckedLaunch> all = check_each(library, request, found);
  check_pairs(all);

  std::vector<Report> reports;
  std::map<std::string, int> name_counts;
  for (CheckedLaunch& checked : all) {
    Report& report = reports.emplace_back(std::move(checked.report));
    const std::string name =
        name_of(*checked.launch) + (report.name.empty() ? "" : ": ") + report.name;
    const int count = ++name_counts[name];
    report.name = count == 1 ? name : fmt::format("{} ({})", name, count);
    report.listed_at = checked.launch->place;
    drop_edits_beside_secrets(*checked.launch, report);
  }
  for (const std::string& folder : found.model_folders) {
    Request own = request;
    own.paths = {folder};
    for (Report& report : check_files(library, own)) {
      if (report.name.empty()) report.name = folder;
      reports.push_back(std::move(report));
    }
  }
  // A launch file beside a model is no part of it.
  for (Report& report : reports) {
    std::erase_if(report.unchecked, [&](const Unchecked& item) {
      return item.is_foreign && found.files.contains(path_identity(item.subject));
    });
  }
  const bool names_its_file =
      request.paths.size() < 2 && (request.paths.empty() || request.paths[0] == "-" ||
                                   request.paths[0] == found.launches[0].file);
  if (reports.size() == 1 && (names_its_file || !found.other_paths.empty()))
    reports[0].name.clear();
  return reports;
}

}  // namespace kvcontract
