#include "check/matrix.h"

#include "check/check.h"
#include "check/search.h"
#include "resolve/gather.h"

namespace kvcontract {
namespace {

constexpr std::int64_t greatest_degree = 64;

// Empty if the degree makes no difference to any rule, as the runtime does not shard that way.
std::optional<std::vector<std::int64_t>> workable_degrees(RuntimeScope& runtime) {
  Value::List degrees;
  for (std::int64_t degree = 1; degree <= greatest_degree; ++degree) degrees.emplace_back(degree);
  std::vector<std::int64_t> workable;
  std::set<std::vector<const Rule*>> outcomes;
  const Value::List readable =
      values_that_work(runtime, "tensor_parallel", degrees, [&](const Value& degree) {
        if (outcomes.insert(broken_rules(runtime)).first->empty())
          workable.push_back(degree.integer());
        return true;
      });
  const bool matters = outcomes.size() + (readable.size() < degrees.size() ? 1 : 0) > 1;
  return matters ? std::optional(workable) : std::nullopt;
}

}  // namespace

std::vector<Report> check_on_every_runtime(const Library& library, const Request& request) {
  if (!request.runtime_flags.empty() || !request.shapes.empty()) {
    throw InputError({.flag = "--runtime all"},
                     "--shape and a runtime's own flags need one runtime");
  }
  std::vector<Report> reports;
  const auto evidence = std::make_shared<const Evidence>(read_paths(request.paths));
  for (const std::string& runtime : library.runtime_names()) {
    for (const Deployment& deployment :
         gather(library, request, evidence, {library.runtime(runtime)})) {
      const Resolved resolved(deployment);
      Report& report = reports.emplace_back(check(resolved));
      report.name = report.name.empty() ? runtime : runtime + ' ' + report.name;
      report.purpose = Report::Purpose::matrix_row;
      if (report.model && report.model->has_cache())
        report.tensor_parallel_degrees = workable_degrees(resolved.runtime());
    }
  }
  return reports;
}

}  // namespace kvcontract
