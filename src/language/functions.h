// The operators and built-in functions of expressions.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/value.h"

namespace kvcontract {

// What a function throws when it is given a value that it cannot take.
struct Misuse {
  Value culprit;  // absent if no one argument is to blame
  std::string cause;
};

struct Function {
  std::string_view name;
  std::size_t least_arguments;
  std::size_t most_arguments;
  // Unless it does, an argument that is unknown, absent or null makes the result unknown.
  bool takes_anything;
  Value (*apply)(std::span<const Value> arguments);
  // The arguments for which it takes longer if they are larger.
  enum class Walks { all, all_but_maps, none } walks = Walks::all;
};

const Function* find_function(std::string_view name);
std::vector<std::string> function_names();

}  // namespace kvcontract
