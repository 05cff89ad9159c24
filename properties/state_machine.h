// Sequences of operations, as a RapidCheck state machine over the plain model of a cache.
#pragma once

#include <functional>
#include <set>
#include <vector>

#include "properties/cases/choices.h"
#include "properties/oracle/cache_model.h"

namespace kvcontract {

// Legal steps for a class with these methods, which end by looking at the cache. They use as many
// sequences as `test` has, and make none longer than its longest, or 3 tokens.
std::vector<CacheStep> draw_steps(const Case& test, const std::set<Method>& methods,
                                  Choices& choices);

// Takes one step on the cache under test, given the model as it was before.
using StepRunner = std::function<void(const CacheModel& before, const CacheStep& step)>;

// For a well-formed case. What `runner` throws passes through.
void run_steps(const Case& test, const StepRunner& runner);

}  // namespace kvcontract
