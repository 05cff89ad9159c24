// Whether each cache operation of a runtime acts on the axis that it is meant for.
#include <fmt/core.h>

#include "check/compare.h"
#include "language/shapes.h"

namespace kvcontract {
namespace {

// Empty if the runtime's code acts on the axis that it means to.
std::string operation_fault(const std::string& operation, const OperationTarget& target,
                            const Form& form) {
  const auto& axes = form.axes;
  const std::string tensor = fmt::format("`{}` [{}]", target.tensor, form.text);
  if (target.rank && *target.rank != std::ssize(axes)) {
    return fmt::format("{} indexes {} axes of {}, which has {}", operation, *target.rank, tensor,
                       axes.size());
  }
  const std::int64_t position =
      target.position < 0 ? target.position + std::ssize(axes) : target.position;
  if (position < 0 || position >= std::ssize(axes)) {
    return fmt::format("{} acts on axis {} of {}, which has no such axis", operation,
                       target.position, tensor);
  }
  const std::vector<AxisTerm>& terms = axes[position];
  if (terms.size() == 1 && terms[0].text == target.axis) return {};
  return fmt::format("{} is meant for the `{}` axis of {}, but acts on axis {}, `{}`", operation,
                     target.axis, tensor, position, terms[0].text);
}

}  // namespace

void compare_operations(RuntimeScope& runtime, Comparisons& out) {
  for (const CacheOperation& operation : runtime.contract().operations) {
    if (operation.targets.empty()) continue;
    std::optional<Comparison> comparison;
    runtime.for_each_case([&] {
      const Evaluation::Tracer trace(runtime.evaluation());
      const auto applies = runtime.holds(operation.when);
      if (!applies) out.leave_open(operation.name, trace);
      if (applies != true) return;
      if (!comparison) comparison = {Comparison::Kind::other, {"operation-axis", operation.name}};
      for (const OperationTarget& target : operation.targets) {
        const auto forms =
            possible_forms(runtime, runtime.contract().find_tensor(target.tensor)->forms);
        if (forms.size() > 1) out.leave_open(operation.name, trace);
        if (forms.size() != 1) continue;
        const std::string fault = operation_fault(operation.name, target, *forms[0]);
        if (fault.empty() || comparison->mismatch) continue;
        Finding finding = advised(runtime, "operation-axis", operation.advice, "");
        if (!finding.message.empty()) finding.notes.insert(finding.notes.begin(), finding.message);
        finding.message = fault;
        comparison->mismatch = {.finding = finding};
      }
    });
    if (comparison) out.all.push_back(std::move(*comparison));
  }
}

}  // namespace kvcontract
