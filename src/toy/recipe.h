// recipe.toml, which says what each part means.
#pragma once

#include <string>
#include <vector>

#include "language/contract.h"
#include "readers/table.h"

namespace kvcontract {

struct Recipe {
  Table file;
  std::vector<Expression> distinct;
  std::vector<Expression> needs;
  std::vector<std::string> towers;
  std::vector<std::string> layer_lists;
  std::vector<std::string> layer_strings;
  ByName<std::vector<std::string>> followed;  // the quantities that each key may repeat
  ByName<Expression> keys;
  ByName<Expression> tower_keys;
};

const Recipe& recipe();

// The value of an expression in which names mean only this. Any other name is absent.
Value evaluate_with(const Value::Map& names, const Expression& expression);

}  // namespace kvcontract
