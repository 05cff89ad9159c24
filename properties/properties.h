// Runs one case on one implementation.
#pragma once

#include <string>
#include <string_view>

#include "kernels/implementation.h"
#include "properties/case.h"
#include "properties/layouts.h"

namespace kvcontract {

struct Outcome {
  enum class Kind { held, declined, violated };
  Kind kind = Kind::held;
  // The case's own, or stray_write, for which every call of attention is watched.
  Property property = Property::paged_equals_dense;
  std::string detail;  // the first wrong element, or why the case was declined

  bool violated() const { return kind == Kind::violated; }
};

// For a case that why_unrunnable() accepts, of an operation that the implementation provides.
Outcome check_case(const Implementation& implementation, const Case& test,
                   const LayoutSource& layouts = any_layout);

// What it means to violate the property, to follow the operation's name: "depends on page order".
std::string_view violation_of(Property property);

}  // namespace kvcontract
