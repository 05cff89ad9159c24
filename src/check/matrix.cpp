#include "check/matrix.h"

#include "check/check.h"
#include "check/compare.h"
#include "core/lists.h"
#include "resolve/gather.h"

namespace kvcontract {
namespace {

constexpr std::int64_t greatest_degree = 64;

// Empty if the degree makes no difference to any rule, as the runtime does not shard that way.
std::optional<std::vector<std::int64_t>> workable_degrees(const Deployment& deployment) {
  Binding binding(deployment);
  std::vector<std::int64_t> degrees;
  std::optional<std::vector<bool>> first_outcome;
  bool matters = false;
  for (std::int64_t degree = 1; degree <= greatest_degree; ++degree) {
    binding.runtime.assume("tensor_parallel", degree);
    std::vector<bool> outcome;
    try {
      for (const Rule& rule : deployment.runtime->rules) {
        outcome.push_back(rule.advice.severity != Severity::error ||
                          rule_stands(binding.runtime, rule));
      }
    } catch (const InputError&) {
      outcome.push_back(false);  // a rank is left with nothing to divide by
    }
    if (!first_outcome) first_outcome = outcome;
    matters = matters || outcome != *first_outcome;
    if (!contains(outcome, false)) degrees.push_back(degree);
  }
  return matters ? std::optional(degrees) : std::nullopt;
}

}  // namespace

std::vector<Report> check_on_every_runtime(const Library& library, const Request& request) {
  if (!request.runtime_flags.empty() || !request.shapes.empty()) {
    throw InputError({.flag = "--runtime all"},
                     "--shape and a runtime's own flags need one runtime");
  }
  std::vector<Report> reports;
  Request own = request;
  const auto evidence = std::make_shared<const Evidence>(read_paths(request.paths));
  for (const std::string& runtime : library.runtime_names()) {
    own.runtime = runtime;
    for (const Deployment& deployment : gather(library, own, evidence)) {
      Report& report = reports.emplace_back(check(deployment));
      report.name = report.name.empty() ? runtime : runtime + ' ' + report.name;
      report.purpose = Report::Purpose::matrix_row;
      if (report.model && report.model->has_cache())
        report.tensor_parallel_degrees = workable_degrees(deployment);
    }
  }
  return reports;
}

}  // namespace kvcontract
