// The model and deployment that a rule's example describes.
#pragma once

#include <optional>
#include <string>

#include "language/runtime_scope.h"

namespace kvcontract {

// The values of an example, laid over a small ordinary model and deployment. The constructors throw
// InputError at a name that the contract cannot see.
class ExampleScope {
 public:
  // For a runtime's rule.
  ExampleScope(const Library& library, const Contract& runtime, const Value& example);
  // For a family's rule.
  ExampleScope(const Dialect& dialect, const Contract& family, const Value& example);

  Scope& scope();

 private:
  void add_model_of_runtime(const Library& library, const Value& model);
  void add_model(const Dialect& dialect, const Contract& family, const Value& example);
  void assume_ordinary_deployment(const Value::Map& assumed);

  Evaluation evaluation_;
  Value::Map settings_;
  Document document_;
  RecognisedModel model_;
  ByName<RuntimeFile> files_;
  std::optional<FamilyScope> family_;
  std::optional<RuntimeScope> runtime_;
};

}  // namespace kvcontract
