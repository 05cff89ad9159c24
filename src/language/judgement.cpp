#include "language/judgement.h"

namespace kvcontract {

Judgement judge(Scope& scope, const Rule& rule) {
  using Result = Judgement::Result;
  const Evaluation::Tracer condition(scope.evaluation());
  const auto applies = scope.holds(rule.when);
  if (applies == false) return {};

  const Evaluation::Tracer trace(scope.evaluation());
  Judgement judgement{.result = Result::broken};
  for (const auto& [name, requirement] : rule.alternatives) {
    const auto holds = truth_of(scope.evaluate(requirement));
    if (holds == true) judgement.remaining.push_back(name);
    if (!holds) judgement.result = Result::undecided;
  }
  judgement.trace = trace;
  if (!judgement.remaining.empty()) {
    judgement.result = applies ? Result::holds : Result::idle;
  } else if (!applies) {
    judgement.result = Result::undecided;
    judgement.trace.add(condition);
  }
  return judgement;
}

}  // namespace kvcontract
