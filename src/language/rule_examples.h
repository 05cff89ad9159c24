// Runs the failing and the passing example that stand in a rule's table.
#pragma once

#include <string>
#include <vector>

#include "language/written_rules.h"

namespace kvcontract {

// An example that does not do what it should.
struct ExampleFailure {
  Origin origin;
  std::string cause;
};

struct ExampleResult {
  std::string release;  // in which they ran; empty for a family, or a runtime without releases
  std::string message;  // what the rule says of its failing example
  std::vector<ExampleFailure> failures;
};

inline bool has_examples(const WrittenRule& rule) {
  return rule.table["fails"].is(Value::Type::map);
}

// Whether the rule has examples neither here nor where it is inherited from.
bool lacks_examples(const Library& library, const WrittenRule& rule);

// Both need has_examples(), and throw InputError at a name that the contract cannot see.
void check_example_names(const Library& library, const WrittenRule& rule);
ExampleResult run_examples(const Library& library, const WrittenRule& rule);

}  // namespace kvcontract
