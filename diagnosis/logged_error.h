#pragma once

#include <string>
#include <vector>

#include "contracts/expression.h"
#include "core/origin.h"

namespace kvcontract {

// A library's error message, as messages.toml describes it.
struct Message {
  enum class Kind { equal, broadcast, reshape, product, parts, index, limit };
  enum class Side { neither, left, right };

  std::string id;
  Kind kind = Kind::equal;
  std::vector<std::string> sides;
  Side data = Side::neither;
  bool is_guess = false;  // the wording is unknown, and merely looks like a shape error
  Expression value;
};

// One error in a log, however often it is repeated there.
struct LoggedError {
  Origin origin;
  std::string text;
  std::string context;  // what comes just before, such as a traceback
  std::int64_t repeats = 0;

  // Null if only an assertion matched.
  const Message* message = nullptr;
  std::vector<std::int64_t> left;  // -1 stands for a size that is left open
  std::vector<std::int64_t> right;
  std::string tensor_name;

  // A match of one of the caller's own patterns.
  struct Assertion {
    std::size_t pattern = 0;
    std::vector<std::string> captures;
  };
  std::vector<Assertion> assertions;
};

}  // namespace kvcontract
