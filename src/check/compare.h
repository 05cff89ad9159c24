// Every comparison that a deployment allows. Each kind has a file of its own.
#pragma once

#include "check/comparison.h"
#include "resolve/deployment.h"

namespace kvcontract {

// Makes them all. The runtime's scope keeps the quantities that were learnt from shapes.
Comparisons compare_all(Binding& binding);

// Hyperparameters against stored weights. `may_infer` lets unknown ones be learnt from them.
void compare_weights(Scope& scope, const StoredWeights& stored, bool may_infer, Comparisons& out);

// The runtime's entry points against the functions of a module.
void compare_signatures(RuntimeScope& runtime, const Document& module, Comparisons& out);

void compare_observation(RuntimeScope& runtime, const Observation& observation, Comparisons& out);

// Files that state the same quantity against each other.
void compare_statements(RuntimeScope& runtime, Comparisons& out);
void compare_models(FamilyScope& served, FamilyScope& source, Comparisons& out);

// `subject` says whose rules they are.
void compare_rules(Scope& scope, Comparison::Kind kind, const std::string& subject,
                   Comparisons& out);
void compare_operations(RuntimeScope& runtime, Comparisons& out);

// A finding in the contract's words. `fallback` is for advice that has no message.
Finding advised(Scope& scope, const std::string& id, const Advice& advice,
                const std::string& fallback);

// Whether the rule holds in every case where it applies and can be told.
bool rule_stands(Scope& scope, const Rule& rule);

}  // namespace kvcontract
