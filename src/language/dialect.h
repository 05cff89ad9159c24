#pragma once

#include <optional>
#include <string>
#include <vector>

#include "language/expression.h"

namespace kvcontract {

// One way of writing down a model, such as a transformers config. Each has its own families.
struct Dialect {
  std::string name;
  std::vector<std::string> formats;
  Expression match;
  Expression family;                  // the name of the family
  std::optional<Expression> section;  // where the family's keys are; it sees `family`
  std::optional<Expression> skip;     // why a file that matches is no model, if it is not
  std::vector<std::string> nested;    // where an unknown wrapper may keep its text model
  std::string layer_overrides;        // the key of a map from layers to keys that differ there
  Value example;  // the `family` and `keys` of the ordinary model that rules' examples start from
};

}  // namespace kvcontract
