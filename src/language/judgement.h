// Whether a rule holds, in one case of the indices. Checks and a rule's examples both ask here.
#pragma once

#include <string>
#include <vector>

#include "language/scope.h"

namespace kvcontract {

struct Judgement {
  // Over several layers or ranks, the least of these stands for all.
  enum class Result { broken, undecided, holds, idle };

  Result result = Result::idle;
  std::vector<std::string> remaining;  // the alternatives that hold
  Trace trace;
};

Judgement judge(Scope& scope, const Rule& rule);

}  // namespace kvcontract
