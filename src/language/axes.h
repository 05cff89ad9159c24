// Axis strings, such as "block (layer kv slot kv_head channel) if paged".
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "language/expression.h"

namespace kvcontract {

// One factor of an axis. Each name is an entry of the contract's `axes`, or a number.
struct AxisTerm {
  enum class Kind {
    whole,   // channel
    joined,  // key_channel+value_channel: one after the other
    outer,   // channel/run: which run
    inner,   // channel%run: where in the run
  };
  Kind kind = Kind::whole;
  std::vector<std::string> names;
  std::string text;
  Origin origin;
};

// One way that a tensor may be laid out.
struct Form {
  std::vector<std::vector<AxisTerm>> axes;  // outermost first; parentheses flatten terms into one
  std::optional<Expression> when;
  std::string text;  // without the condition
};

Form parse_form(const Value& source);

}  // namespace kvcontract
